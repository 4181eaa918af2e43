"""Wheels, sdists and zips of source. They are read, and never installed or built."""

from __future__ import annotations

import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from modelarchive.environment.provenance import is_binary, is_license_file
from modelarchive.errors import MigrationError
from modelarchive.repos.data_files import MOST_BYTES
from modelarchive.repos.snapshots import Snapshot

Files = dict[str, Callable[[], bytes]]

_SUFFIXES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
#: What a bundle may expand to.
_MOST_UNPACKED = 2 << 30
#: Many releases ship these beside their packages, and none means them to be imported.
_STRAY = re.compile(r"(test|example|doc|script|tool|benchmark|util|sample)s?|setup|conftest|bin")
_FAULTS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, ValueError)


def is_bundle(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def open_bundle(path: Path) -> Snapshot:
    """A `ReleaseBundle` if it has a release's metadata."""
    data = io.BytesIO(path.read_bytes())
    try:
        files = _zip_files(data, path) if zipfile.is_zipfile(data) else _tar_files(data, path)
    except (*_FAULTS, NotImplementedError) as error:
        raise _unreadable(path, error) from None
    if any(re.fullmatch(r"[^/]+\.dist-info/METADATA", name) for name in files):
        return _wheel(files)
    tops = {name.partition("/")[0] for name in files}
    inner = {name.partition("/")[2]: read for name, read in files.items()}
    if len(tops) == 1 and "PKG-INFO" in inner:
        return _sdist(inner)
    # GitHub wraps a repo in a folder, whose name no import could spell.
    return Snapshot(inner if len(tops) == 1 and "-" in min(tops) else files)


def _unreadable(path: Path, fault: object) -> MigrationError:
    remedy = "Fetch or copy it again, or unpack it yourself and pass the folder as source=."
    return MigrationError(f"{path.name} cannot be unpacked: {fault}.", remedy=remedy)


def _is_wanted(name: str, size: int) -> bool:
    is_litter = name.startswith("__MACOSX/") or "__pycache__/" in name
    return size <= MOST_BYTES and not (is_litter or is_binary(name) or name.endswith(".pyd"))


def _zip_files(data: io.BytesIO, path: Path) -> Files:
    bundle = zipfile.ZipFile(data)
    members = [m for m in bundle.infolist() if _is_wanted(m.filename, m.file_size)]
    _require_small(sum(member.file_size for member in members))

    def read(member: zipfile.ZipInfo) -> bytes:
        try:
            return bundle.read(member)
        except (*_FAULTS, RuntimeError) as error:
            raise _unreadable(path, error) from None

    return {m.filename: partial(read, m) for m in members if not m.filename.endswith("/")}


def _tar_files(data: io.BytesIO, path: Path) -> Files:
    files: Files = {}
    data.seek(0)
    with tarfile.open(fileobj=data) as bundle:
        for member in bundle:
            _require_small(member.offset_data + member.size)
            is_wanted = member.isfile() and _is_wanted(member.name, member.size)
            if is_wanted and (file := bundle.extractfile(member)):
                files[member.name.removeprefix("./")] = partial(bytes, file.read())
    return files


def _require_small(size: int) -> None:
    if size > _MOST_UNPACKED:
        raise ValueError("it expands to more than 2 GiB")


def _wheel(files: Files) -> ReleaseBundle:
    placed = {
        re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", path): read for path, read in files.items()
    }
    folder = min(path for path in files if path.endswith(".dist-info/METADATA")).split("/")[0]
    return ReleaseBundle(placed, _under(files, f"{folder}/"))


def _sdist(files: Files) -> ReleaseBundle:
    """setuptools leaves its metadata beside the packages. Other tools have them in a few places."""
    listings = [PurePosixPath(path) for path in files if path.endswith(".egg-info/top_level.txt")]
    listing = min(listings, key=lambda path: len(path.parts), default=None)
    info = {path: read for path, read in files.items() if "/" not in path and is_license_file(path)}
    info |= _under(files, f"{listing.parent}/") if listing else {}
    roots = [str(listing.parent.parent)] if listing else []
    return ReleaseBundle(_importable(files, roots), info | {"METADATA": files["PKG-INFO"]})


def _importable(files: Files, roots: list[str]) -> Files:
    for root in [*roots, "src", "lib", "python"]:
        if _tops(placed := _under(files, f"{root}/") if root != "." else files):
            return placed
    return files


def source_tree(files: Files) -> Files:
    """The packages of a project's checkout, from where imports start."""
    placed = _importable(files, [])
    tops = _tops(placed)
    return {p: read for p, read in placed.items() if p.split("/")[0].removesuffix(".py") in tops}


def _under(files: Files, folder: str) -> Files:
    return {path[len(folder) :]: read for path, read in files.items() if path.startswith(folder)}


def _tops(files: Files) -> set[str]:
    names = {path.partition("/")[0].removesuffix(".py") for path in files if path.endswith(".py")}
    return {name for name in names if name.isidentifier() and not _STRAY.fullmatch(name)}


class _Metadata(metadata.Distribution):
    def __init__(self, files: Files) -> None:
        self._files = files

    def read_text(self, filename: str) -> str | None:
        read = self._files.get(filename)
        return read().decode("utf-8", "replace") if read else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        raise NotImplementedError("The files of a bundle are not on disk.")


class ReleaseBundle(Snapshot):
    """One release of a distribution, laid out as pip would install it."""

    def __init__(self, files: Files, info: Files) -> None:
        self._metadata = _Metadata(info)
        self.name: str = canonicalize_name(self._header("Name") or "unnamed")
        self.version = self._header("Version") or "0"
        self.tops = _tops(files) or {path.partition("/")[0] for path in files if "/" in path}
        own = {p: r for p, r in files.items() if p.split("/")[0].removesuffix(".py") in self.tops}
        info = {path: read for path, read in info.items() if path != "direct_url.json"}
        info["top_level.txt"] = "\n".join(sorted(self.tops)).encode
        folder = "-".join(re.sub(r"\W", "_", part) for part in (self.name, self.version))
        super().__init__(own | {f"{folder}.dist-info/{p}": read for p, read in info.items()})

    def _header(self, name: str) -> str:
        return next(iter(self._metadata.metadata.get_all(name) or ()), "").strip()

    @cached_property
    def requirements(self) -> list[str]:
        return list(self._metadata.requires or ())
