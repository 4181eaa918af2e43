"""torch.distributed.checkpoint, with gloo on loopback."""

import shutil
import subprocess
import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import MetadataIndex
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, ReadItem

import modelarchive
from dcp import ranks
from modelarchive.distributed import ArchiveReader, ArchiveWriter
from support.objects import assert_same
from support.repos import repo

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def launch(action, folder, size):
    command = [sys.executable, ranks.__file__, action, folder, "all", str(size)]
    subprocess.run(command, check=True, timeout=240)


@pytest.fixture(scope="module")
def saved_by_two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    launch("save", folder, 2)
    return folder


def loaded_by_one(path, **options):
    state = ranks.whole_state(0)
    dcp.load(state, storage_reader=ArchiveReader(path, **options))
    return state


@pytest.mark.slow
def test_saved_by_two_ranks_and_loaded_by_one(saved_by_two):
    assert len(list((saved_by_two / "step").iterdir())) == 3
    assert_same(loaded_by_one(saved_by_two / "step"), ranks.whole_state())


@pytest.mark.slow
def test_saved_by_two_ranks_and_loaded_by_three(saved_by_two):
    launch("load", saved_by_two, 3)


@pytest.mark.slow
def test_two_ranks_with_cached_plans(tmp_path):
    launch("save-with-cached-plans", tmp_path, 2)
    assert len(list((tmp_path / "step").iterdir())) == 3
    assert modelarchive.verify(tmp_path / "step").ok
    assert_same(modelarchive.load(tmp_path / "step"), ranks.whole_state())


@pytest.mark.slow
def test_a_checkpoint_exists_only_once_every_rank_has_written(saved_by_two):
    assert_same(loaded_by_one(saved_by_two / "kept"), ranks.whole_state())
    with pytest.raises(dcp.CheckpointException, match="no finished checkpoint"):
        loaded_by_one(saved_by_two / "unfinished")


@pytest.mark.slow
def test_migrate_joins_it_into_one_archive(saved_by_two, tmp_path):
    folder = shutil.copytree(saved_by_two / "step", tmp_path / "step")
    assert modelarchive.verify(folder).ok
    joined = modelarchive.migrate(folder).path
    shutil.rmtree(folder)
    assert joined == tmp_path / "step.marz"
    assert_same(modelarchive.load(joined), ranks.whole_state())


@pytest.mark.slow
def test_only_the_ranks_that_hold_what_is_needed_are_read(saved_by_two, tmp_path):
    folder = shutil.copytree(saved_by_two / "step", tmp_path / "step")
    next(folder.glob("rank-00001-*")).unlink()
    assert "rank-00001" in modelarchive.verify(folder).problems[0]
    reader, planner, state = ArchiveReader(folder), dcp.DefaultLoadPlanner(), ranks.whole_state(0)
    planner.set_up_planner(state, reader.read_metadata())
    where, corner = MetadataIndex("model.rows", (0, 0)), torch.Size([1, 2])
    item = ReadItem(LoadItemType.TENSOR, where, corner, where, corner, torch.Size([2, 2]))
    reader.read_data(LoadPlan([item]), planner)
    assert state["model"]["rows"][1:3, 2:4].tolist() == [[7, 8], [12, 13]]


def test_values_need_the_same_trust_as_in_any_archive(tmp_path):
    with repo(tmp_path / "repo", {"config.py": "class Config: width = 4"}) as imported:
        state = {"config": imported("config").Config(), "weight": torch.ones(2)}
        dcp.save(state, storage_writer=ArchiveWriter(tmp_path / "step"))
    state = {"config": None, "weight": torch.zeros(2)}
    with pytest.raises(dcp.CheckpointException, match="UntrustedArchiveError"):
        dcp.load(state, storage_reader=ArchiveReader(tmp_path / "step"))
    assert state["weight"].sum() == 0
    with modelarchive.open(tmp_path / "step") as archive:
        dcp.load(state, storage_reader=ArchiveReader(tmp_path / "step", trust=archive.code_digest))
    assert (state["config"].width, state["weight"].sum()) == (4, 2)


def test_on_an_object_store(s3):
    for scale in (2, 1):
        writer = ArchiveWriter("s3://models/step", storage_options=s3)
        dcp.save(ranks.whole_state(scale), storage_writer=writer)
    assert_same(loaded_by_one("s3://models/step", storage_options=s3), ranks.whole_state())
    assert_same(modelarchive.load("s3://models/step", storage_options=s3), ranks.whole_state())
