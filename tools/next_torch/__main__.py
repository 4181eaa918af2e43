"""Shows what the running torch needs from the pack.

`make next-torch` runs this. It exits with 1 while anything is left.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import warnings
from pathlib import Path

import torch

from . import findings, report, tables


def main() -> int:
    parser = argparse.ArgumentParser("next_torch", description=__doc__)
    parser.add_argument("covered", help="a Python that has the release before")
    parser.add_argument("survey", type=Path, help="where its survey is kept between runs")
    parser.add_argument("--no-hooks", action="store_true", help="also list what hooks cover")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if not arguments.survey.exists():
        print("Surveying the covered release, which takes minutes.", file=sys.stderr)
        program = "import sys, next_torch.survey as s; s.write(sys.argv[1])"
        command = [arguments.covered, "-W", "ignore", "-c", program, arguments.survey]
        subprocess.run(command, check=True)
    old = torch.load(arguments.survey, weights_only=False)
    if tables.minor(old.release) == tables.minor(torch.__version__):
        parser.error(f"{arguments.survey} is of torch {old.release} too. Run this on the next one.")
    found = [*findings.differences(old, hooks=not arguments.no_hooks), *tables.gaps(old)]
    left = report.unexplained(found, report.reasons(tables.minor(torch.__version__)))
    print(*report.lines(left), sep="\n", end="\n" * bool(left))
    print(
        f"torch {old.release} to {torch.__version__}: compared {len(old.signatures)} names, "
        f"{len(old.operators)} operators, {len(old.layers)} layers and {len(old.results)} results. "
        f"{len(left)} findings are left."
    )
    return int(bool(left))


if __name__ == "__main__":
    sys.exit(main())
