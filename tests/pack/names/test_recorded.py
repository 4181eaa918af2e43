"""Migrated probes give the values that old stacks recorded for them."""

import pytest

from support.names import DATA, STACKS, is_same, recorded, run_migrated

TOPICS = sorted(path.stem for path in (DATA / "names" / "probes").glob("*.py"))
#: The start of each probe that a stack answered in a way of its own.
UNREPRODUCED = {
    # The method alone, in this release alone, returned a status that its callers did not expect.
    "1.1.0": "Z.btrifact(pivot=True)",
}


@pytest.mark.parametrize("torch", STACKS)
@pytest.mark.parametrize("topic", TOPICS)
def test_probes_give_their_old_values(topic, torch):
    preamble, expected = recorded(topic, torch)
    assert expected
    results = run_migrated(preamble, expected, torch)
    wrong = [
        f"{probe}\n  was {value}\n  is  {results[probe]}"
        for probe, value in expected.items()
        if is_same(results[probe], value) == probe.startswith(UNREPRODUCED.get(torch, ()))
    ]
    assert not wrong, "\n".join(wrong)
