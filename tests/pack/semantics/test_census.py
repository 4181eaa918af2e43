"""Every torch row of the census gives each old stack's value, or a warning for a stated reason."""

import re

import pytest

from support.semantics import DATA, NOT_TORCH, failures, read_table, unreproduced

HEADER, *ROWS = read_table(DATA / "census" / "semantics.tsv")
TODAY = HEADER.index("today")
STACKS = {re.match(r"torch([\d.]+)", name)[1]: n for n, name in enumerate(HEADER[1:TODAY], 1)}


@pytest.mark.parametrize("release", STACKS)
def test_census_rows_give_their_old_values(release):
    recorded = {
        row[0]: row[TODAY] if row[STACKS[release]] == "=" else row[STACKS[release]]
        for row in ROWS
        if not NOT_TORCH.search(row[0]) and row[STACKS[release]] != "n/a"
    }
    assert recorded
    assert failures(recorded, release) == []


def test_every_reason_is_for_a_probe():
    tables = [read_table(DATA / "semantics" / name) for name in ("recorded.tsv", "arguments.tsv")]
    probes = {row[0] for table in [ROWS, *tables] for row in table}
    assert set(unreproduced()) <= probes
