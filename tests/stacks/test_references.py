"""Migrations are proved against the old stacks themselves. Run by `make test-oldest`."""

import json
import os

import numpy as np
import pytest
import torch

import modelarchive
from modelarchive import Example
from support.recorded import assert_old_outputs
from support.references import each_python_described_once as each_python_described_once
from support.references import old_repo, saved_by, tagged_for_a_gpu
from support.repos import CORPUS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("PYTHON2" not in os.environ, reason="needs the old stacks"),
]

PYTHON2 = os.environ.get("PYTHON2")
STACKS = {"torch1.0": PYTHON2, "torch2.1": os.environ.get("OLDEST_PYTHON")}
CASES = sorted(path.name for stack in STACKS for path in CORPUS.glob(f"{stack}-*"))
X = torch.linspace(-1, 1, 8).view(2, 4)


@pytest.mark.parametrize("name", CASES)
def test_a_corpus_file_is_verified_by_its_stack_alone(name, tmp_path):
    folder, archive = CORPUS / name, tmp_path / "new.marz"
    case = json.loads((folder / "case.json").read_text())
    with np.load(folder / "io.npz") as io:
        inputs = tuple(torch.tensor(io[key]) for key in sorted(io) if key.startswith("in"))
    report = modelarchive.migrate(
        folder / case["file"],
        archive,
        source=case["source"] and folder / case["source"],
        reference=STACKS[name.partition("-")[0]],
        examples=[inputs],
        trust=True,
    )
    assert report.verified
    assert report.warnings == []
    assert_old_outputs(folder, archive)
    with modelarchive.open(archive) as opened:
        assert opened.manifest["reference"]["releases"]["torch"] == case["stack"]["torch"]


def proved(old, repo, examples=(X,), **options):
    return modelarchive.migrate(
        old, source=repo, reference=PYTHON2, examples=examples, trust=True, **options
    )


def test_a_wrong_release_is_caught_at_the_first_submodule_that_differs(tmp_path):
    repo = old_repo(tmp_path, block="x * (3 / 2)")
    old = saved_by(PYTHON2, repo)
    with pytest.raises(modelarchive.MigrationError, match=r"first submodule to differ is block \("):
        proved(old, repo, saved_with="python==3.6")
    assert not (tmp_path / "old.marz").exists()
    assert proved(old, repo).verified


def test_values_of_every_kind_go_there_and_back(tmp_path):
    returned = "{'y': (y * scale)[mask], 'text': name + '!', 'array': table.T, 'n': [3 / 2, None]}"
    repo = old_repo(tmp_path, more=", mask, table, name, scale=1", returned=returned)
    arguments = (X, torch.tensor([True, False]), np.arange(6.0).reshape(2, 3), "net")
    assert proved(saved_by(PYTHON2, repo), repo, [Example(arguments, {"scale": 2.5})]).verified


def test_a_state_dict_is_built_there_too(tmp_path):
    repo = old_repo(tmp_path, block="x * (3 / 2)", init="self.norm = nn.BatchNorm1d(2)")
    old = saved_by(
        PYTHON2, repo, "{'epoch': 3, 'state': torch.nn.DataParallel(net.Net()).state_dict()}"
    )
    assert proved(old, repo, build="net:Net").verified


def test_a_file_and_code_from_a_gpu(tmp_path):
    block = "x.cuda() + torch.ones(300, device='cuda').type(torch.cuda.FloatTensor).to(0)"
    repo = old_repo(tmp_path, block=block, init="self.device = torch.device('cuda:0')")
    report = proved(tagged_for_a_gpu(saved_by(PYTHON2, repo)), repo)
    assert report.verified
    assert any("on its CPU" in note for note in report.notes)


def test_it_says_where_the_old_stack_hung(tmp_path):
    repo = old_repo(tmp_path, top="import time", block="time.sleep(600)")
    with pytest.raises(modelarchive.MigrationError, match=r"(?s)in 8 seconds.*time.sleep"):
        proved(saved_by(PYTHON2, repo), repo, reference_timeout=8)
