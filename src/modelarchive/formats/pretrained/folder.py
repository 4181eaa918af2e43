"""The files of a model's folder. Each is either read for what it means, or kept as it is."""

from __future__ import annotations

import json
import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelarchive.errors import ArchiveError, CorruptArchiveError
from modelarchive.files.inputs import InputStorage
from modelarchive.files.model_folders import WEIGHTS
from modelarchive.formats.arrays import sharded
from modelarchive.formats.evidence import Evidence
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Node, Tensor, mapping_of
from modelarchive.graph.walk import globals_in

#: What git, the hub's client and Python leave in a folder.
_LEFTOVERS = frozenset({".git", ".cache", "__pycache__"})
#: A kept file becomes an array, which is read only when needed, if it is larger than these.
_LARGEST_TEXT, _LARGEST_BINARY = 1 << 26, 1 << 20
_BINARY = re.compile(r"\.(bin|ckpt|gguf|h5|marz|msgpack|np[yz]|onnx|ot|pth?|safetensors|tflite)$")
_ORDINARY = {"torch", "numpy", "collections", "builtins", "__builtin__", "copyreg", "_codecs"}


class Folder:
    def __init__(self, reading: Reading, top: str) -> None:
        self.reading, self._top = reading, Path(top)
        #: The files that nothing has read yet, by path from the top.
        self._unread = dict.fromkeys(self._listing())
        self.names = list(self._unread)

    def _listing(self) -> list[str]:
        def fail(error: OSError) -> None:
            raise error

        report, names = self.reading.report, []
        for parent, folders, files in os.walk(self._top, onerror=fail):
            for path in (Path(parent, name) for name in sorted([*folders, *files])):
                name = path.relative_to(self._top).as_posix()
                if path.name in _LEFTOVERS:
                    report.notes.append(f"Left out {name}, which is not the model's.")
                elif path.is_file():
                    names.append(name)
                    if self._leads_away(path):
                        report.notes.append(f"Followed the link {name} to {path.resolve()}.")
                elif path.is_symlink() or not path.is_dir():
                    report.warnings.append(
                        f"Left out {name}: it is a link to a folder, or leads to no file."
                    )
            folders[:] = sorted(set(folders) - _LEFTOVERS)
        return names

    def _leads_away(self, path: Path) -> bool:
        """In the hub's cache, every file is a link into `blobs`."""
        real = path.resolve()
        return not real.is_relative_to(self._top.resolve()) and real.parent.name != "blobs"

    def data(self, name: str) -> bytes:
        return (self._top / name).read_bytes()

    def settings(self, name: str, kind: type = dict) -> Any:
        """A JSON file's value, which is empty if there is no such file."""
        if name not in self.names:
            return kind()
        try:
            if isinstance(value := json.loads(self.data(name)), kind):
                return value
            fault = f"it holds no {kind.__name__}"
        except (ValueError, RecursionError) as error:
            fault = str(error)
        raise CorruptArchiveError(
            f"{self._top / name} is not the JSON that it should be: {fault}.",
            remedy="Fetch or copy it again.",
        )

    def weights(self, subfolder: str = "", *, of_adapter: bool = False) -> dict[Node, Node] | None:
        """The state dict that `from_pretrained` would choose. Other copies stay as files."""
        found = [
            match
            for name in self._unread
            if posixpath.dirname(name) == subfolder
            if (match := WEIGHTS.fullmatch(posixpath.basename(name)))
            if (match[1] == "adapter_model") == of_adapter
        ]
        if not found:
            return None
        best = min(found, key=lambda m: (bool(m[2] or m[4]), m[3] == "bin", len(m[0])))
        name = posixpath.join(subfolder, best[0])
        input = self.reading.beside(name)
        weights = mapping_of(read_nested(self.reading, input))
        if weights is None or not all(type(key) is str for key in weights):
            raise input.corrupt("does not hold a state dict")
        is_index = name.endswith(".json")
        shards = sharded.weight_map(self.reading.inside(input)).values() if is_index else ()
        for each in [name, *(posixpath.join(subfolder, shard) for shard in shards)]:
            self._unread.pop(posixpath.normpath(each), None)
        return weights

    def state(self, name: str) -> Node:
        """A torch.save file's value. None if it names other classes, which may not last."""
        input = self.reading.beside(name)
        trial = replace(self.reading, effects=[], evidence=Evidence())
        try:
            named = {node.name.module for node in globals_in(read_nested(trial, input))}
        except ArchiveError as error:
            self.reading.report.warnings.append(f"{error.summary} It is kept as a file.")
            return None
        if trial.effects or any(module.partition(".")[0] not in _ORDINARY for module in named):
            return None
        del self._unread[name]
        return read_nested(self.reading, input)

    def rest(self) -> dict[Node, Node]:
        """Every file that has not been read as weights or state."""
        return {name: self._kept(name) for name in self._unread}

    def _kept(self, name: str) -> Node:
        size = (self._top / name).stat().st_size
        if size <= (_LARGEST_BINARY if _BINARY.search(name) else _LARGEST_TEXT):
            return self.data(name)
        input = self.reading.beside(name)
        return Tensor(
            "uint8", (input.size,), InputStorage(input, 0, input.size), (1,), kind="array"
        )
