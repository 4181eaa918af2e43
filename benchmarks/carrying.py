"""What carrying its library adds to saving a model."""

from __future__ import annotations

import io
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from harness import Row
from libraries import install

#: A later torchvision does not import beside the CPU build of the torch in use.
RELEASES = ["timm==1.0.32", "torchvision==0.15.2"]
MODELS = {
    "ViT, timm": ("timm", "vit_tiny_patch16_224"),
    "EfficientNet, timm": ("timm", "efficientnet_b0"),
    "Swin, timm": ("timm", "swin_tiny_patch4_window7_224"),
    "ResNet, torchvision": ("torchvision", "resnet18"),
}


def rows(folder: Path, rounds: int) -> Iterator[Row]:
    for release in RELEASES:
        install(release, folder)
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    for case, model in MODELS.items():
        command = [sys.executable, __file__, *model]
        runs = [
            json.loads(subprocess.check_output(command, env=environment))
            for _ in range(min(rounds, 3))
        ]
        size, first, later = (statistics.median(each) for each in zip(*runs, strict=True))
        yield Row("carrying adds to the size", case, size / 1024, 1024, "", " KiB")
        yield Row("carrying adds to the first save", case, first, 5, "CPU time", " s")
        yield Row("carrying adds to a later save", case, later * 1000, 500, "CPU time", " ms")


def _measure(library: str, name: str) -> tuple[int, float, float]:
    warnings.simplefilter("ignore")
    import modelarchive

    package = __import__(library)
    model = package.create_model(name) if library == "timm" else getattr(package.models, name)()

    def saved(carry: bool) -> tuple[int, float]:
        start = time.process_time()
        modelarchive.save(model, stream := io.BytesIO(), carry=carry)
        return stream.tell(), time.process_time() - start

    saved(False)
    size, first = saved(True)
    plain, later = zip(*((saved(False), saved(True)) for _ in range(5)), strict=True)
    without = statistics.median(seconds for _, seconds in plain)
    return size - plain[0][0], first - without, statistics.median(s for _, s in later) - without


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
