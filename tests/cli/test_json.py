"""Under `--json`, standard output gets one JSON value, whatever happens."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys

import pytest

from modelarchive.cli import app

COMMANDS = [command.callback.__name__ for command in app.registered_commands]
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and descriptors")

NOISE = """
import atexit, ctypes, os, subprocess, sys
print("by print")
print("by the first stream", file=sys.__stdout__)
os.write(1, b"by descriptor")
ctypes.CDLL(None).puts(b"by C")
subprocess.run(["echo", "by a child"])
atexit.register(print, "at exit")
"""


@pytest.fixture
def program(tmp_path):
    """Runs the real program, after the code `hook`, in a folder with a sound and a damaged file."""
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/x.pkl").write_bytes(pickle.dumps({"epoch": 1}))
    (tmp_path / "bad.pkl").write_bytes(pickle.dumps({"epoch": 1})[:-3])

    def program(*words, hook="", **options):
        (tmp_path / "mine.py").write_text(hook)
        command = [sys.executable, "-m", "modelarchive", *words, "--hooks", "mine.py"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.run(command, cwd=tmp_path, text=True, timeout=300, **options)

    return program


@pytest.mark.parametrize("command", [*COMMANDS, "no-such-command"])
def test_a_usage_error(run, command):
    error = run(command, "--no-such-option", "--json", status=2)["error"]
    assert error["type"] == "UsageError"
    assert "no-such" in error["summary"]


@pytest.mark.parametrize(
    "words",
    [
        ("--json",),
        ("--json", "inspect", "x"),
        ("inspect", "--json"),
        ("inspect", "x", "y", "--json"),
        ("verify", "x", "--json", "--jobs"),
        ("verify", "x", "--jobs", "0", "--json"),
        ("migrate", "x", "--compression", "gzip", "--json"),
    ],
)
def test_other_usage_errors(run, words):
    assert run(*words, status=2)["ok"] is False


def test_without_json_a_usage_error_is_text(run):
    result = run("inspect", status=2)
    assert (result.stdout, "Missing argument" in result.stderr) == ("", True)
    assert run("inspect", "--", "--json=", status=6).stdout == ""


def test_help_is_not_mixed_with_the_value(run):
    assert run("inspect", "--json", "--help") == {"ok": True}


@pytest.mark.parametrize(
    ("raised", "kind", "status"),
    [
        (KeyError("x"), "KeyError", 1),
        (EOFError(), "EOFError", 1),
        (MemoryError(), "MemoryError", 1),
        (GeneratorExit(), "GeneratorExit", 1),
        (SystemExit(0), "SystemExit", 1),
        (BrokenPipeError("of a socket"), "BrokenPipeError", 6),
        (KeyboardInterrupt(), "Interrupted", 130),
    ],
)
def test_any_exception_is_a_failure(run, monkeypatch, raised, kind, status):
    def fail(*args, **kwargs):
        print("on the way")
        raise raised

    monkeypatch.setattr("modelarchive.verify", fail)
    assert run("verify", "x", "--json", status=status)["error"]["type"] == kind
    run("verify", "x", status=status)


def test_numbers_that_json_lacks_become_strings(run, monkeypatch):
    found = {"same": True, "loss": [math.nan, -math.inf]}
    monkeypatch.setattr("modelarchive.api.compare.compare_files", lambda *_, **__: found)
    assert run("diff", "a", "b", "--json")["loss"] == ["NaN", "-Infinity"]


@pytest.mark.slow
@posix
@pytest.mark.parametrize("file", ["lab/x.pkl", "lab"])
def test_what_other_code_prints_goes_to_standard_error(program, file):
    done = program("verify", file, "--json", hook=NOISE)
    assert (json.loads(done.stdout)["ok"], done.returncode) == (True, 0)
    for words in ("print", "the first stream", "descriptor", "C", "a child"):
        assert f"by {words}" in done.stderr


@posix
@pytest.mark.parametrize(
    ("ending", "kind", "status"),
    [
        ("signal.raise_signal(signal.SIGTERM)", "Interrupted", -signal.SIGTERM),
        ("signal.default_int_handler(0, None)", "Interrupted", 130),
        ("signal.raise_signal(signal.SIGKILL)", "Crash", -9),
        ("os._exit(3)", "Crash", 3),
    ],
)
def test_an_early_end(program, ending, kind, status):
    done = program("hooks", "--json", hook=f"import os, signal\n{ending}")
    assert (json.loads(done.stdout)["error"]["type"], done.returncode) == (kind, status)
    assert "Traceback" not in done.stderr


@posix
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_closed_pipe_does_not_hide_a_failure(program, form):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        done = program("verify", "bad.pkl", *form, stdout=closed)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_full_disk_under_standard_output(program, form):
    with open("/dev/full", "wb") as full:
        done = program("verify", "bad.pkl", *form, stdout=full)
    assert (done.returncode, done.stderr) == (
        6,
        "error: standard output: No space left on device.\n",
    )


@posix
def test_standard_error_may_be_closed(program):
    done = program("verify", "bad.pkl", "--json", hook=NOISE, preexec_fn=lambda: os.close(2))
    assert (json.loads(done.stdout)["ok"], done.returncode) == (False, 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_standard_error(program):
    with open("/dev/full", "wb") as full:
        done = program("verify", "--json", stderr=full)
    assert (json.loads(done.stdout)["error"]["type"], done.returncode) == ("UsageError", 2)
