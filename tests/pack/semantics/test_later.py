"""What changed after the release that the tests run on. The hooks are told that it is installed.

`later.tsv` has what torch 2.13 gave, and what 2.14 gives where that differs.
"""

import io

import pytest
import torch
from torch import nn

import modelarchive
from modelarchive.hooks.run.libraries import Libraries
from modelarchive.releases import Release
from modelarchive.testing import migrate_source
from next_torch import report
from next_torch.findings import Finding
from support.semantics import DATA, is_same, read_table, run_migrated

_, *ROWS = read_table(DATA / "semantics" / "later.tsv")
HEAD = "import math\nimport numpy as np\nimport torch\nimport torch.nn.functional as F\n"
HEAD += "from torch import nn, tensor as T\n"


@pytest.fixture(autouse=True)
def _on_the_later_release(monkeypatch):
    installed = Libraries.version

    def version(self, library):
        return "2.14.0" if library == "torch" else installed(self, library)

    monkeypatch.setattr(Libraries, "version", version)


def migrated(body, release="2.13.0", decorator=""):
    text = f"{HEAD}{decorator}\ndef probe(f, i, m, n, x):\n    {body}\n"
    return migrate_source(text, saved_with=f"torch=={release}")


def without_a_reason():
    found = [Finding("result", row[0], "") for row in ROWS]
    left = {each.subject for each in report.unexplained(found, report.reasons("2.14"))}
    return [row for row in ROWS if row[0] in left]


def test_probes_give_their_old_values_or_warn():
    rows = without_a_reason()
    outcomes = run_migrated([row[0] for row in rows], "2.13.0")
    for (probe, then, *now), outcome in zip(rows, outcomes, strict=True):
        assert (now and outcome.is_warned) or is_same(outcome.result, then), probe
        assert now or not outcome.is_warned, probe


@pytest.mark.parametrize("probe", [row[0] for row in without_a_reason() if len(row) > 2])
def test_a_hook_meets_each_change(probe):
    met = migrated(probe).report
    assert met.changes or met.warnings


@pytest.mark.parametrize(
    ("body", "is_edited"),
    [
        ("torch.arange(n / 2, dtype=torch.long)", True),
        ("k = x.size(1) / 2; torch.arange(k + 1, dtype=torch.int64)", True),
        ("torch.arange(n * 0.5, dtype=x.dtype)", True),
        ("torch.arange(n, dtype=torch.long)", False),
        ("torch.arange(n // 2, int(n / 2), dtype=torch.long)", False),
        ("torch.arange(n / 2), torch.arange(n / 2, dtype=torch.float)", False),
        ("2j * math.pi, x * 2, x.clamp(0)", False),
    ],
)
def test_only_fractions_and_complex_operands_are_edited(body, is_edited):
    assert bool(migrated(body).report.changes) == is_edited
    assert not migrated(body, "2.14.0").report.changes


def test_scripted_code_gets_no_adapter():
    body = "return torch.arange(2.5, dtype=torch.long), 1j * x"
    met = migrated(body, decorator="@torch.jit.script").report
    assert not met.changes
    assert ["arange" in warning for warning in met.warnings] == [True]


def test_a_file_with_no_release_is_not_warned_of_what_is_unlikely():
    body = "return torch.arange(n / 2, dtype=x.dtype), 1j * x, torch.qr(m)"
    contents = migrated(body, "2.14.0")._contents
    for record in (contents.history, contents.modules()[0].history):
        record.written_for = {"torch": Release("2.7", "inferred", "2.5")}
    met = modelarchive.testing._apply(contents)
    assert met.warnings == []
    assert "_qr(m)" in contents.modules()[0].text


def test_a_saved_loss_gets_todays_policy():
    options = nn.LinearCrossEntropyOptions()
    object.__setattr__(options, "acc_policy", "balanced")
    torch.save(nn.LinearCrossEntropyLoss(4, 3, options=options), file := io.BytesIO())
    loss = modelarchive.load(io.BytesIO(file.getvalue()), saved_with="torch==2.13.0", trust=True)
    assert loss.options == nn.LinearCrossEntropyOptions(acc_policy="compact")
