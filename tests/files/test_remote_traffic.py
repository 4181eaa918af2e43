"""A read of a URL costs about the bytes that it needs."""

import gzip
import io
import pickle
import threading

import numpy
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

import modelarchive
from modelarchive.distributed import ArchiveWriter
from modelarchive.files.remote import ranges
from modelarchive.files.remote.expected import Expected
from modelarchive.util import threads
from support.formats import torch_saved
from support.objects import assert_same
from support.repos import CORPUS

ONE_TENSOR = 600_000
WEIGHTS = {f"w{n:02}": torch.randn((ONE_TENSOR if n == 5 else 100_000) // 4) for n in range(60)}
ARRAYS = {name: tensor.numpy() for name, tensor in WEIGHTS.items()}

WRITERS = {
    "archive": lambda file: modelarchive.save(WEIGHTS, file),
    "plain archive": lambda file: modelarchive.save(WEIGHTS, file, compression=None),
    "safetensors": lambda file: file.write(safetensors.torch.save(WEIGHTS)),
    "zip": lambda file: torch.save(WEIGHTS, file),
    "legacy": lambda file: torch.save(WEIGHTS, file, _use_new_zipfile_serialization=False),
    "npz": lambda file: numpy.savez(file, **ARRAYS),
    "pickle": lambda file: pickle.dump(ARRAYS, file),
    "gzip": lambda file: file.write(gzip.compress(torch_saved(WEIGHTS), 0)),
}
CASES = [
    *(("http", kind) for kind in WRITERS),
    *((protocol, kind) for protocol in ("s3", "hf") for kind in ("archive", "safetensors", "zip")),
]


@pytest.fixture(autouse=True)
def _larger_than_is_held(monkeypatch):
    """Otherwise a second pass over these small files would be free."""
    monkeypatch.setattr(ranges, "_MOST_HELD", 1 << 21)
    # How far apart the threads read must shrink with it.
    monkeypatch.setattr(threads, "thread_count", lambda: 2)


def serve(site, write):
    write(file := io.BytesIO())
    site.files["net"] = file.getvalue()


def share_fetched(site):
    sent, site.sent = site.sent, 0
    return sent / sum(map(len, site.files.values()))


@pytest.mark.parametrize(("protocol", "kind"), CASES)
def test_each_verb_fetches_the_file_once(site, tmp_path, protocol, kind):
    serve(site, WRITERS[kind])
    url, options = site.access(protocol, "net")
    expected = ARRAYS if kind in ("npz", "pickle") else WEIGHTS
    assert_same(modelarchive.load(url, storage_options=options), expected)
    assert 0.9 < share_fetched(site) < 1.2
    assert modelarchive.verify(url, storage_options=options).ok
    assert 0.9 < share_fetched(site) < 1.2
    modelarchive.migrate(url, tmp_path / "new.marz", storage_options=options)
    assert 0.9 < share_fetched(site) < 1.2
    assert_same(modelarchive.load(tmp_path / "new.marz"), expected)


@pytest.mark.parametrize(("protocol", "kind"), [case for case in CASES if case[1] != "gzip"])
def test_one_tensor_costs_about_its_bytes(site, protocol, kind):
    serve(site, WRITERS[kind])
    url, options = site.access(protocol, "net")
    with modelarchive.open(url, storage_options=options) as archive:
        assert torch.equal(torch.as_tensor(archive.tensors["w05"]), WEIGHTS["w05"])
    assert site.sent < 1.2 * ONE_TENSOR


def test_a_server_without_ranges_is_asked_once(site):
    serve(site, WRITERS["archive"])
    site.has_ranges = False
    assert_same(modelarchive.load(f"{site.url}/net"), WEIGHTS)
    assert len(site.requests) == 1


def test_verifying_with_examples_fetches_the_file_once(site):
    model = torch.nn.Sequential(*(torch.nn.Linear(400, 400) for _ in range(10)))
    examples = [torch.ones(1, 400)]
    serve(site, lambda file: modelarchive.save(model, file, examples=examples, check=False))
    assert modelarchive.verify(f"{site.url}/net", trust=True).verified
    assert share_fetched(site) < 1.2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_distributed_checkpoint_is_fetched_once(site, tmp_path):
    dcp.save(WEIGHTS, storage_writer=ArchiveWriter(tmp_path))
    site.files = {f"step/{file.name}": file.read_bytes() for file in tmp_path.iterdir()}
    url, options = site.access("s3", "step")
    assert_same(modelarchive.load(url, storage_options=options), WEIGHTS)
    assert share_fetched(site) < 1.2
    assert modelarchive.verify(url, storage_options=options).ok
    assert share_fetched(site) < 1.2


@pytest.mark.parametrize("is_zip", [True, False])
def test_small_tensors_share_requests(site, is_zip):
    state = {f"w{n}": torch.randn(500) for n in range(300)}
    site.files["net"] = torch_saved(state, _use_new_zipfile_serialization=is_zip)
    assert_same(modelarchive.load(f"{site.url}/net"), state)
    assert len(site.requests) < 60


@pytest.mark.parametrize("file", sorted(CORPUS.glob("*/model.*"))[::4], ids=lambda f: f.parent.name)
def test_an_old_file_reads_by_range_as_it_does_from_a_disk(site, file):
    site.files[file.name] = file.read_bytes()
    with modelarchive.open(f"{site.url}/{file.name}") as remote, modelarchive.open(file) as local:
        assert_same(dict(remote.tensors), dict(local.tensors))


def test_an_archive_is_loaded_in_order_and_in_whole_blocks(site):
    sizes = [25_000, 500, 500] * 60
    state = {f"w{n}": torch.randn(size) for n, size in enumerate(sizes)}
    serve(site, lambda file: modelarchive.save(state, file))
    assert_same(modelarchive.load(f"{site.url}/net"), state)
    blocks = len(site.files["net"]) / (ranges._MOST_HELD // 8)
    assert len(site.requests) < blocks + 15
    assert share_fetched(site) < 1.1


def test_what_is_expected_is_fetched_before_it_is_read():
    class Source:
        name, size = "source", 1 << 22
        reached = threading.Event()

        def fetch(self, start, end):
            if start >= ranges._MOST_HELD // 8:
                self.reached.set()
            return bytes(end - start)

    with ranges.RangeReader(Source(), ranges.Recent(), b"") as reader:
        reader.expect(0, Source.size)
        assert reader.read(1) == b"\0"
        assert Source.reached.wait(60)


def test_expected_parts_are_joined_and_handed_out_once():
    expected = Expected(block=10, gap=2)
    for span in [(14, 22), (0, 12), (14, 22), (16, 18), (40, 45)]:
        expected.add(*span)
    assert expected.take(10, 21) == [(10, 20), (20, 22)]
    assert expected.take(5, 40) == [(0, 10)]
    assert expected.take(0, 99) == [(40, 45)]
