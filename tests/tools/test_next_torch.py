"""A survey of this torch is altered into that of an earlier one, and each alteration is found."""

import copy
import sys

import pytest
import torch

from next_torch import __main__ as command
from next_torch import findings, layers, probes, report, surface, survey, tables
from next_torch.findings import Finding
from next_torch.surface import Parameter

LINEAR, DROPOUT = "torch.nn.Linear", "torch.nn.functional.dropout"


@pytest.fixture(scope="module")
def today():
    return survey.Survey(
        torch.__version__,
        surface.signatures(),
        {"aten::softmax.int": surface.operators()["aten::softmax.int"]},
        {"Linear": survey.save_layer(layers.Case("nn.Linear(4, 3)", [torch.ones(2, 4)]))},
        dict(map(probes.repeatable, ["f // 2", "F.dropout(f)"])),
    )


@pytest.fixture
def old(today):
    return copy.deepcopy(today)


def said(old, **options):
    return {each.subject: each.detail for each in findings.differences(old, **options)}


def test_a_release_does_not_differ_from_itself(today):
    assert "seeded(lambda: F.dropout(f))" in today.results
    assert said(today) == {}
    assert [*tables.of_dtypes(), *tables.of_additions(today), *tables.of_dating(today)] == []


def test_names_signatures_and_operators(old):
    input, p, training, inplace = old.signatures[DROPOUT]
    old.signatures["torch.bend"] = None
    old.signatures[DROPOUT] = [input, p._replace(default="0.1"), inplace, training]
    old.signatures[f"{LINEAR}.forward"][1] = Parameter("x", True)
    old.operators["aten::bend"] = []
    assert said(old) == {
        "torch.bend": "gone",
        DROPOUT: "the default of p was 0.1, and is 0.5; inplace has moved; training has moved",
        f"{LINEAR}.forward": "x is gone; input is new and required",
        "aten::bend": "gone",
    }


def test_layers(old):
    saved = old.layers["Linear"]
    saved.outputs[0] += 1
    saved.attributes["in_features"] = "5"
    detail = said(old)["Linear"]
    assert "other outputs" in detail
    assert "in_features of a new one was 5, and is 4" in detail


def test_what_hooks_cover_is_left_out(old):
    old.release, old.layers = "1.12.1", {}
    old.signatures["torch.symeig"] = [Parameter("matrix", True)]
    old.results = {"f // 2": "float32[4] -1,0,0,1", "f * 2": "float32[4] 0,0,0,0"}
    assert said(old).keys() == {"f * 2"}
    assert said(old, hooks=False).keys() == {"torch.symeig", "f // 2", "f * 2"}


def test_the_tables_gaps(old, monkeypatch):
    monkeypatch.delitem(tables.DTYPES, "bfloat16")
    monkeypatch.setattr(tables, "COVERS", [])
    del old.signatures["torch.add"]
    found = {each.subject: each.detail for each in tables.gaps(old)}
    assert found.keys() >= {"bfloat16", "additions.txt", "COVERS", "torch.nn.Conv2d"}
    assert found["additions.txt"].endswith(": add")
    assert LINEAR not in found


def test_a_reason_sets_a_finding_aside_and_must_have_one():
    found = [Finding("result", "f * 2", ""), Finding("result", "f.cos()", "")]
    left = report.unexplained(found, ["f * ...", "torch.bend"])
    assert [each.subject for each in left] == ["f.cos()", "torch.bend"]


def test_the_command_fails_until_nothing_is_left(old, tmp_path, monkeypatch, capsys):
    old.release, old.signatures["torch.bend"] = "2.12.0", None
    torch.save(old, tmp_path / "survey.pt")
    monkeypatch.setattr(sys, "argv", ["next_torch", "unused", str(tmp_path / "survey.pt")])
    monkeypatch.setattr(tables, "gaps", lambda old: [])
    monkeypatch.setattr(report, "REASONS", tmp_path)
    assert command.main() == 1
    assert capsys.readouterr().out.startswith("name: torch.bend: gone\n")
    table = tmp_path / f"{tables.minor(torch.__version__)}.tsv"
    table.write_text("subject\treason\ntorch.bend\tNo model used it.\n")
    assert command.main() == 0
