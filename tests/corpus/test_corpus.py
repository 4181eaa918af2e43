"""Files that old stacks wrote give the outputs that they gave then, with their source deleted."""

import json
import shutil

import pytest

import modelarchive
from support.recorded import assert_old_outputs
from support.repos import CORPUS

CASES = sorted(path.parent.name for path in CORPUS.glob("*/case.json"))
#: A part of each warning that a case gives. The others give none.
WARNINGS = {
    "torch1.12-fx-removed-ops": ["An eigenvector from symeig"],
    "torch1.12-package": ["An eigenvector from symeig"],
    "torch1.7-control-own-methods": ["An eigenvector from eig"],
    "torch1.7-symeig-solve": ["An eigenvector from symeig"],
}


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
    assert_old_outputs(CORPUS / name, archive)
