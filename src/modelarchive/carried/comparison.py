"""Whether the code that a model reaches is the same in an installed release as in the archive."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Iterator
from functools import cache, cached_property

from modelarchive.contents import (
    Codebase,
    Contents,
    SourceModule,
    decode_source,
    text_digest,
)
from modelarchive.environment.installed import distribution_of, is_stray, locate
from modelarchive.syntax.nodes import DefinitionNode, is_docstring
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import Registrations
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.sameness import Sameness, outline
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import Statement, Use

_LISTS_A_FOLDER = re.compile(r"\b(r?glob|listdir|iterdir|scandir|walk)\(")


def installed_version(codebase: Codebase, name: str) -> str | None:
    """Of a carried library. None if it is absent, and empty for a checkout that states none."""
    tops = codebase.libraries[name].modules
    if not tops or any(locate(top) is None or is_stray(top) for top in tops):
        return None
    # A top-level package may be shared with other distributions.
    modules = (module.name for module in codebase.modules_of(name))
    distribution = distribution_of(max(modules, key=len, default=tops[0]))
    return distribution.version if distribution else ""


class Comparison:
    """The installed release is read as text, and is not imported."""

    def __init__(self, contents: Contents, codebase: Codebase, name: str) -> None:
        self._contents, self._codebase, self._library = contents, codebase, codebase.libraries[name]
        self._modules = {module.name: module for module in codebase.modules_of(name)}
        self._is_same_release = installed_version(codebase, name) == self._library.version
        self._installed, self._carried = cache(self._read_installed), cache(self._read_carried)
        self._sameness = Sameness(self._carried, self._installed, self._may_be_called)

    def differences(self) -> Iterator[str]:
        """The dotted name of each thing that differs. The slower checks come last."""
        others = [module for module in self._modules.values() if not self._is_same_file(module)]
        # What a star import gives can change although its own line does not.
        starred = [m for m in self._modules.values() if others and "import *" in m.text]
        for module in dict.fromkeys([*others, *starred]):
            yield from self._differences_in(module)
        yield from self._other_data()
        yield from self._new_neighbours()
        if others or not self._is_same_release:
            yield from self._new_patches()

    def _read_installed(self, name: str) -> SlicedModule | None:
        location = locate(name) if name.partition(".")[0] in self._library.modules else None
        if location is None or location.kind not in ("source", "namespace"):
            return None
        try:
            data = location.file.read_bytes() if location.file else b""
        except OSError:
            return None
        source = SlicedModule(name, decode_source(data)[0], bool(location.folders))
        source.file = location.file
        return source

    def _read_carried(self, name: str) -> SlicedModule | None:
        module = self._modules.get(name)
        return SlicedModule(name, module.text, module.is_package) if module else None

    def _is_same_file(self, module: SourceModule) -> bool:
        """A hook's edit counts as a difference, since the installed code will not get it."""
        source = self._installed(module.name)
        return (
            source is not None
            and module.part is not None
            and module.original is None
            and module.part.whole == text_digest(source.raw_text)
        )

    def _differences_in(self, module: SourceModule) -> Iterator[str]:
        ours, theirs = self._carried(module.name), self._installed(module.name)
        reached = module.part.reached if module.part else ()
        try:
            yield from self._sameness.differing(module.name, reached)
            if ours is None or theirs is None:
                return
            present = {outline(each.node) for each in theirs.statements if not each.binds}
            for statement in ours.statements:
                is_effect = not (
                    statement.binds or statement.imports or is_docstring(statement.node)
                )
                if is_effect and outline(statement.node) not in present:
                    yield module.name
            for name in set(theirs.names()) & words_of(module.text) - set(ours.names()):
                if hasattr(builtins, name) and not name.startswith("__"):
                    yield f"{module.name}.{name}"
        except (SyntaxError, RecursionError):
            yield module.name

    def _may_be_called(self, method: str) -> bool:
        """Whether a method that the carried class lacks could take the place of another."""
        # A visitor puts the name together, as in `getattr(self, "visit_" + kind)`.
        pieces = [method.partition("_")[0] + "_", "_" + method.rpartition("_")[2]]
        if method.startswith("__") or not self._words.isdisjoint(
            [method, *(p for p in pieces if p != "_")]
        ):
            return True
        for name in self._contents.classes:
            if name.codebase is None:
                base = getattr(sys.modules.get(name.module), name.qualname, None)
                if base is None or hasattr(base, method):
                    return True
        return False

    @cached_property
    def _words(self) -> set[str]:
        return set().union(*(words_of(module.text) for module in self._codebase.modules.values()))

    def _other_data(self) -> Iterator[str]:
        location = locate(self._library.modules[0]) if self._library.modules else None
        if location is None or (root := location.root) is None:
            return
        files = self._codebase.data_files()
        lists = not self._is_same_release and any(
            _LISTS_A_FOLDER.search(module.text) for module in self._modules.values()
        )
        for path, data in files.items():
            file, is_inside = root / path, path.partition("/")[0] in self._library.modules
            if file.read_bytes() != data if file.is_file() else is_inside:
                yield path
            for other in file.parent.glob(f"*{file.suffix}") if lists and is_inside else ():
                if other.is_file() and other.relative_to(root).as_posix() not in files:
                    yield other.relative_to(root).as_posix()

    def _new_neighbours(self) -> Iterator[str]:
        """With an optional library that was absent then, the same code takes another branch."""
        for name in sorted(self._codebase.absent):
            top = name.partition(".")[0]
            # A compiled part that was there is optional too.
            was_lacking = name not in self._codebase.optional
            is_new = was_lacking and locate(name) is not None
            if is_new and any(
                name.split(".")[-1] in words_of(m.text) or top in words_of(m.text)
                for m in self._modules.values()
            ):
                yield f"the presence of {name}"

    def _new_patches(self) -> Iterator[str]:
        """Another module of the release may alter what the model reaches, as it is imported."""
        slicer = Slicer(self._installed)
        try:
            for module in self._modules.values():
                source = self._installed(module.name)
                for name in module.part.reached if module.part and source else ():
                    if source and "." not in name:
                        slicer.want(source, (name,), Ring.PUBLIC, use=Use.NAMED)
            registrations = Registrations(slicer)
            registrations.keep_all()
            for statement, source in registrations.altering.items():
                if not self._was_there(source, statement):
                    yield f"{source.name}:{statement.node.lineno}"
        except (SyntaxError, RecursionError) as error:
            yield str(getattr(error, "filename", "its source"))

    def _was_there(self, source: SlicedModule, statement: Statement) -> bool:
        ours = self._carried(source.name)
        if ours is None:
            return False
        if isinstance(statement.node, DefinitionNode) and ours.is_definition(statement.node.name):
            return True
        return self._is_same_file(self._modules[source.name]) or any(
            outline(each.node) == outline(statement.node) for each in ours.statements
        )
