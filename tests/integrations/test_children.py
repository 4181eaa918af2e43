"""A child process can be made to end with its parent."""

import subprocess
import sys

import pytest

CHILD = """
import sys, threading
from modelarchive.util.kernel import end_with_parent
if sys.argv[2] == "late":
    sys.stdin.read()
end_with_parent(int(sys.argv[1]))
if sys.argv[2] == "early":
    print("ready", file=sys.stderr, flush=True)
threading.Event().wait(600)
print("outlived")
"""
PARENT = """
import os, subprocess, sys
command = [sys.executable, "-c", sys.argv[1], str(os.getpid()), sys.argv[2]]
child = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
if sys.argv[2] == "early":
    print(child.stderr.readline().decode().strip(), child.poll(), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(("when", "said"), [("early", "ready None\n"), ("late", "")])
def test_a_child_ends_with_its_parent(when, said):
    # The child holds the pipe too, so this returns only when both have ended.
    command = [sys.executable, "-c", PARENT, CHILD, when]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300).stdout == said
