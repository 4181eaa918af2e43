"""Lays out a model's source, as it was before any hook, for the old stack to import."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelarchive.contents import MAIN_CODEBASE, Codebase, Contents, SourceFiles
from modelarchive.syntax.imports import lineage

_ASKS = re.compile(r"\bis_cuda\b|cuda\.is_available")


class OldSource:
    def __init__(self, contents: Contents) -> None:
        """Make it before the hooks run."""
        code = contents.codebases.get(MAIN_CODEBASE, Codebase())
        self._found = contents.source_files or SourceFiles()
        self._kept = {n: replace(m) for n, m in code.modules.items() if n in self._found.modules}
        self._data = code.data_files()
        #: The modules that the archive does without.
        self.optional = sorted(code.optional)
        self.asks_where_it_runs = any(_ASKS.search(m.text) for m in self._kept.values())
        self.roots = self._found.roots

    @property
    def has_whole_files(self) -> bool:
        return any(self._found.modules[name] for name in self._kept)

    def modules(self, folder: Path, whole: bool) -> dict[str, dict[str, Any]]:
        """The table that `old_program/importing.py` takes. What has no file is written to `folder`.

        Only the `whole` files can show that the archive lacks a statement which the model needs.
        """
        files = self._data | {m.path: m.encode(m.text) for m in self._kept.values()}
        for path, data in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        table: dict[str, dict[str, Any]] = {}
        packages = {above for name in self._kept for above in lineage(name)[:-1]}
        for name in sorted(packages | self._kept.keys()):
            module, parts = self._kept.get(name), name.split(".")
            real = self._found.modules.get(name) if whole else None
            file = real or (module and folder / module.path)
            folders = [real.parent] if real else [root.joinpath(*parts) for root in self.roots]
            is_package = name in packages or bool(module and module.is_package)
            table[name] = {
                "file": file and str(file),
                "folders": list(map(str, folders or [folder])) if is_package else [],
                "is_spare": parts[0] in self._found.spare,
            }
        return table
