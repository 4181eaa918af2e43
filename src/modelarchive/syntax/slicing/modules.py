"""A module as the slicer sees it: statements that can be kept or left out."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator

from modelarchive.syntax.imports import Import, is_main_guard
from modelarchive.syntax.nodes import (
    AssignmentNode,
    DefinitionNode,
    FunctionNode,
    dotted_name,
    first_line,
    futures_of,
    in_scope,
)
from modelarchive.syntax.parse import parse, split_lines
from modelarchive.syntax.slicing.statements import AccessPath, CodeUses, Statement, analyse

#: Names whose values come from the command line, the environment or the user.
_OUTSIDE = frozenset({"parse_args", "parse_known_args", "argv", "environ", "getenv", "input"})
_READS_FILES = re.compile(r"open|load(_\w+|txt)?|read(_\w+)?|fromfile|from_pretrained")
#: Calls of torch and NumPy that change how later code behaves.
_CONFIGURES = re.compile(r"(torch|numpy)\.(.*\b(set_|register|backends|library|load_library).*)")


def words(statement: Statement) -> set[str]:
    """The names and attributes in what a statement runs at import."""
    return statement.eager.attributes | {path[0] for path, _ in statement.eager.uses}


def reads_outside(statement: Statement) -> bool:
    """Whether running it again elsewhere would read other arguments, variables or files."""
    return not _OUTSIDE.isdisjoint(words(statement)) or any(
        _READS_FILES.fullmatch(call.rpartition(".")[2]) for call in statement.eager.calls
    )


class SlicedModule:
    """An imported module. What it does at import is kept unless it is plainly not needed."""

    #: Whether statements that nothing needs stay, where they cost nothing.
    is_imported = True

    def __init__(self, name: str, text: str, is_package: bool = False) -> None:
        self.name, self.text, self.is_package = name, text, is_package
        self.package = name if is_package else name.rpartition(".")[0]
        self.tree = parse(text, name)
        self.futures = futures_of(self.tree)
        self.index()

    def index(self) -> None:
        """Analyse `tree` as it is now."""
        self.statements: list[Statement] = []
        self._binders: dict[str, list[Statement]] = {}
        self._changers: dict[str, list[Statement]] = {}
        for node in self._top_level():
            self.add(node)

    def _top_level(self) -> Iterable[ast.stmt]:
        return self.tree.body

    def add(self, node: ast.stmt) -> list[Statement]:
        lazy = self.is_imported and "annotations" in self.futures
        added = list(analyse(node, self.package, lazy))
        for statement in added:
            self.statements.append(statement)
            for name in statement.binds:
                self._binders.setdefault(name, []).append(statement)
            for name in {changed.partition(".")[0] for changed in statement.changes}:
                self._changers.setdefault(name, []).append(statement)
            for decorator in getattr(node, "decorator_list", ()):
                # `@f.register` adds to the function `f`.
                name, _, method = (
                    dotted_name(getattr(decorator, "func", decorator)) or ""
                ).partition(".")
                if method and any(isinstance(s.node, DefinitionNode) for s in self.binders(name)):
                    self._changers.setdefault(name, []).append(statement)
        return added

    def names(self) -> list[str]:
        return sorted(self._binders)

    def binders(self, name: str) -> list[Statement]:
        return self._binders.get(name, [])

    def imports_binding(self, name: str) -> list[Import]:
        return [i for binder in self.binders(name) for i in binder.imports if i.binds == name]

    def changers(self, name: str) -> list[Statement]:
        """The statements that alter the value of one of the module's own names."""
        return [] if self.imports_binding(name) else self._changers.get(name, [])

    def stars(self) -> list[tuple[Statement, Import]]:
        return [(s, entry) for s in self.statements for entry in s.imports if entry.name == "*"]

    def may_take(self, name: str, star: Import) -> bool:
        """Whether `name` can have come from this `import *`."""
        return True

    def resolve(self, dotted: str) -> str:
        """A dotted name with its first part replaced by what was imported as that."""
        first, dot, rest = dotted.partition(".")
        imports = self.imports_binding(first)
        return imports[-1].target + dot + rest if imports else dotted

    def providers(self, path: AccessPath, core: bool, deferred: bool) -> list[Statement]:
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

    def defines_operators(self, statement: Statement) -> bool:
        paths = [".".join(path) for path, _ in statement.eager.uses]
        for changed in statement.changes:
            # `library.define(...)`, after `library = torch.library.Library(...)`.
            for binder in self.binders(changed.partition(".")[0]):
                if isinstance(binder.node, AssignmentNode):
                    paths += [".".join(path) for path, _ in binder.eager.uses]
        return any(re.match(r"torch\.(library|ops\.load_library)", self.resolve(p)) for p in paths)

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        """Whether it matters although nothing names it. `own` has the user's own names."""
        if any(entry.module == "__future__" for entry in statement.imports):
            return True
        is_call = isinstance(statement.node, ast.Expr)
        for changed in statement.changes:
            target, name = self.resolve(changed), changed.partition(".")[0]
            if (
                _CONFIGURES.fullmatch(target)
                or target.partition(".")[0] in ("copyreg", "globals", "exec")
                or (target.startswith("torch.") and isinstance(statement.node, AssignmentNode))
                or (name in own and (name == changed or not is_call or target != changed))
            ):
                return not reads_outside(statement)
        return self.defines_operators(statement)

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


class Script(SlicedModule):
    """A script or notebook. What it does when it runs is its training, and is left out."""

    is_imported = False

    def _top_level(self) -> Iterator[ast.stmt]:
        pending = self.tree.body[::-1]
        while pending:
            node = pending.pop()
            declares = any(
                isinstance(part, DefinitionNode | ast.Import | ast.ImportFrom)
                for part in in_scope([node])
            )
            blocks = list(_blocks(node))
            if blocks and (is_main_guard(node) or (declares and not self._stays_whole(node))):
                pending += [child for block in blocks for child in block][::-1]
            else:
                yield node

    def _stays_whole(self, node: ast.stmt) -> bool:
        """Whether a compound statement only chooses among imports and definitions."""
        return isinstance(node, ast.Try | ast.If) and all(
            isinstance(child, DefinitionNode | ast.Import | ast.ImportFrom | ast.Pass | ast.Raise)
            or (isinstance(child, ast.Assign) and not isinstance(child.value, ast.Call))
            or (isinstance(child, ast.Expr) and ast.unparse(child).startswith(("print", "warn")))
            or self._stays_whole(child)
            for block in _blocks(node)
            for child in block
        )

    def changers(self, name: str) -> list[Statement]:
        is_definition = any(isinstance(s.node, DefinitionNode) for s in self.binders(name))
        return [
            statement
            for statement in super().changers(name)
            if not is_definition or isinstance(statement.node, DefinitionNode | AssignmentNode)
        ]

    def is_essential(self, statement: Statement, own: Collection[str]) -> bool:
        futures = any(entry.module == "__future__" for entry in statement.imports)
        return futures or self.defines_operators(statement)

    def reflected(self) -> Iterable[str]:
        return [n for n in self.names() if isinstance(self.binders(n)[-1].node, DefinitionNode)]

    def render(self, kept: Collection[Statement]) -> str:
        lines = split_lines(self.text)
        text, previous = "", None
        for statement in self._in_order(kept):
            spaced = isinstance(statement.node, DefinitionNode) or isinstance(
                previous, DefinitionNode
            )
            text += "\n\n" * (spaced and bool(text))
            text += (self.text_of(statement) or own_text(statement.node, lines)).rstrip() + "\n"
            previous = statement.node
        return text

    def _in_order(self, kept: Collection[Statement]) -> list[Statement]:
        """Each after what it reads at import. A notebook's cells may have run in any order."""
        ordered: dict[Statement, None] = {}
        entered: set[Statement] = set()

        def place(statement: Statement) -> None:
            if statement in kept and statement not in entered:
                entered.add(statement)
                for code in [statement.eager, *self.called_by(statement.eager)]:
                    for path, _ in code.uses:
                        if not any(binder in ordered for binder in self.binders(path[0])):
                            for binder in self.binders(path[0]):
                                place(binder)
                ordered[statement] = None

        def rank(statement: Statement) -> int:
            if isinstance(statement.node, ast.Import | ast.ImportFrom):
                return 0 if getattr(statement.node, "module", "") == "__future__" else 1
            return 2 if self.text_of(statement) else 3

        for statement in sorted(self.statements, key=rank):
            place(statement)
        return list(ordered)


def _blocks(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    if not isinstance(node, DefinitionNode):
        for part in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
            for name in ("body", "orelse", "finalbody"):
                yield from filter(None, [getattr(part, name, None)])


def own_text(node: ast.stmt, lines: list[str]) -> str:
    """A statement as it was written, moved to the margin; or spelled anew where that fails."""
    if isinstance(node, DefinitionNode | ast.Try | ast.If):
        text = textwrap.dedent("".join(lines[first_line(node) - 1 : node.end_lineno]))
        try:
            if [ast.dump(parsed) for parsed in parse(text).body] == [ast.dump(node)]:
                return text
        except SyntaxError:
            pass
    return ast.unparse(node)
