"""Where an installed distribution came from, and under what licence."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import re
import sys
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from modelarchive.environment.installed import Distribution, locate, owner_of

_LICENSE_FILE = re.compile(r"(?i)(.*[._-])?(licen[cs]es?|copying|copyright|notices?|authors)\b.*")
_BINARY = re.compile(rf"({'|'.join(map(re.escape, EXTENSION_SUFFIXES))}|\.dll|\.dylib|\.so\.\d.*)$")
#: A longer `License` field is the licence's whole text.
_LONGEST_LICENSE_NAME = 60


@lru_cache(maxsize=256)
def _record(distribution: Distribution) -> dict[str, str]:
    """The hash that the installer noted for each file, by its path."""
    rows = csv.reader(distribution.read_text("RECORD").splitlines())
    return {row[0]: row[1] for row in rows if len(row) > 1}


@lru_cache(maxsize=256)
def has_binaries(distribution: Distribution) -> bool:
    return any(map(is_binary, _record(distribution)))


def is_part_of(module: str, file: Path, root: Path) -> bool:
    """Whether a file lies in a module's top-level package, or was installed along with it."""
    location = locate(module, [root])
    distribution = location and owner_of(location)
    if distribution is None or not file.is_relative_to(root):
        return False
    path = file.relative_to(root)
    return path.parts[0] == module.partition(".")[0] or path.as_posix() in _record(distribution)


def is_license_file(name: str) -> bool:
    return _LICENSE_FILE.fullmatch(name) is not None and not name.endswith((".py", ".pyi"))


def is_binary(path: str) -> bool:
    return _BINARY.search(path) is not None


def provenance_of(distribution: Distribution) -> str:
    """Why no index has the code that this process imported from it. Empty if one should."""
    if edited := _edited(distribution):
        return f"edited since it was installed ({', '.join(edited[:3])})"
    # conda builds from a folder, and its packages still say so.
    if distribution.read_text("INSTALLER").strip() != "conda":
        with suppress(ValueError, LookupError, TypeError):
            origin = json.loads(distribution.read_text("direct_url.json"))
            # The URL is left out, since it may hold a token or a private path.
            if "vcs_info" in origin:
                return "installed from {vcs} commit {commit_id}".format_map(origin["vcs_info"])
            return f"installed from a {'folder' if 'dir_info' in origin else 'file'}"
    return ""


def _edited(distribution: Distribution) -> list[str]:
    record, root, edited = _record(distribution), distribution.path.parent, []
    for name in sorted(n for n in list(sys.modules) if n.partition(".")[0] in distribution.modules):
        stem = name.replace(".", "/")
        for path in (f"{stem}.py", f"{stem}/__init__.py"):
            algorithm, _, noted = record.get(path, "").partition("=")
            with suppress(OSError):
                if algorithm in hashlib.algorithms_guaranteed:
                    changed = (root / path).stat().st_ctime_ns
                    edited += [path] * (noted not in _hashes(root / path, algorithm, changed))
    return edited


@lru_cache(maxsize=8192)
def _hashes(file: Path, algorithm: str, _changed: int) -> tuple[str, str]:
    """As the standard spells it, and in hexadecimal, as some system packages do."""
    digest = hashlib.new(algorithm, file.read_bytes()).digest()
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode(), digest.hex()


def license_of(distribution: Distribution) -> str:
    """Its licence's short name. Empty if it states none."""
    metadata = distribution.metadata
    stated = [*metadata.get_all("License-Expression", []), *metadata.get_all("License", [])]
    classifiers = metadata.get_all("Classifier", [])
    classified = [c.rpartition("::")[2].strip() for c in classifiers if c.startswith("License ::")]
    short = (name.strip() for name in stated if len(name) <= _LONGEST_LICENSE_NAME)
    return next((name for name in short if name not in ("", "UNKNOWN")), ", ".join(classified))


def license_files(distribution: Distribution) -> dict[str, bytes]:
    """Those in its metadata and at the top of its packages, by a path relative to that folder."""
    info, found = distribution.path, {}
    declared = distribution.metadata.get_all("License-File", [])
    for file in sorted(filter(Path.is_file, info.rglob("*"))):
        path = file.relative_to(info).as_posix()
        if path in declared or any(map(_LICENSE_FILE.fullmatch, path.split("/"))):
            found[path.removeprefix("licenses/")] = file.read_bytes()
    for top in sorted(distribution.modules):
        for file in sorted(filter(Path.is_file, (info.parent / top).glob("*"))):
            if is_license_file(file.name):
                found[f"{top}/{file.name}"] = file.read_bytes()
    return found
