"""Each row of the census has a hook or a stated reason, and never both."""

import re
import runpy
import warnings
from functools import cache, partial

import pytest
import torch

from modelarchive.hooks.registry import registered
from modelarchive.releases import release_numbers
from support.names import DATA, STACKS, run_migrated
from support.semantics import NOT_TORCH, is_same, read_table

CENSUS = DATA / "census"
ROOT = DATA.parents[1]
DESCRIBE = runpy.run_path(str(DATA / "semantics" / "probe.py"))["describe"]
INPUTS = """\
from math import nan
import numpy as np
import torch
import torch.nn.functional as F
from torch import tensor as T
af, au = np.array([1.5, 2.5], np.float32), np.array([3, 200], np.uint8)
x = torch.arange(16.0).view(1, 1, 4, 4)
"""


def rows(table):
    header, *body = read_table(CENSUS / f"{table}.tsv")
    return [dict(zip(header, row, strict=True)) for row in body]


def reasons(table):
    path = CENSUS / "reasons" / f"{table}.tsv"
    return dict(read_table(path)[1:]) if path.exists() else {}


def built_in_hooks():
    return [hook for hook in registered() if hook.pack == "builtin"]


def reaches(hook, release):
    return hook.boundary is None or release_numbers(release) < hook.boundary.numbers


def names_without_a_hook(hooks):
    def is_hooked(name, release):
        # A module is covered by the hooks for what it held.
        return any(
            f"{hook.name}.".startswith(f"{name}.") and reaches(hook, release) for hook in hooks
        )

    return {
        row["name"]
        for row in rows("names")
        if not is_hooked(row["name"], row["last-working"].rpartition(" ")[2])
    }


def ops_without_a_hook(hooks):
    targets = {hook.target for hook in hooks if hook.kind == "op"}
    general = [row["op"] for row in rows("ops") if row["family"] == "general"]
    return {op for op in general if targets.isdisjoint([op, op.partition(".")[0]])}


@cache
def classes_in(constructor):
    """The names of the classes that a layer and its parts are instances of."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wrappers = dict.fromkeys(["holding", "prune"], lambda layer, *rest: layer)
        wrappers["enc"] = partial(torch.nn.TransformerEncoderLayer, 4, 2)
        wrappers["dec"] = partial(torch.nn.TransformerDecoderLayer, 4, 2)
        layer = eval(
            constructor,
            {"nn": torch.nn, "torch": torch, "P": torch.rand, "R": torch.randn, **wrappers},
        )
    ancestors = {cls for part in layer.modules() for cls in type(part).__mro__}
    return {cls.__name__ for cls in ancestors} - {"Module"}


def layers_without_a_hook(hooks):
    on_layers = [hook for hook in hooks if hook.name.startswith("torch.nn.")]
    broken = [
        row
        for row in rows("layers")
        if not {row[check] for check in ("status", "repr", "state_dict", "backward")}
        <= {"ok", "n/a"}
    ]
    return {
        row["case"]
        for row in broken
        if not any(
            hook.name.rpartition(".")[2] in classes_in(row["constructor"])
            and reaches(hook, row["torch"])
            for hook in on_layers
        )
    }


TABLES = {
    "names": (names_without_a_hook, "torch.gesv", "torch.gesv"),
    "ops": (ops_without_a_hook, "symeig", "aten::symeig"),
    "layers": (layers_without_a_hook, "GELU", "GELU"),
}


@pytest.mark.parametrize("table", TABLES)
def test_rows_have_a_hook_or_a_reason(table):
    without_a_hook = TABLES[table][0]
    assert without_a_hook(built_in_hooks()) == set(reasons(table))


@pytest.mark.parametrize("table", TABLES)
def test_a_lost_hook_is_noticed(table):
    without_a_hook, lost, row = TABLES[table]
    assert row in without_a_hook([hook for hook in built_in_hooks() if lost not in hook.name])


def test_every_likely_name_has_a_hook():
    likely = {row["name"] for row in rows("names") if row["model-labelled"] == "yes"}
    assert len(likely) == 69
    assert likely.isdisjoint(reasons("names"))


def test_rows_of_numpy_and_python_give_their_old_values_or_have_a_reason():
    """tests/pack/semantics runs the other rows."""
    probes = [row for row in rows("semantics") if NOT_TORCH.search(row["probe"])]
    wrong = {}
    for release in STACKS:
        (column,) = (name for name in probes[0] if re.match(f"torch{release}/", name))
        expected = {
            row["probe"]: row["today"] if row[column] == "=" else row[column]
            for row in probes
            if row[column] != "n/a"
        }
        for probe, result in run_migrated(INPUTS, expected, release, DESCRIBE).items():
            if not is_same(result, expected[probe]):
                wrong[probe] = f"was {expected[probe]} on {release}, is {result}"
    assert {probe: wrong[probe] for probe in wrong.keys() - reasons("semantics")} == {}
    assert set(reasons("semantics")) <= set(wrong)


def test_the_coverage_page_is_current():
    page = runpy.run_path(str(ROOT / "tools" / "coverage_page.py"))["page"]()
    written = (ROOT / "docs" / "coverage.md").read_text("utf-8")
    assert written == page, "Run python tools/coverage_page.py"
