"""Prints the pack's `quoted.sha256`: a digest of each released text of each claimed class.

    python tests/pack/timm/timm_quotes.py FOLDER

It reads the releases that `timm_sweep.py` has put into the folder.
"""

import inspect
import re
import sys
from pathlib import Path

from timm_sweep import all_releases, site

from modelarchive.hooks.run.claims import quote_digest
from modelarchive_migrations.timm._names import CLAIMED


def digests(home):
    for name in CLAIMED:
        *module, own = name.split(".")
        file = Path(home, *module).with_suffix(".py")
        if file.exists() and (found := re.search(rf"(?ms)^class {own}\b.*", file.read_text())):
            yield name, quote_digest("".join(inspect.getblock(found[0].splitlines(keepends=True))))


if __name__ == "__main__":
    # The oldest is there to be refused, and the later ones need a torch that has stopped quoting.
    releases = [each for each in all_releases() if re.match(r"0\.[2-6]\.", each)]
    homes = [site(Path(sys.argv[1]), f"timm=={each}") for each in [*releases, "0.6.11", "0.6.12"]]
    for name, digest in sorted({each for home in homes for each in digests(home)}):
        print(digest, name)
