"""Writes `formats/dating/torch_fingerprints.txt`: the releases of torch that had each class's text.

    python tools/torch_fingerprints.py FOLDER

FOLDER holds a folder for each release, named by its version, with that release's `torch/` in it.
Every minor release from the first to the last must be there.
"""

import inspect
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

from modelarchive.formats.dating import torch_traits
from modelarchive.releases import release_numbers

#: Before 1.0 the trees are snapshots from near each release, which may differ from it.
FIRST_EXACT = (1,)
#: From 1.6 on, files quote classes only on request, so later releases are not told apart.
LAST_TOLD_APART = (1, 6)


def fingerprints(tree):
    for file in [*tree.glob("torch/nn/modules/*.py"), tree / "torch/nn/parallel/data_parallel.py"]:
        lines = file.read_text().splitlines(keepends=True)
        for number, line in enumerate(lines):
            if line.startswith("class "):
                yield torch_traits.fingerprint("".join(inspect.getblock(lines[number:])))


def main(folder):
    trees = sorted(folder.iterdir(), key=lambda tree: release_numbers(tree.name))
    minors = list(dict.fromkeys(re.match(r"\d+\.\d+", tree.name)[0] for tree in trees))
    seen = defaultdict(list)
    for tree in trees:
        for digest in fingerprints(tree):
            seen[digest].append(minors.index(re.match(r"\d+\.\d+", tree.name)[0]))
    rows = defaultdict(list)
    for digest, found in seen.items():
        first, after = minors[found[0]], [*minors, "-"][found[-1] + 1]
        if release_numbers(first) > LAST_TOLD_APART:
            continue
        if release_numbers(first) <= FIRST_EXACT:
            first = ["-", *minors][found[0]]
        if after != "-" and release_numbers(after) < FIRST_EXACT:
            after = minors[found[-1] + 2]
        rows[first, after].append(digest)
    lines = ["# Written by tools/torch_fingerprints.py: earliest release, first without, digests."]
    for (first, after), digests in rows.items():
        lines += [f"{first} {after} {row}" for row in textwrap.wrap(" ".join(sorted(digests)), 90)]
    Path(torch_traits.__file__).with_name("torch_fingerprints.txt").write_text(
        "\n".join(lines) + "\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
