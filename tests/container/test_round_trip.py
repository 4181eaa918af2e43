import io
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from modelarchive import container
from modelarchive.container import writer
from modelarchive.container.manifest import digest_of
from modelarchive.contents import Codebase, Contents, SourceModule
from modelarchive.errors import CaptureError
from modelarchive.files.inputs import open_input
from modelarchive.graph.nodes import Graph, MemoryStorage, Storage, Tensor
from modelarchive.tensors import codec
from modelarchive.tensors.chunks import CHUNK
from support.container import (
    COMPRESSIONS,
    bytes_of,
    everything,
    input_of,
    members_of,
    model,
    node,
    read,
    tensor_values,
    weights,
    with_manifest,
    written,
    zipped,
)

each_compression = pytest.mark.parametrize("compression", COMPRESSIONS)


def of(**tensors):
    return Contents(Graph(tensors))


@each_compression
@pytest.mark.parametrize("large", [False, True])
def test_every_field_comes_back(compression, large):
    data = written(model(large), compression)
    assert everything(read(data)) == everything(model(large))
    assert list(read(data).modules()[0].history.applied) == ["pack/b", "pack/a"]
    assert container.find_damage(input_of(data)) == []
    assert container.compression_of(input_of(data)) == compression
    assert zipfile.ZipFile(io.BytesIO(data)).testzip() is None


def test_members_have_readable_names():
    assert list(members_of(written(model(large=True), None))) == [
        "modelarchive.outline.zst",
        "graph.pkl",
        "examples/graph.pkl",
        "original/graph.pkl",
        "src/net.py",
        "original/src/net.py",
        "src/pkg/__init__.py",
        "src/pkg/a.txt",
        "src_2/net.py",
        "tensors/first.npy",
        "tensors/second.npy",
        "tensors/steps.npy",
        "examples/tensors/0.inputs.npy",
        "original/tensors/gone.npy",
        "pieces.bin",
        "manifest.json",
    ]


@each_compression
def test_sharing_survives(compression):
    contents = read(written(model(), compression))
    state = contents.graph.root.state
    assert state["first"] is state["tied"]
    assert state["first"].storage is state["column"].storage
    assert state["first"].storage is contents.original_graph.root["first"].storage


@each_compression
def test_every_field_of_a_tensor_comes_back(compression):
    parts = {"indices": node([[0, 2]]), "values": weights(2)}
    tensors = {
        "sparse": Tensor(
            "float32", (3,), layout="sparse_coo", parts=parts, options={"coalesced": True}
        ),
        "meta": Tensor("bfloat16", (2, 3), None, (1, 2), device="meta"),
        "gpu": node([1.0], device="cuda:1", kind="parameter", requires_grad=True),
        "empty": node(np.zeros((0, 3))),
        "scalar": node(2.5),
    }
    back = read(written(of(**tensors), compression)).graph
    assert tensor_values(back) == tensor_values(Graph(tensors))
    for field in ("device", "kind", "requires_grad", "layout", "options"):
        for name, tensor in tensors.items():
            assert getattr(back.root[name], field) == getattr(tensor, field)


@each_compression
def test_bytes_do_not_depend_on_threads_or_output(compression, monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "thread_count", lambda: 1)
    container.write_archive(model(large=True), tmp_path / "x", compression=compression)
    monkeypatch.setattr(writer, "thread_count", lambda: 7)
    data = written(model(large=True), compression)
    assert data == (tmp_path / "x").read_bytes()
    assert data == written(read(data), compression)
    times = {info.date_time for info in zipfile.ZipFile(io.BytesIO(data)).infolist()}
    assert times == {(1980, 1, 1, 0, 0, 0)}


def test_rewriting_copies_blobs_without_the_codec(monkeypatch):
    data = written(model(large=True))
    monkeypatch.delattr(codec, "encode")
    monkeypatch.delattr(codec, "decode")
    assert written(read(data)) == data


def test_compression_can_be_changed():
    plain, packed = written(model(large=True), None), written(model(large=True))
    assert written(read(plain)) == packed
    assert written(read(packed), None) == plain


def test_numpy_reads_an_uncompressed_archive():
    matrix = np.arange(600_000, dtype="f4").reshape(600, 1000)
    whole = node(matrix)
    brain = MemoryStorage(b"\x80\x3f")
    turned = Tensor("int64", (3, 2), node(np.arange(6)).storage, (1, 3))
    contents = of(
        row=Tensor("float32", (1000,), whole.storage, (1,)),
        whole=whole,
        brain=Tensor("bfloat16", (), brain),
        turned=turned,
        conjugate=node([1j], options={"conj": True}),
    )
    arrays = np.load(io.BytesIO(written(contents, None)))
    np.testing.assert_array_equal(arrays["tensors/whole"], matrix, strict=True)
    assert arrays["tensors/brain"].tolist() == [0x80, 0x3F]
    assert arrays["tensors/turned"].tobytes() == np.arange(6).tobytes()
    assert arrays["tensors/turned"].dtype == arrays["tensors/conjugate"].dtype == np.uint8


def test_a_mapping_is_aligned_private_and_outlives_its_file(tmp_path):
    path = tmp_path / "x"
    container.write_archive(model(large=True), path, compression=None)
    before = path.read_bytes()
    with open_input(path) as input:
        state = container.read_contents(input).graph.root.state
        expected = {name: bytes_of(tensor.storage) for name, tensor in state.items()}
        mapped = {name: tensor.storage.mapped() for name, tensor in state.items()}
    assert all(np.frombuffer(view, "u1").ctypes.data % 64 == 0 for view in mapped.values())
    mapped.pop("second")[0] ^= 1
    assert path.read_bytes() == before
    container.write_archive(of(), path, compression=None)
    assert all(view == expected[name] for name, view in mapped.items())


def test_what_cannot_be_mapped_says_so(tmp_path):
    (tmp_path / "packed").write_bytes(written(of(a=weights(9))))
    (tmp_path / "shifted").write_bytes(b"x" + written(of(a=weights(9)), None))
    for name, start in [("packed", 0), ("shifted", 1)]:
        with open(tmp_path / name, "rb") as file:
            file.seek(start)
            with open_input(file) as input:
                storage = container.read_contents(input).graph.root["a"].storage
                assert storage.mapped() is None
                assert bytes_of(storage) == bytes_of(weights(9).storage)


@each_compression
@pytest.mark.parametrize(
    ("start", "size"), [(0, 0), (0, 1), (5, CHUNK), (CHUNK, CHUNK), (CHUNK - 1, CHUNK + 99)]
)
def test_any_range_can_be_read(compression, start, size):
    tensor = weights(600_000)
    target = memoryview(bytearray(size))
    read(written(of(a=tensor), compression)).graph.root["a"].storage.read_into(target, start)
    assert target == tensor.storage.data[start : start + size]


@each_compression
def test_one_tensor_costs_only_its_own_bytes(compression):
    class Counting(io.BytesIO):
        total = 0

        def read(self, size=-1):
            self.total += size
            return super().read(size)

    file = Counting(written(of(large=weights(1 << 20), small=weights(1000)), compression))
    with open_input(file) as input:
        assert container.is_archive(input)
        bytes_of(container.read_contents(input).graph.root["small"].storage)
    assert file.total < 4000 + 2500


@pytest.mark.parametrize("size", [10, 5000, 400_000])
def test_equal_storages_are_stored_once_and_stay_apart(size):
    nearly = np.frombuffer(weights(size).storage.data, "f4").copy()
    nearly[size // 4] = 7
    contents = of(a=weights(size), nearly=node(nearly), b=weights(size), c=weights(size))
    blobs = [name for name in members_of(written(contents)) if name.startswith("tensors/")]
    assert blobs == ["tensors/a", "tensors/nearly"]
    back = read(written(read(written(contents))))
    assert tensor_values(back.graph) == tensor_values(contents.graph)
    assert len({tensor.storage for tensor in back.graph.root.values()}) == 4
    assert "tensors/c.npy" in members_of(written(back, None))


def test_many_equal_storages_stay_within_the_expansion_limit():
    class Zeros(Storage):
        nbytes = 64 * CHUNK

        def read_into(self, target, start=0): ...

    tensor = Tensor("uint8", (64 * CHUNK,), Zeros(), (1,))
    data = written(of(a=tensor))
    copies = {str(n): read(data).graph.root["a"] for n in range(100)}
    assert len(read(written(of(**copies))).graph.root) == 100


@each_compression
def test_memory_does_not_grow_with_the_model(compression, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "thread_count", lambda: 2)
    contents = of(a=node(np.tile(np.frombuffer(weights(1 << 18).storage.data, "f4"), 96)))
    tracemalloc.start()
    container.write_archive(contents, tmp_path / "a", compression=compression)
    with open_input(tmp_path / "a") as input:
        assert container.find_damage(input) == []
        container.write_archive(container.read_contents(input), tmp_path / "b", compression="zstd")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * CHUNK


def test_later_fields_and_members_survive():
    def extend(manifest):
        manifest.update(version="1.4", later=[1])
        code = manifest["codebases"]["src"]
        for entry in (manifest["history"], manifest["tensors"]["first"], code):
            entry["later"] = {"a": None}
        code["modules"]["net"]["later"] = False
        manifest["members"]["cards/a.md"] = {"size": 2, "digest": digest_of(b"hi")}

    later = with_manifest(written(model()), extend, {"cards/a.md": b"hi"})
    again = written(read(later), None)
    manifest = container.read_manifest(input_of(again))
    code = manifest["codebases"]["src"]
    assert (manifest["version"], manifest["later"]) == ("1.4", [1])
    for entry in (manifest["history"], manifest["tensors"]["first"], code):
        assert entry["later"] == {"a": None}
    assert code["modules"]["net"]["later"] is False
    assert members_of(again)["cards/a.md"] == b"hi"


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_that_was_unpacked_and_packed_again_reads(method):
    members = members_of(written(model(large=True)))
    repacked = zipped({"src/": b""} | dict(sorted(members.items())), method)
    assert container.is_archive(input_of(repacked))
    assert everything(read(repacked)) == everything(model(large=True))
    assert container.find_damage(input_of(repacked)) == []


@pytest.mark.parametrize("data", [b"", b"PK", b"\x80\x02N.", zipped({"manifest.json": b"{}"})])
def test_other_files_are_not_archives(data):
    assert not container.is_archive(input_of(data))


def test_describing_agrees_with_writing():
    manifest = container.read_manifest(input_of(written(model(), None)))
    described = container.describe(model())
    assert described.pop("members").keys() == manifest.pop("members").keys()
    assert described | {"seal": manifest["seal"]} == manifest


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (Contents(Graph(1), metadata={"loss": float("nan")}), "metadata cannot be written"),
        (Contents(Graph(1), metadata={"a": {1}}), "metadata cannot be written"),
        (of(a=Tensor("int8", (2,), MemoryStorage(b"x"), (1,))), "reaches 2 bytes"),
        (
            Contents(Graph(1), codebases={"src": Codebase({"a": SourceModule("a", "../a", "")})}),
            "leads out of its folder",
        ),
    ],
)
def test_nothing_is_written_that_could_not_be_read(contents, message, tmp_path):
    with pytest.raises(CaptureError, match=message):
        container.write_archive(contents, tmp_path / "x", compression="zstd")
    assert not any(tmp_path.iterdir())


def test_reading_needs_neither_numpy_nor_torch(tmp_path):
    (tmp_path / "x").write_bytes(written(model()))
    script = """import sys
from modelarchive import container
from modelarchive.files import inputs
with inputs.open_input(sys.argv[1]) as input:
    container.read_contents(input)
assert not {"numpy", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "x"], check=True)


@pytest.mark.slow
def test_more_members_than_a_plain_zip_holds():
    data = written(of(**{str(n): node(n) for n in range(70_000)}))
    names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    assert sum(name.startswith("tensors/") for name in names) == 70_000
    assert bytes_of(read(data).graph.root["69999"].storage) == np.int64(69_999).tobytes()


@pytest.mark.slow
@each_compression
def test_members_and_archives_over_4_gib(compression, tmp_path):
    noise = np.random.default_rng(0).bytes(CHUNK)

    class Numbered(Storage):
        nbytes = (4 << 30) + CHUNK

        def read_into(self, target, start=0):
            target[:] = start.to_bytes(8, "little") + noise[8 : len(target)]

    path = tmp_path / "x"
    huge = Tensor("uint8", (Numbered.nbytes,), Numbered(), (1,))
    try:
        container.write_archive(of(huge=huge, after=weights(5)), path, compression=compression)
        assert path.stat().st_size > 4 << 30
        assert zipfile.ZipFile(path).testzip() is None
        with open_input(path) as input:
            assert container.find_damage(input) == []
            root, last = container.read_contents(input).graph.root, memoryview(bytearray(8))
            root["huge"].storage.read_into(last, 4 << 30)
            assert int.from_bytes(last, "little") == 4 << 30
            assert bytes_of(root["after"].storage) == bytes_of(weights(5).storage)
    finally:
        path.unlink(missing_ok=True)
