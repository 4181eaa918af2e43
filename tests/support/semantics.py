"""Migrates one-line probes as source, and compares them with what old releases gave."""

import csv
import math
import re
import runpy
import warnings
from dataclasses import dataclass
from pathlib import Path

from modelarchive.testing import migrate_source

DATA = Path(__file__).parents[1] / "data"
#: Python 2's own `/` and `round`, and NumPy's changes, are tested with the hooks for those.
NOT_TORCH = re.compile(r"^(np\.|(float|int|bool|round|repr|type)\(|7 / 2|x\.size)|\ba[fu]\b")
_PROBE = runpy.run_path(str(DATA / "semantics" / "probe.py"))
_HEADER = """\
import operator
from math import inf, nan

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch import tensor as T
"""
_VARIABLES = ["i", "j", "f", "u", "b", "n", "t", "m", "x", "g", "grad", "seeded", "filled"]
_VARIABLES += _PROBE["MAKERS"]
#: Each gives a variable a kind that the pack can prove, and leaves its value as it is.
_CASTS = dict.fromkeys("ij", "long()") | dict.fromkeys("ub", "byte()")
_CASTS |= dict.fromkeys("fntmxg", "float().unsqueeze(0)[0, :]")
_NUMBER = re.compile(r"(?<![a-z\d])-?(?:\d[\d.]*(?:e[+-]\d+)?|inf|nan)")


@dataclass
class Outcome:
    result: str
    is_warned: bool

    @property
    def signal(self):
        return (
            "error" if self.result.startswith("raises") else "warning" if self.is_warned else "none"
        )


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def unreproduced():
    """What the user gets, for each probe that some old release answered in a way we do not."""
    rows = read_table(DATA / "semantics" / "unreproduced.tsv")[1:]
    return {probe: signal for probe, _reason, signal in rows}


def run_migrated(probes, release, *, known_kinds=False):
    """Each probe's outcome, as a function in one module that was written for `release`."""
    lines, spans = _HEADER.splitlines(), []
    for number, probe in enumerate(probes):
        *statements, expression = probe.split("; ")
        used = [name for name in _VARIABLES if re.search(rf"(?<![\w.]){name}\b", probe)]
        casts = [f"{name} = {name}.{_CASTS[name]}" for name in used if name in _CASTS]
        body = [*casts * known_kinds, *statements, f"return {expression}"]
        lines += [f"def probe_{number}({', '.join(used)}):", *(f"    {line}" for line in body)]
        spans.append((range(len(lines) - len(body), len(lines) + 1), used))
    migrated = migrate_source("\n".join(lines) + "\n", saved_with=f"torch=={release}")
    warned = {int(n) for text in migrated.report.warnings for n in re.findall(r"\.py:(\d+)", text)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = migrated.load()
        return [
            Outcome(_result(getattr(module, f"probe_{number}"), used), not warned.isdisjoint(span))
            for number, (span, used) in enumerate(spans)
        ]


def _result(function, variables):
    inputs = _PROBE["inputs"]()
    try:
        return _PROBE["describe"](function(*(inputs[name] for name in variables)))
    except Exception as error:
        return f"raises {error!r}"


def is_same(result, recorded):
    """Equal, but for the last of the five digits that are written down."""
    if _NUMBER.sub("#", result) != _NUMBER.sub("#", recorded):
        return False
    pairs = zip(_NUMBER.findall(result), _NUMBER.findall(recorded), strict=True)
    return all(
        a == b or math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-5) for a, b in pairs
    )


def failures(recorded, release, **options):
    """The probes that give neither their recorded result nor the signal stated with a reason."""
    signals = unreproduced()
    outcomes = run_migrated(list(recorded), release, **options)
    return [
        f"{probe}: was {then}, is {outcome.result}"
        for (probe, then), outcome in zip(recorded.items(), outcomes, strict=True)
        if not is_same(outcome.result, then) and signals.get(probe) != outcome.signal
    ]
