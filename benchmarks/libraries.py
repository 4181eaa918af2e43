"""Migrating a small model with a whole library as its source, of which it reaches little."""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Row, in_new_process

#: Whole models with random weights, each pickled by the release in its name.
MODELS = Path(__file__).with_name("models")
#: The model, its library, the release, and the goal in seconds.
CASES = [
    ("ViT", "timm", "0.4.12", 3),
    ("Swin", "timm", "0.6.13", 3),
    ("BERT", "transformers", "4.30.2", 20),
]


def install(requirement: str, folder: Path) -> None:
    """Only a wheel is taken, so that none of the release's code runs."""
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, requirement], check=True)


def rows(folder: Path, rounds: int) -> Iterator[Row]:
    for model, library, release, goal in CASES:
        source = folder / f"{library}-{release}"
        install(f"{library}=={release}", source)
        file = MODELS / f"{source.name}-{model.lower()}.pt"
        seconds = [
            in_new_process("migration", file, source, folder / f"{file.stem}-{round}.marz")
            for round in range(min(rounds, 3))
        ]
        lines = sum(path.read_bytes().count(b"\n") for path in source.rglob("*.py"))
        case, detail = f"{model}, {library} {release}", f"{lines:,} lines as `source=`"
        yield Row("CPU time to migrate", case, statistics.median(seconds), goal, detail, " s")
