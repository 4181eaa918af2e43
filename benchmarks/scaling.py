"""Costs that must not grow with the model, or only in step with it."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from harness import MIB, Row, in_new_process, interleaved, ratio, timed, timed_save

import modelarchive
from modelarchive.tensors import codec


def lazy_reads(folder: Path, rounds: int) -> Iterator[Row]:
    """The same 33 tensors twice, but in one archive 32 of them are 128 times larger."""

    def read_one(path: Path) -> None:
        with modelarchive.open(path) as archive:
            archive.tensors["wanted"]

    cases = {
        "`open`": ("zstd", lambda path: modelarchive.open(path).close()),
        "one tensor": ("zstd", read_one),
        "`mmap=True`": (None, partial(modelarchive.load, mmap=True)),
    }
    for size in (MIB // 8, 16 * MIB):
        weights = {str(n): torch.randn(size // 4) for n in range(32)} | {"wanted": torch.randn(999)}
        for compression in ("zstd", None):
            modelarchive.save(weights, folder / f"{size}-{compression}", compression=compression)
    for case, (compression, read) in cases.items():
        paths = [folder / f"{size}-{compression}" for size in (16 * MIB, MIB // 8)]
        jobs = {path.name: partial(timed, partial(read, path), False) for path in paths}
        large, small = interleaved(jobs, 5 * rounds).values()
        yield ratio("time in a 512 MiB archive, against a 4 MiB one", case, large, small, 1.25)


def memory(folder: Path, rounds: int) -> Iterator[Row]:
    path = folder / "large.marz"
    for verb in ("save", "load", "verify", "migrate"):
        extra = in_new_process("memory", verb, path)
        yield Row("memory beyond the model", verb, extra, 128, "2 GiB of weights", " MiB")
    for verb in ("save", "load"):
        extra = in_new_process("memory", verb, f"{path}.new", path)
        case = f"{verb} with a base"
        yield Row("memory beyond the model", case, extra, 128, "2 GiB of weights", " MiB")
    with mock.patch.object(codec, "encode", wraps=codec.encode) as encode:
        seconds = timed(lambda: modelarchive.migrate(path, f"{path}.new"))
    detail = f"{seconds:.1f} s for 2 GiB of weights"
    yield Row("chunks recompressed", "migrate", encode.call_count, 0, detail, "")


def many_objects(folder: Path, rounds: int) -> Iterator[Row]:
    makers = {
        "modules": (
            10_000,
            lambda n: torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(n))),
        ),
        "tensors": (100_000, lambda n: {f"layer{i}.weight": torch.randn(4, 4) for i in range(n)}),
    }
    ours, theirs = folder / "many.marz", folder / "many.pt"
    for noun, (count, make) in makers.items():
        seconds = {}
        for size in (count // 10, count):
            obj = make(size)
            saves = {
                "ours": partial(timed_save, modelarchive.save, obj, ours),
                "torch": partial(timed_save, torch.save, obj, theirs),
            }
            loads = {
                "ours": partial(timed, partial(modelarchive.load, ours)),
                "torch": partial(timed, partial(torch.load, theirs, weights_only=False)),
            }
            for verb, jobs in (("save", saves), ("load", loads)):
                seconds[verb, size] = interleaved(jobs, min(rounds, 3))
        for verb in ("save", "load"):
            case, full = f"{count:,} {noun}", seconds[verb, count]
            ten_small = [10 * each for each in seconds[verb, count // 10]["ours"]]
            yield ratio(f"{verb}, against `torch.{verb}`", case, full["ours"], full["torch"], 2)
            yield ratio(
                f"one large {verb}, against ten small ones", case, full["ours"], ten_small, 1.25
            )


def start_up(folder: Path, rounds: int) -> Iterator[Row]:
    path = folder / "model.marz"
    layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
    modelarchive.save(torch.nn.TransformerEncoder(layer, 12), path)
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    commands = {"inspect": ["-m", "modelarchive", "inspect", path], "numpy": ["-c", "import numpy"]}
    jobs = {
        n: partial(timed, partial(run, [sys.executable, *c]), False) for n, c in commands.items()
    }
    seconds = interleaved(jobs, 2 * rounds)
    yield ratio(
        "`inspect`, against `import numpy`", "12 layers", seconds["inspect"], seconds["numpy"], 3
    )
