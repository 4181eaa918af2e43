"""Gathers the data files that code reads, and places them as they lie in relation to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from modelarchive.contents import Codebase
from modelarchive.environment.provenance import is_part_of
from modelarchive.graph.nodes import Global, Graph, Name, Node, Object, construct
from modelarchive.graph.walk import walk
from modelarchive.report.doubts import Doubt
from modelarchive.syntax.paths import reads_in
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.util.text import byte_size

#: More than this behind one path is taken for a data set or a checkpoint.
MOST_BYTES = 64 << 20
_FROM_THE_WORKING_FOLDER = (
    "The model reads {} from the working folder, and so needs it there. Spell its path from "
    "__file__ to have it archived."
)


class DataFiles:
    def __init__(self, slicer: Slicer, is_wanted: Callable[[Path], bool], remedy: str) -> None:
        """`remedy` says what to do about a file that is left out for its size."""
        self._slicer, self._is_wanted, self._remedy = slicer, is_wanted, remedy
        #: Each file, with the root of the modules that read it.
        self._files: dict[Path, Path] = {}
        self.doubts: list[Doubt] = []
        self.problems: list[str] = []

    def roots(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, (each.root for each in self._slicer.reached))))

    def add(self, files: list[Path], root: Path | None = None) -> None:
        """By default each file belongs to the nearest root."""
        for file in filter(self._is_wanted, files):
            self._files[file] = root or max(
                self.roots(), key=lambda root: (file.is_relative_to(root), len(root.parts))
            )

    def add_if_small(self, files: list[Path], place: str | None, root: Path | None = None) -> None:
        """With a `place`, leaving them out is a doubt."""
        modules = {source.file for source in self._slicer.reached}
        files = [
            f for f in files if f not in modules and f not in self._files and self._is_wanted(f)
        ]
        size = sum(file.stat().st_size for file in files)
        if size <= MOST_BYTES:
            self.add(files, root)
        elif place is not None:
            what = f"{os.path.commonpath(files)}, which at {byte_size(size)} was left out"
            self.doubts.append(Doubt(place, f"The model may read {what}. {self._remedy}"))

    def add_spelled(self, strings: Callable[[], Collection[str]]) -> None:
        for source, line, ring, files, relative in reads_in(self._slicer, strings):
            if (root := source.root) is None or source.file is None:
                continue
            place = source.place(line)
            if source.is_rationed:
                # A library's neighbours in its folder are other libraries.
                files = [file for file in files if is_part_of(source.name, file, root)]
            self.add_if_small(files, place if ring >= Ring.PUBLIC else None, root)
            folders = (root, source.file.parent)
            if (
                relative
                and ring >= Ring.PUBLIC
                and any(os.path.isfile(f / relative) for f in folders)
            ):
                self.doubts.append(Doubt(place, _FROM_THE_WORKING_FOLDER.format(relative)))

    def add_opened(self, opened: Iterable[str]) -> None:
        """Add the files that the model was seen to read, by the paths that it gave."""
        roots = self.roots()
        for path in opened:
            file = Path(os.path.abspath(path))
            if file in self._files or not self._is_wanted(file) or not file.is_file():
                continue
            if not os.path.isabs(path):
                if not any(path in doubt.message for doubt in self.doubts):
                    self.doubts.append(Doubt("", _FROM_THE_WORKING_FOLDER.format(path)))
            elif any(map(file.is_relative_to, roots)):
                self.add_if_small([file], "")
            else:
                message = (
                    f"The model reads {file}, which is outside the folder of its code and is not "
                    "archived. Move it there, or name it in exclude= if it will always be there."
                )
                self.doubts.append(Doubt("", message))

    def place(self, codebase: Codebase) -> dict[Path, str]:
        """Add the files to `codebase`, and return the path that each has there."""
        tops: dict[Path, Path] = {}
        for file, root in self._files.items():
            tops[root] = Path(os.path.commonpath([tops.get(root, root), file.parent]))
        # A file above the root, as in `../assets`, moves that root's modules down.
        for source in self._slicer.reached:
            module, at = codebase.modules.get(source.name), source.root
            if module is not None and at in tops and at is not None:
                module.path = (at.relative_to(tops[at]) / module.path).as_posix()
        modules = {module.path for module in codebase.modules.values()}
        placed = {
            f: f.relative_to(tops[root]).as_posix() for f, root in sorted(self._files.items())
        }
        for file, path in placed.items():
            data = file.read_bytes()
            if path not in modules and codebase.files.setdefault(path, data) != data:
                self.problems.append(
                    f"Two files would both be stored as {path}. Leave one of them out."
                )
        return placed


def redirect_paths(graph: Graph, key: str, codebase: Codebase, placed: dict[Path, str]) -> None:
    """Where the graph has the absolute path of an archived file, let it follow the file."""
    moved = {str(file): path for file, path in placed.items()}
    for file, path in placed.items():
        folders = zip(file.parents, list(PurePosixPath(path).parents)[:-1], strict=False)
        moved |= {str(folder): str(inside) for folder, inside in folders}
    if not moved or not codebase.modules:
        return
    module = Global(Name(next(iter(codebase.modules)), "", key))

    def redirected(value: Node) -> Node:
        if type(value) is not str or not os.path.isabs(value):
            return value
        path = moved.get(os.path.normpath(value))
        if path is None and not os.path.exists(value):  # It was saved on another machine.
            path = next((p for p in placed.values() if value.endswith("/" + p)), None)
        return value if path is None else construct("archived_path", module, path)

    for node in list(walk(graph)):
        if type(node) is dict:
            node.update({name: redirected(value) for name, value in node.items()})
        elif type(node) is list:
            node[:] = map(redirected, node)
        elif type(node) is Object:
            # Before Python 3.12, pickle stored a path by its parts.
            if str(node.maker_name).startswith("pathlib.") and set(map(type, node.args)) == {str}:
                whole = str(PurePosixPath(*map(str, node.args)))
                node.args = node.args if redirected(whole) is whole else (whole,)
            node.args = tuple(map(redirected, node.args))
