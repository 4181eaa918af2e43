"""Optimizers and schedulers go on from an old checkpoint as they did in the old release."""

import json
import runpy

import pytest
import torch

import modelarchive
from support.layers import DATA

WRITER = runpy.run_path(str(DATA / "write_training.py"))
RELEASES = sorted(path.stem for path in (DATA / "training").glob("*.json"))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


def load(release, kind):
    path = DATA / "training" / f"{release}-{kind}.pt"
    return modelarchive.load(path, saved_with=f"torch=={release}", trust=True)


def assert_continues(release, runs):
    recorded = json.loads((DATA / "training" / f"{release}.json").read_text())
    assert runs.keys() == recorded.keys()
    for name, run in runs.items():
        for expected in recorded[name]:
            assert WRITER["step"](*run) == pytest.approx(expected, rel=1e-5), name


@pytest.mark.parametrize("release", RELEASES)
def test_objects(release):
    runs = load(release, "objects")
    for _, optimizer, scheduler in runs.values():
        assert scheduler.get_last_lr() == [optimizer.param_groups[0]["lr"]]
        scheduler.load_state_dict(scheduler.state_dict())
    assert_continues(release, runs)


@pytest.mark.parametrize("release", RELEASES)
def test_state_dicts(release):
    runs = {}
    for name, (weight, optimizer_state, scheduler_state) in load(release, "state-dicts").items():
        kind, options = WRITER["RUNS"][name]
        optimizer = getattr(torch.optim, kind)([weight], lr=0.1)
        scheduler = getattr(torch.optim.lr_scheduler, name)(optimizer, **options)
        optimizer.load_state_dict(optimizer_state)
        scheduler.load_state_dict(scheduler_state)
        runs[name] = weight, optimizer, scheduler
    assert_continues(release, runs)
