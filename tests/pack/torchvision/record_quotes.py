"""Prints the pack's `quoted.sha256`: a digest of each released text of each claimed class.

python record_quotes.py FOLDER ...

Each folder holds one release, as `pip install --target` leaves it.
"""

import ast
import inspect
import sys
from pathlib import Path

from modelarchive.hooks.run.claims import quote_digest
from modelarchive_migrations.torchvision.claims import CLAIMED


def digests(folder):
    for name in CLAIMED:
        *module, own = name.split(".")
        file = Path(folder, *module).with_suffix(".py")
        lines = file.read_text().splitlines(keepends=True) if file.exists() else []
        for node in ast.parse("".join(lines)).body:
            if isinstance(node, ast.ClassDef) and node.name == own:
                yield name, quote_digest("".join(inspect.getblock(lines[node.lineno - 1 :])))


if __name__ == "__main__":
    for name, digest in sorted({each for folder in sys.argv[1:] for each in digests(folder)}):
        print(digest, name)
