"""Downloaded releases, by the hash of their content, in a folder that only the user can read."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path


class Offer(NamedTuple):
    """The file that stands for one release. Its URL is left out, since that may hold a token."""

    version: str
    filename: str
    #: Empty if the index does not say, as is the date.
    sha256: str
    uploaded: str
    is_yanked: bool

    @property
    def is_compiled(self) -> bool:
        return self.filename.endswith(".whl") and not self.filename.endswith("-any.whl")


class Cache:
    def __init__(self, sources: list[str]) -> None:
        self._root = user_cache_path("modelarchive") / "releases"
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._sources = sources

    def _listing(self, name: str) -> Path:
        key = hashlib.sha256(json.dumps([name, self._sources]).encode()).hexdigest()
        return self._root / f"{key}.json"

    def offers(self, name: str) -> list[Offer]:
        with suppress(OSError, ValueError, TypeError):
            return [Offer(*each) for each in json.loads(self._listing(name).read_bytes())]
        return []

    def remember(self, name: str, offers: list[Offer]) -> None:
        with self.incoming() as folder:
            (folder / "listing").write_text(json.dumps(offers), "utf-8")
            (folder / "listing").replace(self._listing(name))

    def file(self, offer: Offer) -> Path | None:
        """None unless it is there and still has its hash."""
        path = self._root / offer.sha256 / offer.filename
        is_there = re.fullmatch(r"[0-9a-f]{64}", offer.sha256) and path.is_file()
        return path if is_there and _sha256(path) == offer.sha256 else None

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """A folder from which a whole file is moved into place, so that none is seen in part."""
        with tempfile.TemporaryDirectory(prefix=".incoming", dir=self._root) as folder:
            yield Path(folder)

    def keep(self, file: Path) -> Path:
        home = self._root / _sha256(file)
        home.mkdir(exist_ok=True)
        return file.replace(home / file.name)


def _sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
