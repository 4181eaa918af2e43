"""Python 2 source gives, once migrated, what Python 2.7 gave."""

import json
from pathlib import Path

import pytest

from modelarchive.testing import migrate_source

DATA = Path(__file__).parents[2] / "data" / "python2"
CASES = dict(case.split("\n", 1) for case in (DATA / "cases.txt").read_text().split("# --- ")[1:])
RESULTS = json.loads((DATA / "results.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_gives_the_recorded_result(name):
    migrated = migrate_source(CASES[name], saved_with="python==2.7")
    assert repr(migrated.load().f()) == RESULTS[name], migrated.source
    assert not migrated.report.warnings
