"""Files that old stacks wrote give the outputs that they gave then, with their source deleted."""

import json
import shutil

import numpy as np
import pytest
import torch

import modelarchive
from support.layers import arrays_in
from support.repos import CORPUS

CASES = sorted(path.parent.name for path in CORPUS.glob("*/case.json"))
#: A part of each warning that a case gives. The others give none.
WARNINGS = {
    "torch1.12-fx-removed-ops": ["An eigenvector from symeig"],
    "torch1.12-package": ["An eigenvector from symeig"],
    "torch1.7-control-own-methods": ["An eigenvector from eig"],
    "torch1.7-symeig-solve": ["An eigenvector from symeig"],
}


def is_close(got, want):
    is_float = "f" in got.dtype.kind + want.dtype.kind
    is_alike = got.shape == want.shape and (got.dtype == want.dtype or not is_float)
    return is_alike and np.allclose(got, want, rtol=1e-4, atol=1e-5, equal_nan=True)


def recorded(name, prefix):
    with np.load(CORPUS / name / "io.npz") as io:
        return [io[f"{prefix}{n}"] for n in range(sum(key.startswith(prefix) for key in io))]


def test_the_corpus_is_whole():
    assert len(CASES) == 58


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_old_outputs(name, tmp_path):
    old = shutil.copytree(CORPUS / name, tmp_path / "old")
    case = json.loads((old / "case.json").read_text())
    source = case["source"] and old / case["source"]
    archive = tmp_path / "model.marz"
    report = modelarchive.migrate(
        old / case["file"], archive, source=source, saved_with=case["hint"]
    )
    expected = WARNINGS.get(name, [])
    assert report.ok
    assert len(report.warnings) == len(expected), report.warnings
    assert all(map(str.__contains__, report.warnings, expected)), report.warnings
    shutil.rmtree(old)

    assert not modelarchive.migrate(archive, dry_run=True).changes
    loaded, wanted = (
        modelarchive.load(archive, map_location="cpu", trust=True),
        recorded(name, "out"),
    )
    if case["entry"] is None:
        with modelarchive.open(archive) as opened:
            held = arrays_in(dict(opened.tensors))
        assert all(any(is_close(got, want) for got in held) for want in wanted)
        return
    for key in case["entry"]:
        loaded = loaded[key]
    if isinstance(loaded, torch.nn.Module):
        assert repr(loaded.eval())
    with torch.no_grad():
        outputs = arrays_in(loaded(*map(torch.tensor, recorded(name, "in"))))
    assert [is_close(*pair) for pair in zip(outputs, wanted, strict=True)] == [True] * len(wanted)
