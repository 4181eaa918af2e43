"""`make release`: records what the checked-out commit promises, under `tests/data/released`."""

import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import modelarchive
from released.observe import outputs_of, stored_in
from released.samples import write_samples
from released.surface import RELEASES, ROOT, SURFACES


def git(*words):
    done = subprocess.run(["git", *words], cwd=ROOT, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def needs_trust(path):
    try:
        modelarchive.load(path, map_location="cpu")
    except modelarchive.UntrustedArchiveError:
        return True
    return False


def record(folder, scratch):
    for name, facts in SURFACES.items():
        (folder / name).write_text("".join(f"{fact}\n" for fact in sorted(set(facts()))))
    files = folder / "files"
    files.mkdir()
    index, arrays = {}, {}
    for sample in list(write_samples(files, scratch)):
        path, outputs = files / sample.file, []
        if sample.entry is not None:
            loaded = modelarchive.load(path, map_location="cpu", trust=True)
            outputs = outputs_of(loaded, sample.entry, sample.inputs)
        arrays |= {f"{sample.file} in {n}": array for n, array in enumerate(sample.inputs)}
        arrays |= {f"{sample.file} out {n}": array for n, array in enumerate(outputs)}
        index[sample.file] = {
            "entry": sample.entry,
            "needs": sample.needs,
            "needs_trust": needs_trust(path),
            **stored_in(path),
        }
    (folder / "files.json").write_text(json.dumps(index, indent=1) + "\n")
    np.savez_compressed(folder / "calls.npz", **arrays)


def main():
    if git("status", "--porcelain", "src", "migrations"):
        sys.exit("A release is a commit. Commit the changes in src/ and migrations/ first.")
    target = RELEASES / git("rev-parse", "--short=7", "HEAD")
    if target.exists():
        sys.exit(f"{target} is recorded already, and is never rewritten.")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "release")
        folder.mkdir()
        record(folder, Path(name))
        shutil.copytree(folder, target)
    print(f"Recorded {target}. Commit it.")


if __name__ == "__main__":
    main()
