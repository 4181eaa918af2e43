"""Other spellings and edge cases, against what every minor release from 1.0 to 2.1 gave.

`arguments.tsv` has the ranks, shapes and dtypes that the losses and attention took.
"""

import pytest

from support.semantics import DATA, failures, read_table

TABLES = {
    name: read_table(DATA / "semantics" / f"{name}.tsv") for name in ("recorded", "arguments")
}
QUICK = {
    "recorded": [("1.1.0", False), ("1.1.0", True), ("1.4.0", False), ("1.12.1", True)],
    "arguments": [("1.0.0", False), ("1.3.1", False), ("1.8.1+cu102", False), ("1.12.1", False)],
}
CASES = [
    pytest.param(
        name, release, known, marks=() if (release, known) in QUICK[name] else pytest.mark.slow
    )
    for name, ((_, *releases), *_) in TABLES.items()
    for release in releases
    # The arguments are made by calls, so there is no variable whose kind could be known.
    for known in ((False, True) if name == "recorded" else (False,))
]


@pytest.mark.parametrize(("table", "release", "known_kinds"), CASES)
def test_probes_give_their_old_values(table, release, known_kinds):
    (_, *releases), *rows = TABLES[table]
    so_far = slice(releases.index(release) + 1)
    latest = {probe: [*filter(None, results[so_far])][-1] for probe, *results in rows}
    recorded = {probe: result for probe, result in latest.items() if result != "n/a"}
    assert failures(recorded, release, known_kinds=known_kinds) == []
