"""Folders that `torch.distributed.checkpoint` wrote by itself are read as one state dict."""

import io
import itertools
import pickle
import random
import runpy
import shlex
import shutil
import tracemalloc
from pathlib import Path

import fsspec
import pytest
import torch

import modelarchive
from modelarchive.graph.nodes import MemoryStorage
from modelarchive.tensors import joining

DATA = Path(__file__).parent.parent / "data" / "formats"
whole = runpy.run_path(str(DATA / "write_distributed.py"))["whole"]


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(DATA / "distributed" / "2.6.0", tmp_path / "step-7"))


def assert_is_whole(state):
    expected = whole()
    assert state.pop("name") == expected.pop("name")
    torch.testing.assert_close(state, expected, rtol=0, atol=0)


def saved_by_torch(state, folder, **options):
    import torch.distributed.checkpoint as dcp

    dcp.save(state, storage_writer=dcp.FileSystemWriter(folder, **options), no_dist=True)
    return folder


@pytest.mark.parametrize("release", ["2.1.2", "2.6.0", "2.14.1"])
def test_the_ranks_are_joined_into_one_archive(release, tmp_path):
    shutil.copytree(DATA / "distributed" / release, tmp_path / "step-7")
    assert not modelarchive.migrate(tmp_path / "step-7").warnings
    assert_is_whole(modelarchive.load(tmp_path / "step-7.marz"))


def test_a_folder_at_a_url(folder):
    memory = fsspec.filesystem("memory")
    for file in folder.iterdir():
        memory.pipe(f"/torch-checkpoint/{file.name}", file.read_bytes())
    assert_is_whole(modelarchive.load("memory://torch-checkpoint"))
    memory.rm("/torch-checkpoint", recursive=True)


@pytest.mark.slow
def test_it_is_one_model_to_the_commands_and_in_a_collection(folder, run):
    assert "model.rows.weight" in str(run("inspect", "step-7", "--json"))
    shutil.copytree(folder, "runs/a/step-7")
    run("migrate", "runs", "--out", "kept")
    assert [path.as_posix() for path in Path("kept").rglob("*.marz")] == ["kept/a/step-7.marz"]
    assert_is_whole(modelarchive.load("kept/a/step-7.marz"))


def test_its_pickle_is_not_run(folder, tmp_path):
    planted = b"cbuiltins\nopen\n(V%s\nVw\ntR0." % str(tmp_path / "ran").encode()
    index = folder / ".metadata"
    index.write_bytes(index.read_bytes()[:-1] + planted)
    with pytest.raises(modelarchive.UntrustedArchiveError):
        modelarchive.load(folder)
    modelarchive.migrate(folder)
    assert not (tmp_path / "ran").exists()


def flip_a_weight(folder):
    weights = whole()["model"]["rows.weight"][3:].numpy().tobytes()
    file = folder / "__1_0.distcp"
    file.write_bytes(file.read_bytes().replace(weights, weights[::-1]))


def edit_index(old, new):
    def edit(folder):
        data = (folder / ".metadata").read_bytes()
        assert old in data
        (folder / ".metadata").write_bytes(data.replace(old, new, 1))

    return edit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (flip_a_weight, r"model.rows.weight in .*__1_0.distcp is damaged.*CRC"),
        (lambda folder: (folder / "__1_0.distcp").unlink(), "__1_0.distcp is missing"),
        (lambda folder: (folder / "__1_0.distcp").write_bytes(b"PK"), "truncated"),
        (edit_index(b"K\x05K\x03\x86", b"K\x06K\x03\x86"), "rows.weight.*leave a gap"),
        (edit_index(b"__0_0.distcp", b"../_0.distcp"), "not a file in its own folder"),
    ],
)
def test_damage_is_named_and_nothing_is_written(folder, spoil, message):
    spoil(folder)
    with pytest.raises(modelarchive.CorruptArchiveError, match=message):
        modelarchive.migrate(folder)
    assert not folder.with_suffix(".marz").exists()


def test_what_is_left_out_is_said(folder):
    (folder / "meta.pt").write_bytes(pickle.dumps({}))
    assert "also holds meta.pt" in modelarchive.migrate(folder, io.BytesIO()).warnings[0]
    warnings = modelarchive.migrate(folder / "__0_0.distcp", io.BytesIO()).warnings
    assert "pass its folder" in warnings[-1]


def test_a_folder_inside_a_zip(folder, tmp_path):
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, folder.name)
    with pytest.raises(modelarchive.UnsupportedFormatError) as caught:
        modelarchive.load(packed)
    *_, url, archive = shlex.split(str(caught.value).splitlines()[-1])
    assert archive == "step-7.marz"
    assert_is_whole(modelarchive.load(url))
    lone = f"zip://step-7/__0_0.distcp::{packed}"
    assert "pass its folder" in modelarchive.migrate(lone, io.BytesIO()).warnings[-1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("is_ours", [False, True])
def test_an_optimizer_gets_its_state_back(tmp_path, is_ours):
    import torch.distributed.checkpoint as dcp

    from modelarchive.distributed import ArchiveWriter

    weight = torch.ones(2, requires_grad=True)
    used, fresh, resumed = (torch.optim.SGD([weight], 0.1, momentum=0.9) for _ in range(3))
    weight.sum().backward()
    used.step()
    schedule = torch.optim.lr_scheduler.MultiStepLR(used, [3, 5])
    folder, saved = tmp_path / "a", {"used": used, "fresh": fresh, "schedule": schedule}
    writer = (ArchiveWriter if is_ours else dcp.FileSystemWriter)(folder)
    dcp.save(saved, storage_writer=writer, no_dist=True)
    (warning,) = modelarchive.migrate(folder, tmp_path / "a.marz").warnings
    assert "keys of schedule.milestones are text" in warning
    state = modelarchive.load(tmp_path / "a.marz")
    resumed.load_state_dict(state["used"])
    assert torch.equal(resumed.state[weight]["momentum_buffer"], torch.ones(2))
    assert state["fresh"] == fresh.state_dict()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_chunks_that_are_safetensors(tmp_path):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.filesystem import SerializationFormat

    state = whole()
    state["model"]["transposed"] = state["model"]["transposed"].contiguous()
    saved_by_torch(state, tmp_path / "a", serialization_format=SerializationFormat.SAFETENSORS)
    assert_is_whole(modelarchive.load(tmp_path / "a"))
    for name, is_sliced in [("whole", False), ("ranks", True)]:
        writer = dcp.HuggingFaceStorageWriter(str(tmp_path / name), save_distributed=is_sliced)
        dcp.save({"w": torch.ones(2)}, storage_writer=writer, no_dist=True)
        (file,) = (tmp_path / name).glob("*.safetensors")
        warnings = modelarchive.migrate(file, io.BytesIO()).warnings
        assert ["mere slices" in warning for warning in warnings] == [True] * is_sliced


def test_a_ranks_file_is_not_written_over(folder):
    with pytest.raises((ValueError, FileExistsError)):
        modelarchive.migrate(folder, folder / "__1_0.distcp")
    assert_is_whole(modelarchive.load(folder))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_large_tensor_is_never_held_whole(tmp_path):
    from torch.distributed.checkpoint._extension import ZStandard

    small = saved_by_torch(whole(), tmp_path / "small", _extensions=[ZStandard()])
    assert_is_whole(modelarchive.load(small))
    weights = torch.arange(1 << 25, dtype=torch.int32).reshape(1, 2, -1)
    large = saved_by_torch({"weights": weights}, tmp_path / "large")
    modelarchive.migrate(small)
    tracemalloc.start()
    modelarchive.migrate(large, compression=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 2
    assert torch.equal(modelarchive.load(tmp_path / "large.marz")["weights"], weights)


@pytest.mark.parametrize("seed", range(20))
def test_any_grid_of_pieces_gives_any_range_of_bytes(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(joining, "_BLOCK_BYTES", rng.choice([1, 6, 50, 1000]))
    monkeypatch.setattr(joining, "_READ_AHEAD_BYTES", 7)
    shape = tuple(rng.randint(1, 5) for _ in range(rng.randint(0, 4)))
    tensor = torch.arange(torch.Size(shape).numel(), dtype=torch.int16).reshape(shape).numpy()
    cuts = [itertools.pairwise(sorted([0, size, rng.randint(0, size)])) for size in shape]
    pieces = []
    for spans in itertools.product(*cuts):
        part = tensor[tuple(slice(*span) for span in spans)]
        storage = MemoryStorage(part.tobytes())
        pieces.append(joining.Piece(tuple(a for a, _ in spans), part.shape, lambda s=storage: s))
    joined = joining.joined_tensor("int16", shape, pieces).storage
    assert b"".join(joined.chunks(rng.randint(1, 40))) == tensor.tobytes()
    start, end = sorted(rng.randint(0, tensor.nbytes) for _ in "ab")
    joined.read_into(memoryview(found := bytearray(end - start)), start)
    assert found == tensor.tobytes()[start:end]
