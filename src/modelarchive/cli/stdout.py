"""Standard output, which under `--json` gets one value and nothing else."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import IO, Any, TextIO

#: Prints its argument if its input ends with nothing on it, as it does when the command dies.
_WITNESS = "import os, sys; os.read(0, 1) or os.write(1, sys.argv[1].encode())"
_DIED = {
    "type": "Crash",
    "summary": "The process died before it had a result.",
    "problems": [],
    "remedy": "It was killed, ran out of memory or crashed. See its exit code and standard error.",
}


@dataclass
class _State:
    """There is one standard output, so there is one of these."""

    value: str | None = None
    #: The true standard output, once `set_aside` has pointed descriptor 1 elsewhere.
    stream: TextIO | None = None
    witness: subprocess.Popen[bytes] | None = None


_state = _State()


def write(stream: IO[Any], data: str | bytes) -> None:
    """A reader that has seen enough, such as `head`, changes neither the work nor the exit code."""
    try:
        stream.write(data)
        stream.flush()
    except OSError as error:
        # Python would otherwise try again as it exits, and complain.
        with open(os.devnull, "wb") as nowhere, suppress(OSError):
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None


def hold(value: Any) -> None:
    # JSON has no NaN or Infinity, so they become strings.
    _state.value = json.dumps(json.loads(json.dumps(value), parse_constant=str), indent=2)


def is_held() -> bool:
    return _state.value is not None


@contextmanager
def kept_for_a_value() -> Iterator[None]:
    """Send what Python prints to standard error, and print the held value on leaving."""
    stream, _state.value = _state.stream or sys.stdout, None
    with redirect_stdout(sys.stderr):
        yield
    if _state.witness is not None:
        _state.witness.communicate(b".")
    write(stream, f"{_state.value}\n")


def set_aside() -> None:
    """Take standard output from C code, child processes and `atexit` too, for good."""
    last_words = json.dumps({"ok": False, "error": _DIED}, indent=2) + "\n"
    _state.witness = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WITNESS, last_words],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Out of reach of a signal to the whole group.
        start_new_session=True,
    )
    _state.stream = open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115
    os.dup2(2, 1)
