"""Write docs/coverage.md from the hook registry and the census's stated reasons."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from modelarchive.hooks.registry import Hook, registered
from modelarchive_migrations import COVERS

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"

#: By the folder of the pack that a hook is in.
SECTIONS = {
    "torch.removed": "Removed torch functions and idioms",
    "torch.moved": "Moved torch modules",
    "torch.semantics": "Changed torch results",
    "torch.layers": "Layers",
    "torch.optim": "Optimizers and schedulers",
    "torch.ops": "Operators in traced graphs",
    "numpy": "NumPy",
    "python": "Python",
    "torchvision": "torchvision",
    "timm": "timm",
    "setuptools": "pkg_resources",
    "megengine": "MegEngine",
}
REASONS = {
    "Names": [DATA / "census" / "reasons" / "names.tsv"],
    "Operators": [DATA / "census" / "reasons" / "ops.tsv"],
    "Layer cases": [DATA / "census" / "reasons" / "layers.tsv"],
    "Results": [
        DATA / "semantics" / "unreproduced.tsv",
        DATA / "census" / "reasons" / "semantics.tsv",
    ],
    **{
        f"Changed in torch {path.stem}": [path]
        for path in sorted((ROOT / "tools" / "next_torch" / "reasons").glob("*.tsv"))
    },
}
INTRODUCTION = """\
# Coverage

What the built-in pack migrates, for releases up to {covers}. A hook applies to a file
that was written for a release before its boundary. [hooks.md](hooks.md) shows how to add your own.
[python.md](python.md) goes through the changes in Python 3, with those that have no hook.

`python tools/coverage_page.py` writes this page from the hook registry.
"""
NOT_COVERED = """\
## Not covered

The census in `tests/data/census/` lists what differs between six old stacks and today's. A test
fails if one of its rows has neither a hook nor one of the reasons below. A name that is gone is
reported with its file and line.

These are neither reproduced nor reported: integer overflow, shifts by a negative or oversized
count, bounds outside an unsigned dtype, and the dtype of `&`, `|`, `^` and `**` between different
dtypes before torch 1.8.

In the results below, `real(2, 3)`, `prob`, `bits`, `labels` and their like make a tensor of that
shape, and `filled` gives a layer fixed weights.
"""


def table(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for cells in [header, ["---"] * len(header), *rows]:
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    yield ""


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def effect(hook: Hook) -> str:
    if hook.keywords:
        return " ".join(f"`{old}=` is now `{new}=`." for old, new in hook.keywords.items())
    if hook.destination.startswith("modelarchive_migrations."):
        return "Supplied by the pack."
    return f"Now `{hook.destination}`." if hook.function is None else hook.summary


def hook_rows(hooks: Iterable[Hook]) -> Iterator[list[str]]:
    targets = defaultdict(list)
    for hook in sorted(hooks, key=lambda hook: (hook.module, hook.order[:3], hook.target)):
        boundary = f"`{hook.boundary}`" if hook.boundary else "any"
        targets[hook.module, boundary, effect(hook)].append(hook.target)
    for (_, boundary, summary), names in targets.items():
        yield [listed(filter(None, names)) or "source", boundary, summary]


def reason_rows(paths: Iterable[Path]) -> list[list[str]]:
    rows = defaultdict(list)
    for path in filter(Path.exists, paths):
        lines = path.read_text("utf-8").splitlines()[1:]
        for row, reason, *_ in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            rows[reason].append(row)
    return [[listed(names), reason] for reason, names in rows.items()]


def page() -> str:
    sections = defaultdict(list)
    for hook in registered():
        if hook.pack == "builtin":
            path = hook.module.partition(".")[2]
            titles = (title for folder, title in SECTIONS.items() if path.startswith(f"{folder}."))
            sections[next(titles, "Other")].append(hook)
    lines = [INTRODUCTION.format(covers=", ".join(pin.replace("==", " ") for pin in COVERS))]
    for title in filter(sections.get, [*SECTIONS.values(), "Other"]):
        lines += [f"## {title}\n"]
        lines += table(["Target", "Boundary", "What is kept"], hook_rows(sections[title]))
    lines.append(NOT_COVERED)
    for title, paths in REASONS.items():
        if rows := reason_rows(paths):
            lines += table([title, "Why not"], rows)
    return "\n".join(lines)


if __name__ == "__main__":
    (ROOT / "docs" / "coverage.md").write_text(page(), "utf-8", newline="\n")
