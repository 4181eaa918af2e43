"""What it costs to find, fetch and carry the release of a library that fits an old file."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Row

CASES = sorted((Path(__file__).parents[1] / "tests" / "data" / "libraries").iterdir())


def rows(folder: Path, rounds: int) -> Iterator[Row]:
    seconds, downloads = [], []
    for case in CASES:
        cache, source = folder / case.name, json.loads((case / "case.json").read_text())["source"]
        command = [sys.executable, "-m", "modelarchive", "migrate", str(case / "model.pt")]
        command += [str(folder / f"{case.name}.marz"), "--fetch"]
        command += ["--source", str(case / source)] if source else []
        environment, start = {**os.environ, "XDG_CACHE_HOME": str(cache)}, time.perf_counter()
        subprocess.run(command, env=environment, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
        downloads.append(len(list(cache.glob("modelarchive/releases/*/*"))))
    case = f"{len(CASES)} files, median"
    slowest, most = f"the slowest takes {max(seconds):.0f} s", f"at most {max(downloads)}"
    yield Row("`migrate --fetch`, empty cache", case, statistics.median(seconds), 30, slowest, " s")
    yield Row("releases downloaded", case, statistics.median(downloads), 10, most, "")
