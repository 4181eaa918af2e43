"""Timing that treats every contender alike, and the table of results."""

from __future__ import annotations

import gc
import json
import math
import mmap
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

MIB = 1 << 20
_CLAIMED = 1024 * MIB
#: The seconds of each round.
Times = list[float]
_T = TypeVar("_T")


class Row(NamedTuple):
    measure: str
    case: str
    value: float
    #: The most that `value` may be.
    goal: float
    #: The figures behind it.
    detail: str
    unit: str = "x"
    #: Where `value` lies with 95% confidence.
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        digits = {"x": 3 if self.goal == 1.005 else 2, " s": 1, "%": 3 if self.goal < 1 else 1}.get(
            self.unit, 0
        )
        low, high = self.interval or (self.value, self.value)
        cells = [
            self.measure,
            self.case,
            f"{self.value:.{digits}f}{self.unit}" + f" ({low:.2f} to {high:.2f})" * (low < high),
            f"{self.goal:g}{self.unit}",
            "met" if self.value <= self.goal else "**missed**",
            self.detail,
        ]
        return f"| {' | '.join(cells)} |"


HEADER = "| Measure | Case | Result | Goal | | Measured |\n|---|---|--:|--:|---|---|"


def ratio(measure: str, case: str, ours: Times, theirs: Times, goal: float) -> Row:
    """The median of the rounds' own ratios, which a machine that changes speed does not shift."""
    ratios = sorted(one / other for one, other in zip(ours, theirs, strict=True))
    # How many rounds fall below the true median is binomial. Under six rounds it is less sure.
    outside = max(int((len(ratios) - 1.96 * math.sqrt(len(ratios)) - 1) / 2), 0)
    one, other = statistics.median(ours), statistics.median(theirs)
    scale, unit = (1000, "ms") if other < 1 else (1, "s")
    detail = f"{one * scale:.4g} / {other * scale:.4g} {unit}"
    interval = ratios[outside], ratios[-1 - outside]
    return Row(measure, case, statistics.median(ratios), goal, detail, interval=interval)


def _claim_free_memory() -> None:
    """A virtual machine may give free memory to its host, and its next user pays for that."""
    with mmap.mmap(-1, _CLAIMED, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(_CLAIMED // mmap.PAGESIZE)


def timed(job: Callable[[], object], is_large: bool = True) -> float:
    """Seconds for `job`. Freeing what it returns is not counted."""
    gc.collect()
    if is_large:
        _claim_free_memory()
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    del result
    return seconds


def interleaved(jobs: dict[str, Callable[[], _T]], rounds: int) -> dict[str, list[_T]]:
    """What each job returns in each round, when they take turns and the order rotates."""
    names = list(jobs)
    results: dict[str, list[_T]] = {name: [] for name in names}
    for round in range(rounds):
        first = round % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(jobs[name]())
    return results


def timed_save(save: Callable[[Any, Path], object], obj: Any, path: Path) -> float:
    """Seconds to write a new file and sync it, starting from a disk with nothing pending."""

    def job() -> None:
        save(obj, path)
        with open(path, "rb+") as file:
            os.fsync(file)

    path.unlink(missing_ok=True)
    os.sync()
    return timed(job)


def touched(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Read a byte of each page, so that a lazy load pays for its data."""
    tensors = list(tensors)
    for tensor in tensors:
        tensor.view(-1).view(torch.uint8).numpy()[::4096].sum()
    return tensors


def in_new_process(*arguments: object) -> Any:
    """What `fresh.py` prints."""
    command = [sys.executable, Path(__file__).with_name("fresh.py"), *arguments]
    return json.loads(subprocess.check_output(list(map(str, command))))


def loads_in_new_processes(formats: dict[Path, str], rounds: int) -> list[dict[str, Times]]:
    """The first, the repeated and the cold loads, each by the file's name.

    In this process their times would depend on what memory the earlier measures left free.
    """
    found = in_new_process("loads", rounds, json.dumps({str(p): n for p, n in formats.items()}))
    return [{name: [r[kind] for r in each] for name, each in found.items()} for kind in range(3)]
