"""Files that were built on old libraries give their old outputs, with no release given."""

import json

import pytest

import modelarchive
from modelarchive.releases import release_numbers
from support.recorded import assert_old_outputs
from support.repos import CORPUS

CASES = sorted((CORPUS.parent / "libraries").iterdir())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_the_release_is_found_on_the_index(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    case, archive = json.loads((folder / "case.json").read_text()), tmp_path / "model.marz"
    source = case["source"] and folder / case["source"]
    assert modelarchive.migrate(folder / case["file"], archive, source=source, fetch=True).ok
    assert_old_outputs(folder, archive)
    [(name, true)] = case["libraries"].items()
    with modelarchive.open(archive) as opened:
        found = opened.manifest["history"]["written_for"][name.replace("_", "-")]
    assert release_numbers(found["earliest"]) <= release_numbers(true)
    assert release_numbers(true) < release_numbers(found["before"])
