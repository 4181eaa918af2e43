"""Saving and loading while Python exits, when `concurrent.futures` takes no more work."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import modelarchive


# From Python 3.12 on, an `atexit` function can start no thread at all.
@pytest.mark.slow
@pytest.mark.parametrize("when", ["atexit", "no-threads", "thread", "async_save"])
def test_while_python_exits(tmp_path, when):
    command = [sys.executable, Path(__file__).with_name("at_exit.py"), when, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    if when == "async_save":
        weight = modelarchive.load(tmp_path)["weight"]
    else:
        weight = modelarchive.load(tmp_path / "net.marz").weight
    assert torch.equal(weight.flatten(), torch.arange(2.5e6))
