"""Prints each measure beside its goal, as Markdown. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import carrying
import fetching
import libraries
import scaling
import waits
import weights
from harness import HEADER, Row

import bases
from modelarchive.util.threads import thread_count

ON_DOWNLOADS = {
    "waits": waits,
    "bases": bases,
    "libraries": libraries,
    "carrying": carrying,
    "fetching": fetching,
}
GROUPS = ["weights", "lazy_reads", "memory", "many_objects", "start_up", *ON_DOWNLOADS]


def real_weights(folder: Path, rounds: int, picture: Path | None) -> Iterator[Row]:
    figures = {name: weights.measure(repo, folder, rounds) for name, repo in weights.MODELS.items()}
    yield from weights.rows(figures)
    if picture:
        import plot

        plot.draw(figures, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--folder", help="on the disk to measure; it needs 4 GiB free")
    parser.add_argument("--plot", type=Path, help="where to draw the real weights' figures")
    options = parser.parse_args()

    stack = ", ".join(f"{n} {version(n)}" for n in ("torch", "numpy", "safetensors", "zipnn"))
    print(f"{thread_count()} cores, Python {platform.python_version()}, {stack}\n\n{HEADER}")
    for group in options.only:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            if group == "weights":
                rows = real_weights(Path(folder), options.rounds, options.plot)
            elif group in ON_DOWNLOADS:
                rows = ON_DOWNLOADS[group].rows(Path(folder), options.rounds)
            else:
                rows = getattr(scaling, group)(Path(folder), options.rounds)
            for row in rows:
                print(row, flush=True)


if __name__ == "__main__":
    main()
