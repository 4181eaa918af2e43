"""Places data files in a codebase, as they lie in relation to its modules."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

from modelarchive.capture.choices import Choices
from modelarchive.capture.data_files import files_read_by, files_under
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.contents import Codebase
from modelarchive.graph.nodes import Global, Graph, Name, Node, Object, construct
from modelarchive.graph.walk import walk
from modelarchive.report import Report, add_once
from modelarchive.util.text import byte_size

#: More than this behind one path is taken for a data set or a checkpoint.
_MOST_BYTES = 64 << 20


def _root(source: LiveSource) -> Path | None:
    """The folder that stands for the top of the codebase, seen from this module."""
    file = source.origin.location and source.origin.location.file
    depth = source.name.count(".") + source.is_package
    return file.parents[depth] if file and depth < len(file.parents) else None


class DataFiles:
    def __init__(self, program: LiveCodebase, choices: Choices, report: Report) -> None:
        self._program, self._choices, self._report = program, choices, report
        #: Each file, with the root of the modules that read it.
        self._files: dict[Path, Path] = {}

    def find_read(self, strings: Callable[[], Collection[str]]) -> None:
        reached = self._program.reached()
        marks = ("__file__", "__path__", "resources", "pkgutil")
        if not any(mark in source.text for source in reached for mark in marks):
            return
        modules = {source.origin.location.file for source in reached if source.origin.location}
        for statement, source in self._program.slicer.kept.items():
            assert isinstance(source, LiveSource)
            root = _root(source)
            for found in (
                files_read_by(source, statement, self._program.find, strings) if root else ()
            ):
                files = [f for f in found if f not in modules and not self._is_excluded(f, root)]
                size = sum(file.stat().st_size for file in files if file not in self._files)
                if size <= _MOST_BYTES:
                    self._files.update(dict.fromkeys(files, root))  # type: ignore[arg-type]
                    continue
                add_once(
                    self._report.warnings,
                    f"{source.name} may read {os.path.commonpath(files)}, which at "
                    f"{byte_size(size)} was left out. Name it in include= if the loaded model "
                    "needs it, and in exclude= if not.",
                )

    def find_included(self) -> None:
        roots = list(dict.fromkeys(filter(None, map(_root, self._program.reached()))))
        folders = [
            s.origin.location.file.parent
            for s in self._program.reached()
            if s.origin.location and s.origin.location.file
        ]
        for pattern in self._choices.included_files:
            files = self._first_match(pattern, [Path.cwd(), *roots, *folders])
            if not files or not roots:
                reason = "is neither a module nor a file" if not files else "has no code to read it"
                self._program.problems.append(
                    f"include={pattern!r} {reason}. Correct or remove it."
                )
            for file in files if roots else ():
                root = max(roots, key=lambda root: (file.is_relative_to(root), len(root.parts)))
                if not self._is_excluded(file, root):
                    self._files[file] = root

    def _first_match(self, pattern: str, folders: list[Path]) -> list[Path]:
        for folder in folders:
            exact = folder / os.path.expanduser(pattern)
            wild = os.path.join(glob.escape(str(folder)), pattern)
            if matches := [exact] if exact.exists() else sorted(glob.glob(wild, recursive=True)):
                return [f for match in matches for f in files_under(Path(os.path.abspath(match)))]
        return []

    def _is_excluded(self, file: Path, root: Path | None) -> bool:
        return any(
            fnmatch.fnmatch(str(path), spelled)
            for pattern in self._choices.excluded_files
            for spelled in (os.path.abspath(pattern), os.path.join("*", os.path.normpath(pattern)))
            for path in (file, *file.parents)
        )

    def place(self, codebase: Codebase) -> dict[Path, str]:
        """Add the files to `codebase`, and return the path that each has there."""
        tops: dict[Path, Path] = {}
        for file, root in self._files.items():
            tops[root] = Path(os.path.commonpath([tops.get(root, root), file.parent]))
        # A file above the root, as in `../assets`, moves that root's modules down.
        for source in self._program.reached():
            module, at = codebase.modules.get(source.name), _root(source)
            if module is not None and at in tops and at is not None:
                module.path = (at.relative_to(tops[at]) / module.path).as_posix()
        modules = {module.path for module in codebase.modules.values()}
        placed = {
            f: f.relative_to(tops[root]).as_posix() for f, root in sorted(self._files.items())
        }
        for file, path in placed.items():
            data = file.read_bytes()
            if path not in modules and codebase.files.setdefault(path, data) != data:
                self._program.problems.append(
                    f"Two files would both be stored as {path}. Leave one out with exclude=."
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
        if type(value) is str and os.path.isabs(value) and os.path.normpath(value) in moved:
            return construct("archived_path", module, moved[os.path.normpath(value)])
        return value

    for node in list(walk(graph)):
        if type(node) is dict:
            node.update({name: redirected(value) for name, value in node.items()})
        elif type(node) is list:
            node[:] = map(redirected, node)
        elif type(node) is Object:
            node.args = tuple(map(redirected, node.args))
