"""Other spellings and edge cases, against what every minor release from 1.0 to 2.1 gave."""

import pytest

from support.semantics import DATA, failures, read_table

(_, *RELEASES), *ROWS = read_table(DATA / "semantics" / "recorded.tsv")
QUICK = [("1.1.0", False), ("1.1.0", True), ("1.4.0", False), ("1.12.1", True)]
CASES = [
    pytest.param(release, known, marks=() if (release, known) in QUICK else pytest.mark.slow)
    for release in RELEASES
    for known in (False, True)
]


@pytest.mark.parametrize(("release", "known_kinds"), CASES)
def test_probes_give_their_old_values(release, known_kinds):
    so_far = slice(RELEASES.index(release) + 1)
    latest = {probe: [*filter(None, results[so_far])][-1] for probe, *results in ROWS}
    recorded = {probe: result for probe, result in latest.items() if result != "n/a"}
    assert failures(recorded, release, known_kinds=known_kinds) == []
