"""Timing that treats every contender alike, and the table of results."""

from __future__ import annotations

import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch

MIB = 1 << 20


class Row(NamedTuple):
    measure: str
    case: str
    value: float
    #: The most that `value` may be.
    goal: float
    #: The figures behind it.
    detail: str
    unit: str = "x"

    def __str__(self) -> str:
        digits = {"x": 3 if self.goal == 1.005 else 2, " s": 1, "%": 3 if self.goal < 1 else 1}.get(
            self.unit, 0
        )
        cells = [
            self.measure,
            self.case,
            f"{self.value:.{digits}f}{self.unit}",
            f"{self.goal:g}{self.unit}",
            "met" if self.value <= self.goal else "**missed**",
            self.detail,
        ]
        return f"| {' | '.join(cells)} |"


HEADER = "| Measure | Case | Result | Goal | | Measured |\n|---|---|--:|--:|---|---|"


def ratio(measure: str, case: str, ours: float, theirs: float, goal: float) -> Row:
    scale, unit = (1000, "ms") if theirs < 1 else (1, "s")
    return Row(
        measure, case, ours / theirs, goal, f"{ours * scale:.4g} / {theirs * scale:.4g} {unit}"
    )


def timed(job: Callable[[], object]) -> float:
    """Seconds for `job`. Freeing what it returns is not counted."""
    gc.collect()
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    del result
    return seconds


def interleaved(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of what each job returns, when they take turns and the order rotates."""
    names = list(jobs)
    results: dict[str, list[float]] = {name: [] for name in names}
    for round in range(rounds):
        first = round % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(jobs[name]())
    return {name: statistics.median(values) for name, values in results.items()}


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


def in_new_process(*arguments: object) -> float:
    """The number that `fresh.py` prints."""
    command = [sys.executable, Path(__file__).with_name("fresh.py"), *arguments]
    return float(subprocess.check_output(list(map(str, command))))
