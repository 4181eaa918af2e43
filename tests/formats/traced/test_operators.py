"""Calls of aten's operators give what they gave in old releases."""

import json

import pytest
import torch

from modelarchive.testing import migrate_source
from support.traced import DATA, flat


@pytest.mark.parametrize("path", sorted(DATA.glob("operators-*.json")), ids=lambda path: path.stem)
def test_recorded_results(path):
    recorded = json.loads(path.read_text())
    calls = [call.replace("aten.", "torch.ops.aten.") for call in recorded["results"]]
    functions = (f"def call_{n}():\n    return {call}\n" for n, call in enumerate(calls))
    release = path.stem.removeprefix("operators-")
    source = recorded["prelude"] + "".join(functions)
    module = migrate_source(source, saved_with=f"torch=={release}").load()
    faults = []
    for n, (call, results) in enumerate(recorded["results"].items()):
        wanted = [torch.tensor(values, dtype=getattr(torch, dtype)) for dtype, values in results]
        try:
            found = flat(getattr(module, f"call_{n}")())
            torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5, equal_nan=True)
        except Exception as error:
            faults.append(f"{call}: {error!r}")
    assert not faults


@pytest.mark.parametrize(
    ("release", "call"),
    [
        ("1.13", "floor_divide(a, b)"),
        ("1.7", "div(a, b)"),
        ("1.11", "clamp(a, 0, None)"),
        ("1.7", "upsample_nearest2d(a, None, [2.0, 2.0])"),
        ("1.7", "upsample_bilinear2d(a, [8, 8], False)"),
        ("1.7", "upsample_bilinear2d(a, b, True)"),
        ("1.7", "nll_loss(a, b, None, 2)"),
        ("1.7", "linspace(0, 1, 5)"),
    ],
)
def test_calls_that_mean_the_same_today_stay(release, call):
    source = f"import torch\ndef f(a, b):\n    return torch.ops.aten.{call}\n"
    assert migrate_source(source, saved_with=f"torch=={release}").source == source
