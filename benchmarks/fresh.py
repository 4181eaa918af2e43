"""Measures that need a process of their own: `fresh.py MEASURE ARGUMENT...` prints JSON."""

from __future__ import annotations

import io
import json
import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from contenders import FORMATS
from harness import MIB, Times, interleaved, timed, touched

import modelarchive

#: The model whose memory is measured: one tensor of 1 GiB, and 1 GiB of small ones.
SIZES = [1024 * MIB] + [4 * MIB] * 256


def import_everything() -> None:
    """A round trip of a few bytes, so that lazy imports are not measured, on either side."""
    for save, load in ((modelarchive.save, modelarchive.load), (torch.save, torch.load)):
        file = io.BytesIO()
        save({"w": torch.ones(4)}, file)
        file.seek(0)
        load(file)


def peak_mib() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        # On Linux, ru_maxrss starts from the parent's.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1024
    except FileNotFoundError:
        return peak / MIB


def three_loads(path: Path, format: str) -> Times:
    """The first, a repeated one, and one of a file that is not in the page cache."""

    def load() -> float:
        return timed(lambda: touched(FORMATS[format][1](path).values()))

    seconds = [load(), load()]
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return [*seconds, load()]


def loads(rounds: str, formats: str) -> dict[str, list[Times]]:
    """Each round has a fork of this process, which has only done the imports."""

    def in_a_fork(path: Path, format: str) -> Times:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
            return fork.submit(three_loads, path, format).result()

    paths = {Path(path): format for path, format in json.loads(formats).items()}
    return interleaved({p.name: partial(in_a_fork, p, f) for p, f in paths.items()}, int(rounds))


def memory(verb: str, path: str, base: str | None = None) -> float:
    """How far the verb raises the peak of resident memory, less the model that it loads."""
    torch.manual_seed(0)
    model = [torch.randn(size // 4) for size in SIZES] if verb == "save" else []
    for tensor in model if base else ():
        tensor *= 1.001
    before = peak_mib()
    if verb == "save":
        modelarchive.save(model, path, base=base)
    elif verb == "migrate":
        modelarchive.migrate(path, path + ".new")
    else:
        getattr(modelarchive, verb)(path)
    return peak_mib() - before - (sum(SIZES) / MIB if verb == "load" else 0)


def migration(path: str, source: str, archive: str) -> float:
    """CPU seconds, of all threads."""
    start = time.process_time()
    report = modelarchive.migrate(path, archive, source=source)
    seconds = time.process_time() - start
    if not report.ok:
        sys.exit(str(report))
    return seconds


if __name__ == "__main__":
    import_everything()
    measures = {"loads": loads, "memory": memory, "migration": migration}
    print(json.dumps(measures[sys.argv[1]](*sys.argv[2:])))
