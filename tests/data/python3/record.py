"""`record.py PYTHON...` records what `f()` gives in each case of cases.txt.

A case's first line names the Python that it was written for, which must be among those given.
"""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"


def output(python, program):
    return subprocess.check_output([python, "-W", "ignore", "-c", program], text=True).strip()


pythons = {output(python, VERSION): python for python in sys.argv[1:]}
results = {}
for case in (HERE / "cases.txt").read_text().split("# --- ")[1:]:
    title, text = case.split("\n", 1)
    results[title] = output(pythons[title.split()[0]], text + "\nprint(repr(f()))")
(HERE / "results.json").write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
