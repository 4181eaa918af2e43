"""Files that each release wrote open whole, under the same digest, and give the same outputs."""

import json
import pickle

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import modelarchive
from modelarchive.distributed import ArchiveReader
from released.observe import outputs_of, stored_in
from released.samples import users_pickle
from released.surface import RELEASES

FOLDERS = sorted(path.parent for path in RELEASES.glob("*/files.json"))
FILES = [
    pytest.param(
        folder / "files" / name,
        pinned,
        id=f"{folder.name}-{name}",
        marks=[pytest.mark.slow] if pinned["needs"] else [],
    )
    for folder in FOLDERS
    for name, pinned in json.loads((folder / "files.json").read_text()).items()
]
each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
# Migrated files repeat their doubts, and old code meets today's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")


def recorded(path, side):
    with np.load(path.parents[1] / "calls.npz") as calls:
        prefix = f"{path.name} {side} "
        return [calls[f"{prefix}{n}"] for n in range(sum(k.startswith(prefix) for k in calls))]


def assert_gives_its_outputs(loaded, path, entry):
    outputs, wanted = outputs_of(loaded, entry, recorded(path, "in")), recorded(path, "out")
    assert len(outputs) == len(wanted) > 0
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("path", "pinned"), FILES)
def test_it_opens_whole_and_runs(path, pinned):
    stored = stored_in(path)
    assert stored == {key: pinned[key] for key in stored}
    assert modelarchive.verify(path).problems == []
    trust = pinned["code_digest"] if pinned["needs_trust"] else False
    loaded = modelarchive.load(path, map_location="cpu", trust=trust, check=True)
    if pinned["entry"] is not None:
        assert_gives_its_outputs(loaded, path, pinned["entry"])


@each_release
@pytest.mark.parametrize("name", ["persistent.pkl", "persistent.pt", "loaded-fx.pt"])
def test_plain_unpickling_still_finds_the_source(folder, name):
    path = folder / "files" / name
    if path.suffix == ".pt":
        loaded = torch.load(path, weights_only=False)
    else:
        loaded = pickle.loads(path.read_bytes())
    assert_gives_its_outputs(loaded, path, [])


@each_release
def test_a_distributed_checkpoint_resumes(folder):
    state = {"model": {"rows": torch.zeros(7, 5)}, "groups": [{"lr": 0.0}]}
    dcp.load(state, storage_reader=ArchiveReader(folder / "files" / "distributed"))
    assert torch.equal(state["model"]["rows"], torch.arange(35.0).view(7, 5))
    assert state["groups"] == [{"lr": 0.1}]


@each_release
def test_public_values_in_a_users_pickle(folder):
    values = pickle.loads((folder / "files" / "values.pickle").read_bytes())
    for name, wanted in users_pickle().items():
        assert type(values[name]) is type(wanted)
        assert repr(values[name]) == repr(wanted)
