"""An old environment's Python: which releases it has, and running our program under it."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelarchive.environment.installed import distributions
from modelarchive.errors import MigrationError
from modelarchive.releases import Release, Stack, library_name, public
from modelarchive.util.scratch import Scratch

_PROGRAM = Path(__file__).with_name("old_program") / "__main__.py"
#: These describe this process's Python, and would mislead another.
_OF_THIS_PYTHON = ("PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH", "__PYVENV_LAUNCHER__")
_OUR_FRAME = re.compile(r'(?m)^  File ".*old_program.*\n(    .*\n)*')
_BYTES_SHOWN = 6000
_SECONDS_TO_STOP = 5
FROM_THE_REFERENCE = "the reference has it"


@dataclass(frozen=True)
class Failure(Exception):
    """The old program did not finish."""

    #: None if it ran out of time.
    status: int | None
    #: The end of what it printed.
    words: str


class Interpreter:
    def __init__(self, reference: str | os.PathLike[str], seconds: float) -> None:
        if not seconds > 0:
            raise ValueError(f"reference_timeout is a number of seconds above 0, not {seconds!r}.")
        self.name, self._seconds = os.fspath(reference), seconds
        self._executable = _executable(self.name)
        scratch = Scratch()
        try:
            self.run("describe", scratch.path)
        except Failure as failure:
            remedy = "Give reference= the python of an environment in which `import torch` works."
            raise self.error("could not import torch", failure, remedy) from None
        answer = json.loads((scratch.path / "answer").read_text("utf-8"))
        #: Python, torch and NumPy.
        self.platform = _stack(answer["releases"])
        installed = distributions(answer["path"]).items()
        libraries = {library_name(name): found for name, found in installed}
        self._others = {n: found for n, found in libraries.items() if n not in self.platform}

    def libraries(self, modules: set[str] | None = None) -> Stack:
        """Its other distributions: all, or those that provide one of these top-level modules."""
        return _stack(
            {
                name: found.version
                for name, found in self._others.items()
                if modules is None or found.modules & modules
            }
        )

    def run(
        self, verb: str, folder: Path, options: Sequence[str] = (), at: Path | None = None
    ) -> None:
        """Run the program in the folder `at`. It answers in `folder`, or raises `Failure`."""
        environment = {k: v for k, v in os.environ.items() if k not in _OF_THIS_PYTHON}
        # An old build may see a new GPU that it has no kernels for.
        environment["CUDA_VISIBLE_DEVICES"] = ""
        log, answer = folder / "log", folder / "answer"
        command = [self._executable, "-B", "-u", *options, str(_PROGRAM), verb, str(folder)]
        with (
            open(log, "wb") as output,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=at or folder,
                env=environment,
                start_new_session=True,
            ) as child,
        ):
            status = _wait(child, self._seconds)
        if status != 0 or not answer.exists():
            with open(log, "rb") as printed:
                printed.seek(max(0, log.stat().st_size - _BYTES_SHOWN))
                raise Failure(
                    status, _OUR_FRAME.sub("", printed.read().decode(errors="replace")).strip()
                )

    def error(self, what: str, failure: Failure, remedy: str) -> MigrationError:
        if failure.status is None:
            what = f"gave no answer in {self._seconds:g} seconds"
            remedy = "If it only needs longer, raise reference_timeout=."
        status = "" if failure.status is None else f", and its exit status was {failure.status}"
        words = failure.words or f"It printed nothing{status}."
        return MigrationError(
            f"The reference {self.name} {what}, so nothing was written.", [words], remedy
        )


def _stack(versions: dict[str, str]) -> Stack:
    return {
        name: Release(public(version), "given", evidence=(FROM_THE_REFERENCE,))
        for name, version in versions.items()
    }


def _executable(reference: str) -> str:
    """Links are not followed: the one in an environment's `bin` is what selects the environment."""
    path = os.path.expanduser(reference)
    inside = [
        os.path.join(path, each) for each in ("bin/python", "Scripts/python.exe", "python.exe")
    ]
    found = next(filter(None, map(shutil.which, [*inside, path])), None)
    if found is None:
        raise FileNotFoundError(
            f"reference={reference!r} is not a program. Give the Python of the old environment, "
            'as reference="old-env/bin/python".'
        )
    return os.path.abspath(found)


def _wait(child: subprocess.Popen[bytes], seconds: float) -> int | None:
    """The exit status, or None if time ran out. Nothing that the child started is left running."""
    try:
        return child.wait(seconds)
    except subprocess.TimeoutExpired:
        # An interrupt makes Python print where it was.
        _signal(child, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_STOP)
        return None
    finally:
        _signal(child, getattr(signal, "SIGKILL", signal.SIGTERM))


def _signal(child: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, number)
