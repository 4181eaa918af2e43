"""The program of the clean process. It runs no hook: the archive must stand as it is."""

import gc
import json
import os
import sys
from dataclasses import asdict
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class _HomeFinder:
    """Finds the few modules that the caller has outside its library folders, and hides others."""

    def __init__(self, homes: dict[str, list[str]], hidden: list[str]) -> None:
        self._homes, self._hidden = homes, hidden

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._hidden:
            return None
        return PathFinder.find_spec(name, self._homes.get(name, path), target)

    def __getattr__(self, name: str) -> Any:
        return getattr(PathFinder, name)


def _watch_environment(asked_for: set[str]) -> None:
    """Note the variables that Python code looks up, to name them if the outputs need them."""

    class Watched(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            asked_for.add(name)
            return super().__getitem__(name)

    os.environ.__class__ = Watched


def _main(task: dict[str, Any]) -> None:
    sys.path[:] = task["path"]
    sys.meta_path[sys.meta_path.index(PathFinder)] = _HomeFinder(task["homes"], task["hidden"])
    # The archive and the answer get descriptors of their own, which no model reads or prints to.
    archive, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)

    from modelarchive.util import kernel, scratch

    kernel.end_with_parent(task["parent"], scratch.remove_all)
    empty = scratch.Scratch()
    os.chdir(empty.path)

    # What torch's import makes lasts until the end, so collecting among it is time lost.
    gc.disable()
    from modelarchive.proof.replay_file import replay_file

    gc.freeze()
    gc.enable()
    asked_for: set[str] = set()
    _watch_environment(asked_for)
    answer = {"verdict": asdict(replay_file(archive, task)), "asked_for": sorted(asked_for)}
    print("\nanswer:", json.dumps(answer), file=answers, flush=True)
    # Windows does not remove the working folder.
    os.chdir(sys.prefix)


if __name__ == "__main__":
    _main(json.loads(sys.argv.pop()))
