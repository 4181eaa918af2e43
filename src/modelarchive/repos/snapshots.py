"""Source that is not on disk: that of a wheel, an sdist, a zip or a commit."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from modelarchive.errors import MigrationError
from modelarchive.repos.modules import FoundModule, RepoModule
from modelarchive.util.paths import stays_inside
from modelarchive.util.scratch import Scratch


class Snapshot:
    """`files` has a function that reads each file, by its path with forward slashes."""

    def __init__(self, files: Mapping[str, Callable[[], bytes]]) -> None:
        self.files = {path: read for path, read in files.items() if stays_inside(path)}
        self.module = cache(self._module)

    def _module(self, name: str) -> RepoModule | None:
        stem = name.replace(".", "/")
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if path in self.files:
                found = FoundModule.of(self.files[path](), "given", path != f"{stem}.py")
                return RepoModule(name, found)
        return RepoModule(name, FoundModule("", "given", True)) if stem in self._folders else None

    @cached_property
    def _folders(self) -> set[str]:
        modules = (PurePosixPath(path) for path in self.files if path.endswith(".py"))
        return {str(folder) for module in modules for folder in module.parents}

    @cached_property
    def set_outside(self) -> set[str]:
        """The attributes that its code assigns to other objects than `self`."""
        texts = (read() for path, read in self.files.items() if path.endswith(".py"))
        return assigned_outside(text.decode("latin-1") for text in texts)

    def write(self, folder: Path) -> None:
        for path, read in self.files.items():
            file = folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(read())


class Unpacked:
    """Snapshots in temporary folders."""

    def __init__(self) -> None:
        self._scratch = cache(Scratch)
        #: What to call each folder.
        self.labels: dict[Path, str] = {}

    def add(self, snapshot: Snapshot, label: str) -> Path:
        """A folder with its files, which lasts as long as this object."""
        folder = self._scratch().path / str(len(self.labels))
        folder.mkdir()
        try:
            snapshot.write(folder)
        except OSError as error:
            raise MigrationError(
                f"{label} cannot be unpacked into a temporary folder: {error.strerror}.",
                remedy="Pass a folder of its code as source=.",
            ) from error
        self.labels[folder] = label
        return folder

    def labelled(self, message: str) -> str:
        """`message`, with each temporary folder named after what was unpacked there."""
        for folder, label in self.labels.items():
            message = re.sub(rf"{re.escape(str(folder))}\b", label.replace("\\", "/"), message)
        return message


#: Text is searched, since parsing a whole library takes too long.
_ASSIGNS = re.compile(r"(?m)^[ \t]*((?:[\w.\[\]-]+, *)*[\w\[\]-]+\.[\w.\[\], -]*)=(?!=)")
_SETATTR = re.compile(r"""setattr\((?!self,)[^,\n]+, *["'](\w+)""")


def assigned_outside(texts: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for text in texts:
        targets = (each.strip() for line in _ASSIGNS.findall(text) for each in line.split(","))
        parts = (target.rpartition(".") for target in targets)
        found.update(name for owner, _, name in parts if owner not in ("", "self"))
        found.update(_SETATTR.findall(text))
    return found
