"""Measures that need a process of their own: `fresh.py MEASURE ARGUMENT...` prints one number."""

from __future__ import annotations

import io
import resource
import sys
import time

import torch
from harness import MIB, timed, touched

import modelarchive

LOADERS = {"modelarchive": modelarchive.load, "torch": torch.load}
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


def first_load(loader: str, path: str) -> float:
    return timed(lambda: touched(LOADERS[loader](path).values()))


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
    measures = {"first_load": first_load, "memory": memory, "migration": migration}
    print(measures[sys.argv[1]](*sys.argv[2:]))
