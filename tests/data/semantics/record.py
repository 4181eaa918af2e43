"""Fill in recorded.tsv or arguments.tsv: python record.py TABLE OLDEST_PYTHON ... NEWEST_PYTHON

Each later argument is the command of a Python that has one release of torch. To add a probe, add a line
with its first column. A result is left empty where it is that of the release before.
"""
import shlex
import subprocess
import sys
from pathlib import Path

here = Path(__file__).parent
path = here / sys.argv[1]
probes = [line.split("\t")[0] for line in path.read_text().splitlines()]
columns = [
    subprocess.run(
        [*shlex.split(python), "-B", "-W", "ignore", str(here / "probe.py")],
        input="\n".join(probes[1:]), stdout=subprocess.PIPE, text=True, check=True,
    ).stdout.splitlines()
    for python in sys.argv[2:]
]
with path.open("w") as table:
    for probe, *results in zip(probes, *columns, strict=True):
        changes = [now if now != then else "" for then, now in zip([None, *results], results)]
        print("\t".join([probe, *changes]).rstrip("\t"), file=table)
