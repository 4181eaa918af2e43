"""A module as the slicer sees it: statements that can be kept or left out."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from modelarchive.syntax.imports import Import, imports_of, is_main_guard, never_runs
from modelarchive.syntax.nodes import (
    AssignmentNode,
    DefinitionNode,
    FunctionNode,
    first_line,
    futures_of,
)
from modelarchive.syntax.parse import shared_tree, split_lines, words_of
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.slicing.analysis import analyse
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.statements import AccessPath, CodeUses, Statement

#: Names whose values come from the command line, the environment or the user.
_OUTSIDE = frozenset({"parse_args", "parse_known_args", "argv", "environ", "getenv", "input"})
READS_FILES = re.compile(r"open|load(_\w+|txt)?|read(_\w+)?|fromfile|from_pretrained")
_MOST_NAMES = 200
_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
DRAWS = re.compile(r"rand\w*|normal_?|uniform_?|bernoulli_?|choice|shuffle|permutation")
#: Calls of torch and NumPy that change how later code behaves.
_CONFIGURES = re.compile(r"(torch|numpy)\.(.*\b(set_|register|backends|library|load_library).*)")


def words(statement: Statement) -> set[str]:
    """The names and attributes in what a statement runs at import."""
    return statement.eager.attributes | {path[0] for path, _ in statement.eager.uses}


def reads_outside(statement: Statement) -> bool:
    """Whether running it again elsewhere would read other arguments, variables or files."""
    return not _OUTSIDE.isdisjoint(words(statement)) or any(
        READS_FILES.fullmatch(call.rpartition(".")[2]) for call in statement.eager.calls
    )


@dataclass
class _Index:
    statements: list[Statement] = field(default_factory=list)
    binders: dict[str, list[Statement]] = field(default_factory=dict)
    changers: dict[str, list[Statement]] = field(default_factory=dict)
    stars: list[tuple[Statement, Import]] = field(default_factory=list)

    def add(self, statements: list[Statement]) -> list[Statement]:
        for statement in statements:
            self.statements.append(statement)
            self.stars += [(statement, entry) for entry in statement.imports if entry.name == "*"]
            for name in statement.binds:
                self.binders.setdefault(name, []).append(statement)
            changed = {name.partition(".")[0] for name in statement.changes}
            # `@f.register` adds to the function `f`.
            for call in statement.eager.calls if isinstance(statement.node, DefinitionNode) else ():
                name, _, method = call.partition(".")
                binders = self.binders.get(name, ()) if method else ()
                if any(isinstance(binder.node, DefinitionNode) for binder in binders):
                    changed.add(name)
            for name in changed:
                self.changers.setdefault(name, []).append(statement)
        return statements


class SlicedModule:
    """An imported module. What it does at import is kept unless it is plainly not needed."""

    #: True for a module, which keeps harmless unused statements. False for a script.
    is_imported = True
    #: True for a module of a carried library, of which only so much is taken.
    is_rationed = False
    #: False for a library's module that was never imported. Star imports lead to thousands.
    may_have_run = True
    #: Where it is on this machine, and the folder of its data files.
    file: Path | None = None
    folder: Path | None = None

    def __init__(self, name: str, text: str, is_package: bool = False) -> None:
        self.name, self.is_package = name, is_package
        self.package = name if is_package else name.rpartition(".")[0]
        #: Unlike `text` and all that follows from it, this takes no parsing to get.
        self.raw_text = text

    @cached_property
    def text(self) -> str:
        return self.raw_text

    @cached_property
    def tree(self) -> ast.Module:
        return shared_tree(self.text, self.name)

    @cached_property
    def futures(self) -> frozenset[str]:
        return futures_of(self.tree)

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.name, self.text, self.package, self.tree, self.respell)

    def respell(self, entry: Import) -> Import:
        """What one of the module's imports really names."""
        return entry

    def live_value(self, name: str) -> object:
        """The value of a global, if the module has been imported. Otherwise None."""
        return None

    @property
    def root(self) -> Path | None:
        """The folder that stands for the top of the codebase, seen from this module."""
        depth = self.name.count(".") + self.is_package
        return self.file.parents[depth] if self.file and depth < len(self.file.parents) else None

    def place(self, line: int = 0) -> str:
        """For messages."""
        root = self.root
        file = self.file.relative_to(root).as_posix() if self.file and root else self.name
        return f"{file}:{line}" if line else file

    def strings(self) -> list[str]:
        """The short words in quotes, any of which may be the computed part of a name."""
        return re.findall(r"""["']([\w./-]+)["']""", self.text)

    @cached_property
    def words(self) -> set[str]:
        return words_of(self.raw_text)

    def may_bind(self, name: str) -> bool:
        """False where the text alone shows that the module neither binds nor imports `name`."""
        return name in self.raw_text or _STAR_IMPORT.search(self.raw_text) is not None

    @cached_property
    def _index(self) -> _Index:
        index = _Index()
        for node in self._top_level():
            index.add(self._analyse(node))
        return index

    @property
    def statements(self) -> list[Statement]:
        return self._index.statements

    def _top_level(self) -> Iterable[ast.stmt]:
        return self.tree.body

    def add(self, node: ast.stmt) -> list[Statement]:
        return self._index.add(self._analyse(node))

    def _analyse(self, node: ast.stmt) -> list[Statement]:
        lazy = self.is_imported and "annotations" in self.futures
        return list(analyse(node, self.package, lazy, self.respell))

    def names(self) -> list[str]:
        return sorted(self._index.binders)

    def binders(self, name: str) -> list[Statement]:
        return self._index.binders.get(name, [])

    def is_definition(self, name: str) -> bool:
        return any(isinstance(binder.node, DefinitionNode) for binder in self.binders(name))

    def imports_binding(self, name: str) -> list[Import]:
        return [i for binder in self.binders(name) for i in binder.imports if i.binds == name]

    def changers(self, name: str) -> list[Statement]:
        """The statements that alter the value of one of the module's own names."""
        return [] if self.imports_binding(name) else self._index.changers.get(name, [])

    def stars(self) -> list[tuple[Statement, Import]]:
        return self._index.stars

    def declared(self, name: str) -> list[Import]:
        """Where a package that imports lazily tells type checkers that `name` is from."""
        return [*self._declarations.get(name, ()), *self._declarations.get(None, ())]

    @cached_property
    def _declarations(self) -> dict[str | None, list[Import]]:
        found: dict[str | None, list[Import]] = {}
        for node in self.tree.body:
            if isinstance(node, ast.If) and never_runs(node) and not is_main_guard(node):
                for entry in imports_of(ast.Module(node.body, []), self.package):
                    found.setdefault(entry.binds, []).append(entry)
        return found

    @cached_property
    def lazy_loaders(self) -> list[Statement]:
        """What gives the module names that it does not bind: `__getattr__`, or a replacement."""
        replacing = [s for s in self.statements if "sys.modules" in s.changes]
        return [*self.binders("__getattr__"), *replacing]

    @property
    def is_facade(self) -> bool:
        """Whether it gathers a library's names, so that keeping all of it keeps the library."""
        return self.is_package and bool(self.lazy_loaders or len(self.names()) > _MOST_NAMES)

    def may_take(self, name: str, star: Import) -> bool:
        """Whether `name` can have come from this `import *`."""
        return True

    def resolve(self, dotted: str) -> str:
        """A dotted name with its first part replaced by what was imported as that."""
        first, dot, rest = dotted.partition(".")
        imports = self.imports_binding(first)
        return imports[-1].target + dot + rest if imports else dotted

    def providers(self, path: AccessPath, ring: Ring, deferred: bool) -> list[Statement]:
        """The statements to keep so that the name at the start of `path` has its value."""
        return [*self.binders(path[0]), *self.changers(path[0])]

    def called_by(self, code: CodeUses) -> list[CodeUses]:
        """The bodies of this module's functions that `code` calls, directly or not."""
        found = [code]
        for caller in found:
            for name in sorted(caller.calls):
                functions = [s for s in self.binders(name) if isinstance(s.node, FunctionNode)]
                found += [b for s in functions for b in s.bodies.values() if b not in found]
        return found[1:]

    def reflected(self) -> Iterable[str]:
        """The names that code may look up in this module by a computed name."""
        return self.names()

    def skips(self, entry: Import) -> bool:
        """Whether one of the module's imports is known to fail."""
        return False

    def nearest_ring(self, entry: Import) -> Ring:
        """The highest ring that an import inside a function can be in."""
        return Ring.FORWARD

    def defines_operators(self, statement: Statement) -> bool:
        paths = [".".join(path) for path, _ in statement.eager.uses]
        for changed in statement.changes:
            # `library.define(...)`, after `library = torch.library.Library(...)`.
            for binder in self.binders(changed.partition(".")[0]):
                if isinstance(binder.node, AssignmentNode):
                    paths += [".".join(path) for path, _ in binder.eager.uses]
        return any(re.match(r"torch\.(library|ops\.load_library)", self.resolve(p)) for p in paths)

    def configures_torch(self, statement: Statement) -> bool:
        """Whether it changes torch, NumPy or Python itself, or defines operators."""
        decorators = statement.eager.calls if isinstance(statement.node, FunctionNode) else ()
        if any(re.fullmatch(r"torch\..*\.register_\w+", self.resolve(each)) for each in decorators):
            return True
        for target in map(self.resolve, statement.changes):
            if (
                _CONFIGURES.fullmatch(target)
                or target.partition(".")[0] in ("copyreg", "globals", "exec")
                or (target.startswith("torch.") and isinstance(statement.node, AssignmentNode))
            ):
                return not reads_outside(statement)
        return self.defines_operators(statement)

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        """Whether it matters although nothing names it. `own` has the user's own names."""
        if any(entry.module == "__future__" for entry in statement.imports):
            return True
        is_call = isinstance(statement.node, ast.Expr)
        for changed in statement.changes:
            name = changed.partition(".")[0]
            if name in own and (name == changed or not is_call or self.imports_binding(name)):
                return not reads_outside(statement)
        return self.configures_torch(statement)

    def is_harmless(self, statement: Statement, own: Collection[str]) -> bool:
        """Whether running it at import costs next to nothing and cannot fail elsewhere."""
        return isinstance(statement.node, DefinitionNode) or not (
            reads_outside(statement)
            or any(call.partition(".")[0] in own for call in statement.eager.calls)
        )

    def text_of(self, statement: Statement) -> str | None:
        """What to write in place of a kept statement; None for its own text."""
        return None

    def render(self, kept: Collection[Statement]) -> str:
        """The text without the other statements. What stays keeps its bytes and its line."""
        lines = split_lines(self.text)
        for group in self._lines_shared():
            staying = [statement for statement in group if statement in kept]
            if len(staying) == len(group) and not any(map(self.text_of, group)):
                continue
            start, end = first_line(group[0].written) - 1, group[-1].written.end_lineno or 0
            ending = "\r\n" if lines[start].endswith("\r\n") else "\n"
            texts = [self.text_of(s) or ast.unparse(s.node) for s in staying]
            joined = (ending if any("\n" in text for text in texts) else "; ").join(texts)
            lines[start:end] = [joined + ending, *[ending] * (end - start - 1)]
        gone = {n for s in self.statements if s not in kept for n in s.binds}
        gone -= {name for statement in kept for name in statement.binds}
        exported = [s for s in self.binders("__all__") if s in kept]
        if unlisted := sorted(
            n for n in gone if exported and re.search(f"['\"]{n}['\"]", self.text)
        ):
            lines.append(f"\n__all__ = [name for name in __all__ if name not in {unlisted}]\n")
        return "".join(lines)

    def _lines_shared(self) -> list[list[Statement]]:
        """The statements of the text, in groups that have no line in common."""
        written = set(self.tree.body)
        groups: list[list[Statement]] = []
        for statement in self.statements:
            if statement.written not in written:
                continue
            if groups and statement.written.lineno <= (groups[-1][-1].written.end_lineno or 0):
                groups[-1].append(statement)
            else:
                groups.append([statement])
        return groups
