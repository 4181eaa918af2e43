"""A `dcp.save` that returns can be loaded, and one that raises leaves the last checkpoint."""

import dataclasses
import shutil
import threading

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.testing._internal.two_tensor import TwoTensor

import modelarchive
from modelarchive.checkpoint.layout import Layout
from modelarchive.distributed import ArchiveReader, ArchiveWriter

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def save(folder, value, writer=ArchiveWriter, **options):
    dcp.save({"w": torch.full((2,), value)}, storage_writer=writer(folder), **options)


def held(folder):
    """The value that the checkpoint holds. Nothing else may be left in its folder."""
    state = {"w": torch.zeros(2)}
    dcp.load(state, storage_reader=ArchiveReader(folder))
    assert torch.equal(modelarchive.load(folder)["w"].float(), state["w"])
    assert modelarchive.verify(folder).ok
    assert len(list(folder.iterdir())) == 2
    return state["w"][0].item()


def before(step, action):
    """A class of writer that calls `action` just before one of its steps."""

    def method(self, *args, **kwargs):
        action()
        return getattr(ArchiveWriter, step)(self, *args, **kwargs)

    return type("Writer", (ArchiveWriter,), {step: method})


@pytest.fixture
def caching(request):
    """torch keeps cached plans for good, under the name of the planner's class."""
    return type(request.node.name, (dcp.DefaultSavePlanner,), {})(enable_plan_caching=True)


@pytest.mark.parametrize("folders", ["aaa", "aba"])
@pytest.mark.parametrize("one_writer", [False, True])
def test_cached_plans(tmp_path, caching, folders, one_writer):
    shared = ArchiveWriter(tmp_path)
    for value, name in enumerate(folders):
        writer = (lambda _: shared) if one_writer else ArchiveWriter
        save(tmp_path, float(value), writer, planner=caching, checkpoint_id=tmp_path / name)
        assert held(tmp_path / name) == value


def test_a_plan_that_was_cached_for_another_writer_and_dtype(tmp_path, caching):
    save(tmp_path / "torch", 1, dcp.FileSystemWriter, planner=caching)
    save(tmp_path / "ours", 2.5, planner=caching)
    assert held(tmp_path / "ours") == 2.5


def test_a_cached_plan_does_not_write_over_the_last_checkpoint(tmp_path, caching):
    save(tmp_path, 1.0, planner=caching)
    with pytest.raises(dcp.CheckpointException, match="ZeroDivisionError"):
        save(tmp_path, 2.0, before("finish", lambda: 1 / 0), planner=caching)
    assert modelarchive.load(tmp_path)["w"].tolist() == [1, 1]


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize("wrap", [torch.nn.Parameter, lambda tensor: tensor.as_subclass(Tagged)])
def test_a_subclass_with_values_of_its_own_is_stored_as_those(tmp_path, wrap):
    dcp.save({"w": wrap(torch.arange(4.0)[2:])}, storage_writer=ArchiveWriter(tmp_path))
    assert held(tmp_path) == 2


@pytest.mark.parametrize(
    ("tensor", "reason"),
    [
        (lambda: TwoTensor(torch.ones(2), torch.zeros(2)), "w is a TwoTensor"),
        (lambda: torch.ones(2).to_sparse(), "w is not a dense tensor"),
        (lambda: torch.ones(2, device="meta"), "w is not a dense tensor"),
    ],
)
def test_what_cannot_be_a_chunk_is_refused(tmp_path, tensor, reason):
    save(tmp_path, 1.0)
    with pytest.raises(dcp.CheckpointException, match=reason):
        dcp.save({"w": tensor()}, storage_writer=ArchiveWriter(tmp_path))
    assert held(tmp_path) == 1


def test_a_planner_may_cast(tmp_path):
    class Casting(dcp.DefaultSavePlanner):
        def transform_object(self, write_item, object):
            return object.bfloat16()

    save(tmp_path, 1.5, planner=Casting())
    assert held(tmp_path) == 1.5


class Truncating(dcp.DefaultSavePlanner):
    def transform_object(self, write_item, object):
        return (
            object[:1] if torch.is_tensor(object) else super().transform_object(write_item, object)
        )


class Forgetful(dcp.DefaultSavePlanner):
    def finish_plan(self, plan):
        return dataclasses.replace(plan, items=plan.items[:1])


@pytest.mark.parametrize("planner", [Truncating, Forgetful])
def test_a_checkpoint_that_would_not_load_is_not_published(tmp_path, planner):
    save(tmp_path, 1.0)
    state = {"w": torch.zeros(2), "steps": (1, 2)}
    with pytest.raises(dcp.CheckpointException, match="would not load"):
        dcp.save(state, storage_writer=ArchiveWriter(tmp_path), planner=planner())
    assert modelarchive.load(tmp_path)["w"].tolist() == [1, 1]
    save(tmp_path, 3.0)
    assert held(tmp_path) == 3


def test_a_file_that_the_coordinator_cannot_see_fails_the_save(tmp_path):
    save(tmp_path, 1.0)
    old = set(tmp_path.iterdir())
    lose = before("finish", lambda: (set(tmp_path.iterdir()) - old).pop().unlink())
    with pytest.raises(dcp.CheckpointException, match="same shared folder"):
        save(tmp_path, 2.0, lose)
    assert held(tmp_path) == 1


@pytest.mark.parametrize("step", ["prepare_global_plan", "write_data", "finish"])
@pytest.mark.parametrize("in_a_thread", [False, True])
def test_of_two_saves_that_overlap_the_last_to_finish_is_kept(tmp_path, step, in_a_thread):
    def other():
        if in_a_thread:
            thread = threading.Thread(target=save, args=(tmp_path, 2.0))
            thread.start()
            thread.join()
        else:
            save(tmp_path, 2.0)
        assert modelarchive.load(tmp_path)["w"].tolist() == [2, 2]

    save(tmp_path, 1.0)
    save(tmp_path, 3.0, before(step, other))
    assert held(tmp_path) == 3


def test_saves_that_overlap_may_share_a_writer(tmp_path):
    inner = [lambda: save(tmp_path, 2.0, lambda _: writer, checkpoint_id=tmp_path / "inner")]
    writer = before("finish", lambda: inner and inner.pop()())(tmp_path)
    save(tmp_path, 1.0, lambda _: writer, checkpoint_id=tmp_path / "outer")
    assert (held(tmp_path / "outer"), held(tmp_path / "inner")) == (1, 2)


def test_a_checkpoint_that_is_replaced_during_a_load(tmp_path):
    class Overtaken(ArchiveReader):
        def read_data(self, plan, planner):
            save(tmp_path, 2.0)
            return super().read_data(plan, planner)

    save(tmp_path, 1.0)
    with pytest.raises(dcp.CheckpointException, match="was replaced"):
        dcp.load({"w": torch.zeros(2)}, storage_reader=Overtaken(tmp_path))


@pytest.mark.parametrize("state", [{"w": torch.ones(4)}, {"step": 1}], ids=["chunks", "none"])
def test_verify_checks_all_of_a_ranks_file(tmp_path, state):
    dcp.save(state, storage_writer=ArchiveWriter(tmp_path))
    (file,) = tmp_path.glob("rank-*")
    sound = file.read_bytes()
    for at in range(0, len(sound), 41):
        file.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        assert file.name in modelarchive.verify(tmp_path).problems[0], at


def test_verify_notices_a_sound_file_of_another_save(tmp_path):
    for name in "ab":
        save(tmp_path / name, 1.0)
    shutil.copy(*(next((tmp_path / name).glob("rank-*")) for name in "ab"))
    assert "another save's" in modelarchive.verify(tmp_path / "b").problems[0]


def test_an_overlap_does_not_make_up_for_a_gap():
    def layout(*corners):
        chunks = [{"rank": 0, "key": "w", "offsets": at, "sizes": [1, 2]} for at in corners]
        tensors = {"w": {"dtype": "float32", "shape": [2, 4], "chunks": chunks}}
        return {"version": 1, "save_id": "0" * 16, "tensors": tensors, "paths": [["w", ["w"]]]}

    Layout.from_json(layout([0, 0], [0, 2], [1, 0], [1, 2]), "index")
    with pytest.raises(modelarchive.CorruptArchiveError, match="overlap"):
        Layout.from_json(layout([0, 0], [0, 0], [1, 2], [1, 2]), "index")
