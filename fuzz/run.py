"""Fuzzes the parsers with atheris: `python fuzz/run.py SECONDS [TARGET ...]`.

It goes on after a fault, and keeps one input for each place that raised in `build/fuzz/TARGET`.
libFuzzer itself stops at a hang or at the memory cap, and keeps that input there too.
"""

import hashlib
import importlib
import pkgutil
import subprocess
import sys
import traceback
from pathlib import Path

import atheris
import torch

RESULTS = Path(__file__).parents[1] / "build" / "fuzz"
HANG_SECONDS, MEMORY_MIB = 30, 2048
PARSERS = ("graph", "container", "tensors", "formats", "fit", "repos")


def fuzz(name: str, seconds: str) -> None:
    torch.set_num_threads(1)
    with atheris.instrument_imports(include=["modelarchive"]):
        for parser in PARSERS:
            package = importlib.import_module(f"modelarchive.{parser}")
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                # The compiled kernels lie in the package, and are no Python module.
                if ".kernels_" not in module.name:
                    importlib.import_module(module.name)
    from targets import LARGEST_SEED, TARGETS

    target, folder = TARGETS[name], RESULTS / name
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    def attempt(data: bytes) -> None:
        try:
            target.check(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((f for f in reversed(frames) if "modelarchive" in f.filename), frames[-1])
            fault = folder / f"fault-{Path(frame.filename).stem}-{frame.lineno}"
            if not fault.exists():
                fault.write_bytes(data)
                print(f"{fault}: {error!r:.200}", flush=True)

    options = {
        "max_total_time": seconds,
        "timeout": HANG_SECONDS,
        "rss_limit_mb": MEMORY_MIB,
        "max_len": 2 * LARGEST_SEED,
        "artifact_prefix": f"{folder}/fault-",
        "report_slow_units": HANG_SECONDS,
        "print_final_stats": 1,
        "verbosity": 0,
    }
    atheris.Setup([sys.argv[0], *(f"-{k}={v}" for k, v in options.items()), str(corpus)], attempt)
    atheris.Fuzz()


def main(seconds: str, names: list[str]) -> int:
    """libFuzzer ends its process, so each target gets one of its own."""
    from targets import TARGETS

    failed = False
    for name in names or TARGETS:
        for fault in (RESULTS / name).glob("fault-*"):
            fault.unlink()
        status = subprocess.run([sys.executable, __file__, "--child", name, seconds]).returncode
        faults = len(list((RESULTS / name).glob("fault-*")))
        print(f"{name}: {faults} faults in {seconds} s, exit status {status}", flush=True)
        failed |= bool(status or faults)
    return int(failed)


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        fuzz(*sys.argv[2:])
    sys.exit(main(sys.argv[1], sys.argv[2:]))
