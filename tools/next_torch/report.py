"""Sets aside the findings that have a stated reason, and words the rest."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .findings import Finding

#: For each release, a subject and the reason that it has no hook. `...` stands for any text.
REASONS = Path(__file__).with_name("reasons")
#: So many findings about one function are shown.
_SHOWN = 3


def reasons(release: str) -> list[str]:
    table = REASONS / f"{release}.tsv"
    rows = table.read_text("utf-8").splitlines()[1:] if table.exists() else []
    return [row.partition("\t")[0] for row in rows]


def unexplained(found: list[Finding], subjects: list[str]) -> list[Finding]:
    """A reason that explains nothing is a finding too, so that none outlives its cause."""
    patterns = {s: re.compile(".*".join(map(re.escape, s.split("...")))) for s in subjects}
    left = [f for f in found if not any(p.fullmatch(f.subject) for p in patterns.values())]
    for subject, pattern in patterns.items():
        if not any(pattern.fullmatch(each.subject) for each in found):
            left.append(Finding("reason", subject, "explains no finding"))
    return left


def lines(found: list[Finding]) -> Iterator[str]:
    groups = defaultdict(list)
    for each in found:
        called = re.findall(r"\.(?!bfloat16|half|bool|t\()(\w+)\(", each.subject)
        groups[each.kind, called[0] if called else each.subject].append(each)
    for group in groups.values():
        yield from (f"{each.kind}: {each.subject}: {each.detail}" for each in group[:_SHOWN])
        if len(group) > _SHOWN:
            yield f"    and {len(group) - _SHOWN} more like these"
