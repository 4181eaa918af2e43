"""How long `async_save` keeps its caller waiting, on real weights."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import torch
from contenders import Weights
from harness import Row, interleaved, ratio, timed
from weights import MODELS, weights_of

import modelarchive
from modelarchive.tensors import snapshot


def stall(save: Callable[[Weights, Path], Any], weights: Weights, path: Path) -> float:
    """Seconds until the call returns, with no sync."""
    path.unlink(missing_ok=True)
    os.sync()
    returned = []
    seconds = timed(lambda: returned.append(save(weights, path)))
    if isinstance(future := returned[0], Future):
        future.result()
    return seconds


def first_stall(weights: Weights, path: Path) -> float:
    snapshot._spare.clear()
    return stall(modelarchive.async_save, weights, path)


def rows(folder: Path, rounds: int) -> Iterator[Row]:
    for model, repository in MODELS.items():
        weights = weights_of(repository)
        jobs = {
            "first": partial(first_stall, weights, folder / "ours"),
            "later": partial(stall, modelarchive.async_save, weights, folder / "ours"),
            "torch": partial(stall, torch.save, weights, folder / "torch"),
        }
        seconds = interleaved(jobs, rounds)
        for which in ("first", "later"):
            title = f"wait for a {which} `async_save`, against `torch.save`"
            yield ratio(title, model, seconds[which], seconds["torch"], 0.5)
