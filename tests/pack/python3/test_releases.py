"""Source for an earlier Python 3 gives, once migrated, what that Python gave.

A case's title has the Python that it was written for, the one that changed it, and its fate.
`make test-newest` runs this file on the newest Python, where every change has happened.
"""

import json
import sys
from pathlib import Path

import pytest

from modelarchive.testing import migrate_source

DATA = Path(__file__).parents[2] / "data" / "python3"
CASES = dict(case.split("\n", 1) for case in (DATA / "cases.txt").read_text().split("# --- ")[1:])
RESULTS = json.loads((DATA / "results.json").read_text())


def has_happened(title):
    return sys.version_info >= tuple(map(int, title.split()[1].split(".")))


def result_of(text):
    names = {"__name__": __name__}
    try:
        exec(compile(text, "case", "exec", dont_inherit=True), names)
        return repr(names["f"]())
    except Exception as error:
        return type(error).__name__


@pytest.mark.parametrize("title", CASES)
def test_gives_the_recorded_result_or_warns(title):
    written_for, _, fate = title.partition(":")[0].split()
    fate = fate if has_happened(title) else "kept"
    migrated = migrate_source(CASES[title], saved_with=f"python=={written_for}")
    assert bool(migrated.report.warnings) == (fate == "warned"), migrated.report.warnings
    assert (migrated.source != CASES[title]) == (fate == "edited"), migrated.source
    if fate != "warned":
        assert repr(migrated.load().f()) == RESULTS[title], migrated.source


@pytest.mark.parametrize("title", [t for t in CASES if has_happened(t) and " kept:" not in t])
def test_would_go_wrong_if_left_alone(title, monkeypatch):
    monkeypatch.setitem(sys.modules, "distutils", None)  # setuptools may have put it back.
    assert result_of(CASES[title]) != RESULTS[title]
