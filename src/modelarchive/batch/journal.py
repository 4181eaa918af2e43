"""A record of the files that are done, so that a second run does only what is left."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from modelarchive.batch.results import Result
from modelarchive.batch.stamps import Stamps, hold

_HEADER = b'{"modelarchive_journal": 1}'


class Journal:
    """One JSON line for each file that was tried. Several runs may add to it at once.

    An entry stands for one folder, one digest of the settings, and the stamps of every file that
    was read or written. One that lacks any of these, as the first release's do, is passed over.
    """

    def __init__(self, path: Path, folder: Path, settings: str) -> None:
        self._path, self._folder, self._settings = path, str(folder.resolve()), settings
        self._entries: dict[str, dict[str, Any]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as journal:
            journal.seek(0)
            if not (start := journal.read(len(_HEADER))):
                journal.write(_HEADER + b"\n")
                return
            if start != _HEADER:
                raise ValueError(f"{path} is not a journal of modelarchive's. Name another file.")
            for line in journal:
                # A kill can leave half a line; its file is simply done again.
                with suppress(ValueError, TypeError, KeyError):
                    entry = json.loads(line)
                    # Only the last counts, since a failure voids a pass under other settings.
                    if entry["folder"] == self._folder:
                        self._entries[entry["outcome"]["file"]] = entry

    def earlier(self, file: str) -> Result | None:
        """What an earlier run made of `file`, if it did not fail and nothing has changed since."""
        with suppress(TypeError, KeyError, AttributeError):
            entry = self._entries[file]
            result = Result(**entry["outcome"] | {"from_earlier_run": True})
            is_current = entry["settings"] == self._settings and hold(entry["stamps"])
            return result if is_current and result.status != "failed" else None
        return None

    def note(self, result: Result, stamps: Stamps) -> None:
        entry = {
            "folder": self._folder,
            "settings": self._settings,
            "stamps": stamps,
            "outcome": asdict(result),
        }
        try:
            # One write, so that it does not mix with another run's.
            with self._path.open("ab") as journal:
                journal.write(b"\n" + json.dumps(entry).encode())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None
