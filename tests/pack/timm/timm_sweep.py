"""Proves the timm pack: each old release saves models, and today's migrates and checks them.

    python tests/pack/timm/timm_sweep.py FOLDER [RELEASE[:MODEL,...] ...] [--python OLD]

With no release it takes them all, and each claimed name must be in one of the files.
`--python` saves with another stack, which needs torchvision. It exits with 1 on any fault.
"""

import argparse
import multiprocessing
import re
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

from modelarchive_migrations.timm._names import BEFORE, CLAIMED

TODAY = BEFORE.partition("<")[2]
#: Two more, 0.6.11 and 0.6.12, need `--python`: they do not import on Python 3.11.
RELEASES = """
    0.1.30 0.2.1 0.3.0 0.3.1 0.3.2 0.3.3 0.3.4 0.4.5 0.4.9 0.4.12 0.5.4 0.6.5 0.6.7 0.6.13
    0.9.0 0.9.1 0.9.2 0.9.5 0.9.6 0.9.7 0.9.8 0.9.9 0.9.10 0.9.11 0.9.12 0.9.16 1.0.3
"""
#: This one imports beside a torch that it was not built for.
TORCHVISION = "torchvision==0.15.2"
RECORDED = Path(__file__).parents[2] / "data" / "libraries"


def all_releases():
    patches = range(7, int(TODAY.rpartition(".")[2]) + 1)
    return [*RELEASES.split(), *(f"1.0.{patch}" for patch in patches)]


def site(folder, pin):
    if not (target := folder / pin).exists():
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
        command = [sys.executable, "-m", "pip", "install", *options, "--target", target, pin]
        subprocess.run(command, check=True)
    return str(target)


def _call(path, module, function, *args):
    sys.path.insert(0, path)
    return getattr(import_module(module), function)(*args)


def call(folder, release, *what):
    """In a fork, which saves importing torch once for each release."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(_call, (site(folder, f"timm=={release}"), *what))


def save(folder, release, names, python):
    shutil.rmtree(folder / release, ignore_errors=True)
    if python:
        script = Path(__file__).with_name("timm_zoo.py")
        environment = {"PYTHONPATH": site(folder, f"timm=={release}"), "OMP_NUM_THREADS": "1"}
        subprocess.run([python, script, folder / release, *names], env=environment, check=True)
    else:
        call(folder, release, "timm_cases", "save", folder / release, names)


def names_in(file):
    return {b".".join(each).decode() for each in re.findall(rb"c(timm[\w.]*)\n(\w+)\n", file)}


def report(title, verdicts):
    """Returns the number of faults."""
    faults = {name: verdict for name, verdict in verdicts.items() if verdict != "ok"}
    if verdicts:
        print(f"{title}: {len(verdicts) - len(faults)} of {len(verdicts)}", flush=True)
    for name, fault in faults.items():
        print(f"{name}: {fault}", flush=True)
    return len(faults)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("releases", nargs="*")
    parser.add_argument("--python")
    given = parser.parse_args()
    folder = given.folder
    wanted = dict(each.partition(":")[::2] for each in given.releases or all_releases())
    warnings.simplefilter("ignore")
    sys.path.insert(0, site(folder, TORCHVISION))
    import_module("torchvision")
    for release, names in wanted.items():
        save(folder, release, names.split(",") if names else [], given.python)
    sys.path.insert(0, site(folder, f"timm=={TODAY}"))
    checks, cases = import_module("timm_check"), import_module("timm_cases")
    files = sorted(RECORDED.glob("timm*"))
    verdicts = {each.name: checks.verdict(checks.check_recorded, each, folder) for each in files}
    faults, named = report("recorded files", verdicts), set()
    for release in wanted:
        faults += report(f"timm {release}, models", checks.verdicts(folder / release))
        faults += report(f"timm {release}, cases", cases.verdicts(folder / release))
        named |= names_in((folder / release / "models.pt").read_bytes())
    if not given.releases:
        faults += report(
            "claimed names", {n: "ok" if n in named else "in no file" for n in CLAIMED}
        )
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
