"""What Python 3.10 saves replays on 3.14, and what 3.14 saves replays here.

Run by `make test-newest`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.gpt2 import GPT2
from support.repos import write_files

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("NEWEST_PYTHON" not in os.environ, reason="needs the newest Python"),
]

USUAL = ["gpt", "script", "checkpoint", "traced", "scripted"]
PORTABLE = ["annotated", "local dataclass", "stored partial", "counter"]
CHANGED = [
    *("string enum", "integer enum", "class property", "class partial", "annotations"),
    *("float sum", "locals", "float bound", "late flags", "iterators", "protocol"),
    "array as default",
]


def faults_between(writer, reader, folder, names):
    write_files(folder / "repo", GPT2)
    script = Path(__file__).with_name("python_models.py")
    subprocess.run([writer, script, "save", folder, *names], check=True)
    shutil.rmtree(folder / "repo")
    return json.loads(subprocess.check_output([reader, script, "replay", folder]))


@pytest.fixture(scope="module")
def forwards(tmp_path_factory):
    oldest, newest = os.environ["OLDEST_PYTHON"], os.environ["NEWEST_PYTHON"]
    return faults_between(oldest, newest, tmp_path_factory.mktemp("forwards"), PORTABLE + CHANGED)


@pytest.fixture(scope="module")
def backwards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backwards")
    return faults_between(os.environ["NEWEST_PYTHON"], sys.executable, folder, PORTABLE)


@pytest.mark.parametrize("name", USUAL + PORTABLE + CHANGED)
def test_the_newest_gives_the_outputs_of_the_oldest(forwards, name):
    assert forwards[name] == []


@pytest.mark.parametrize("name", USUAL + PORTABLE)
def test_this_one_gives_the_outputs_of_the_newest(backwards, name):
    # Hooks do not go backwards, so a model with source of its own is warned of that.
    assert [fault for fault in backwards[name] if not fault.endswith("Upgrade python.")] == []
