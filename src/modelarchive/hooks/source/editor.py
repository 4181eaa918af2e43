"""One module while it is being rewritten: its text, its names, and how edits are written."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from modelarchive.contents import SourceModule
from modelarchive.hooks.adapters.spelling import Imports, Speller, is_syntax
from modelarchive.hooks.operands.flow import Operands
from modelarchive.hooks.operands.kinds import Kind
from modelarchive.hooks.run.units import MigrationUnit
from modelarchive.hooks.source.branches import Branches
from modelarchive.hooks.source.sites import Sites
from modelarchive.hooks.subjects.terms import AdapterSource, Expression, Form, Invocation
from modelarchive.hooks.targets import GETITEM, is_under, top_level
from modelarchive.hooks.uses.chain import Chain
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.nodes import first_line, is_docstring
from modelarchive.syntax.parse import parse
from modelarchive.syntax.scopes import Binding, Scopes
from modelarchive.syntax.splicing import Splicer

#: Where an operator's result needs brackets.
_TIGHT = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute, ast.Starred, ast.Await)
_COMMENT = re.compile(r"#[^\r\n]*")


class Editor:
    """It is also what hooks know of the module: their `Surroundings`."""

    def __init__(
        self,
        module: SourceModule,
        scopes: Scopes,
        key: str,
        unit: MigrationUnit,
        codebases: Codebases,
    ) -> None:
        self.module, self.scopes, self.unit = module, scopes, unit
        self._key, self._codebases = key, codebases
        self.program, self.store = codebases.program(key), codebases.store(key)
        self.sites = Sites(scopes, self.program, unit.run.libraries)
        self.branches = Branches(scopes, self.program, unit)
        self.splicer = Splicer(scopes.text)
        self.imports = Imports(self.store, scopes.variables, "_")
        #: What each import that was rewritten now binds. None if it was dropped.
        self.rebound: dict[tuple[ast.AST, str], str | AdapterSource | None] = {}
        #: What the dropped imports named.
        self.dropped: set[str] = set()
        self._hooked: dict[str, bool] = {}

    @property
    def tree(self) -> ast.Module:
        return self.scopes.tree

    @property
    def trees(self) -> Mapping[str, ast.Module]:
        return self._codebases.trees(self._key)

    @property
    def library(self) -> str | None:
        return self.module.part.library if self.module.part else None

    @property
    def array_attributes(self) -> frozenset[tuple[str, str]]:
        return self._codebases.saved.array_attributes

    def text_of(self, node: ast.expr) -> str:
        if node not in self.scopes.parents:
            return ast.unparse(node)
        if isinstance(node, ast.Slice):
            parts = (node.lower, node.upper, *([node.step] if node.step else []))
            spelled = ", ".join(self.text_of(part) if part else "None" for part in parts)
            return f"{self.spell('builtins.slice', node)}({spelled})"
        text = self.splicer.text(node)
        if isinstance(node, ast.Tuple) and (
            any(isinstance(item, ast.Slice) for item in node.elts)
            or (node.elts and self.splicer.span(node)[0] == self.splicer.span(node.elts[0])[0])
        ):
            return f"({', '.join(map(self.text_of, node.elts))}{',' * (len(node.elts) == 1)})"
        is_bare = isinstance(node, ast.Yield | ast.YieldFrom | ast.NamedExpr) or (
            isinstance(node, ast.Tuple) and not _is_bracketed(text)
        )
        return f"({text})" if is_bare else text

    def _home(self, node: ast.AST) -> Scopes | None:
        return (
            self.scopes if node in self.scopes.parents else self._codebases.owner(self._key, node)
        )

    def _operands(self, node: ast.AST) -> Operands | None:
        return self._codebases.operands(self._key, home) if (home := self._home(node)) else None

    def name_of(self, node: ast.expr) -> str | None:
        return self.program.name(home, node) if (home := self._home(node)) else None

    def type_of(self, node: ast.expr) -> str | None:
        return found.of(node).type if (found := self._operands(node)) else None

    def kind_of(self, node: ast.expr) -> Kind:
        return found.of(node).kind if (found := self._operands(node)) else Kind.ANY

    def uses_of(self, node: ast.expr, through: Collection[str]) -> set[str]:
        return found.uses.reached(node, through) if (found := self._operands(node)) else {"unknown"}

    def strings_of(self, node: ast.expr, in_source: bool = True) -> set[str]:
        """The strings that it may be. If that cannot be followed, those that the file holds."""
        guesses = self.unit.run.strings if in_source else lambda: self._codebases.saved.strings
        return found.strings(node, guesses) if (found := self._operands(node)) else set(guesses())

    def values_of(self, node: ast.expr) -> list[ast.expr] | None:
        if not isinstance(node, ast.Name) or (home := self._home(node)) is None:
            return None
        bindings = self.program.bindings(home, node.id, node)
        values = [binding.value for binding in bindings if binding.value is not None]
        return values if values and len(values) == len(bindings) else None

    def is_alias(self, node: ast.AST) -> bool:
        """Whether `node` is only given another name, whose own calls are found."""
        parent = self.scopes.parents[node]
        if not (isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name)):
            return False
        scope = self.scopes.scope_of(parent)
        bindings = self.scopes.table[scope].get(parent.targets[0].id, ())
        return len(bindings) == 1 and not isinstance(scope, ast.ClassDef)

    def is_hooked(self, name: str) -> bool:
        """Whether any hook is due for a dotted name, or for a method given as `.name`."""
        if name not in self._hooked:
            index = self.unit.run.index
            matches = index.method_matches(name[1:]) if name[0] == "." else index.matches(name)
            self._hooked[name] = any(self.unit.is_due(match.hook) for match in matches)
        return self._hooked[name]

    def is_gone(self, name: str) -> bool:
        if self.store.is_archived(name):
            return self._codebases.lacks(self._key, name)
        return self.unit.run.libraries.is_gone(name)

    def expression(self, node: ast.expr) -> Expression:
        return Expression(node, self)

    def invocation(self, target: str, call: ast.Call | None, *first: ast.expr) -> Invocation:
        args = [*first, *(call.args if call else ())]
        keywords = enumerate(call.keywords if call else ())
        kwargs = {k.arg or f"**{index}": self.expression(k.value) for index, k in keywords}
        return Invocation(target, tuple(map(self.expression, args)), kwargs)

    def place(self, node: Any) -> str:
        return f"{self.module.path}:{node.lineno}"

    def chain(self, node: ast.AST, form: Form) -> Chain:
        return Chain(self.unit, self.store, self.place(node), form, self, node)

    def speller(self, at: ast.AST) -> Speller:
        return Speller(lambda target: self.spell(target, at))

    def binds(self, binding: Binding) -> str | AdapterSource | None:
        """What an import's variable stands for, once the module is rewritten."""
        imported = binding.imported
        return self.rebound.get((binding.node, binding.name), imported.target if imported else None)

    @cached_property
    def _imported(self) -> list[Binding]:
        variables = (found for scope in self.scopes.table.values() for found in scope.values())
        return [b for bindings in variables for b in bindings if b.imported and b.name != "*"]

    def spell(self, target: str | AdapterSource, at: ast.AST) -> str:
        """The shortest way to name `target` at a node, by the module's own imports if they can."""
        options = []
        for binding in self._imported:
            bound = self.binds(binding)
            is_prefix = (
                isinstance(bound, str) and isinstance(target, str) and is_under(target, bound)
            )
            if (is_prefix or bound == target) and self._holds(binding.name, bound, at):
                rest = str(target).removeprefix(str(bound)) if is_prefix else ""
                options.append(binding.name + rest)
        if isinstance(target, AdapterSource):
            return options[0] if options else self.imports.definition(target)
        bare = target.removeprefix("builtins.")
        if bare != target and not self.program.bindings(self.scopes, top_level(bare), at):
            return bare
        module, top = self.store.module_of(target), top_level(target)
        if module == self.module.name and not self.program.bindings(self.scopes, top, at):
            return target[len(module) + 1 :]
        if options and self._is_loaded(module):
            return min(options, key=len)
        is_free = top not in self.scopes.variables or self._holds(top, top, at)
        return self.imports.name(target, is_free)

    def _holds(self, variable: str, value: object, at: ast.AST) -> bool:
        bindings = self.program.bindings(self.scopes, variable, at)
        return bool(bindings) and all(self.binds(binding) == value for binding in bindings)

    def _is_loaded(self, module: str) -> bool:
        for binding in self._imported:
            assert binding.imported is not None
            loads = self.rebound.get(
                (binding.node, binding.name), binding.imported.candidates()[-1]
            )
            if isinstance(loads, str) and module in lineage(loads):
                return True
        return False

    def write(self, node: Any, text: str, chain: Chain, is_operator: bool = False) -> None:
        """Put `text` in place of `node`, and report it as the work of the chain's hooks."""
        start, end = self.splicer.span(node)
        before = self.splicer.original[start:end]
        if not self._can_edit(node, before, text):
            message = "this could not be rewritten inside an f-string."
            self.unit.doubt(self.place(node), message, chain.edits[0])
            return
        parent = self.scopes.parents[node]
        is_tight = isinstance(parent, _TIGHT) or node in (
            getattr(parent, "func", None),
            parent.value if isinstance(parent, ast.Subscript) else None,
        )
        source = self.splicer.original
        in_brackets = source[start - 1 : start] == "(" and source[end : end + 1] == ")"
        was_operator = isinstance(node, ast.BinOp | ast.Compare | ast.UnaryOp)
        if is_operator and is_tight and not (in_brackets and was_operator):
            text = f"({text})"
        sheds = in_brackets and was_operator and is_tight and not is_operator
        if text != self.splicer.text(node):
            self.splicer.replace(node, text, margin=int(sheds))
            self.report(node, before, text, chain)

    def report(self, node: Any, before: str, after: str, chain: Chain) -> None:
        description = f"{_brief(before)} -> {_brief(after) or 'nothing'}"
        for hook in dict.fromkeys(chain.edits):
            self.unit.change(hook, self.module.path, node.lineno, description)

    def _can_edit(self, node: ast.AST, before: str, after: str) -> bool:
        """Before Python 3.12, positions in an f-string may be off, and its quotes cannot nest."""
        strings = [p for p, _ in self.scopes.ancestors(node) if isinstance(p, ast.JoinedStr)]
        if not strings or sys.version_info >= (3, 12):
            return True
        try:
            is_there = ast.dump(parse(before).body[0].value) == ast.dump(node)  # type: ignore[attr-defined]
        except (SyntaxError, AttributeError, IndexError):
            return False
        outer = self.splicer.text(strings[-1])
        return is_there and outer[-1] not in set(after) - set(before) and "\\" not in after

    def write_call(self, node: ast.expr, new: Invocation, chain: Chain, callee: str = "") -> None:
        speller = self.speller(node)
        if is_syntax(new):
            self.write(node, speller.invocation(new), chain, is_operator=new.target != GETITEM)
        else:
            arguments = self._laid_out(node, speller.arguments(new))
            self.write(node, f"{callee or speller.callee(new)}({arguments})", chain)

    def _laid_out(self, node: ast.expr, pieces: list[str]) -> str:
        """New arguments in the places of the old, keeping line breaks and comments."""
        end = self.splicer.span(node)[1]
        if isinstance(node, ast.BinOp) and len(pieces) == 2:
            gap = self.splicer.original[
                self.splicer.span(node.left)[1] : self.splicer.span(node.right)[0]
            ]
            breaks = re.findall(r"(?:[ \t]*#[^\r\n]*)?(?:\r\n|\r|\n)[ \t]*", gap)
            return f"{pieces[0]},{''.join(breaks) or ' '}{pieces[1]}"
        if not isinstance(node, ast.Call) or node.lineno == node.end_lineno:
            return ", ".join(pieces)
        slots = sorted(map(self.splicer.span, [*node.args, *node.keywords]))
        edges = [self.splicer.span(node.func)[1], *(edge for slot in slots for edge in slot), end]
        gaps = [self.splicer.original[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)]
        brackets = re.sub(r"[^()]", "", _COMMENT.sub("", "\n".join(gaps)))
        if not (slots and pieces and brackets == "()" and gaps[0].lstrip().startswith("(")):
            return ", ".join(pieces)
        gaps[0], gaps[-1] = gaps[0].lstrip()[1:], gaps[-1][:-1]
        is_method = isinstance(node.func, ast.Attribute) and len(pieces) > len(slots)
        if is_method and pieces[0] == self.text_of(node.func.value):  # type: ignore[attr-defined]
            gaps[0] = f"{pieces.pop(0)},{gaps[0] or ' '}"
        separators = [*gaps[:-1], *[", "] * len(pieces)]
        return "".join(map(str.__add__, separators, pieces)) + gaps[-1]

    def result(self) -> str:
        """The module's text, with the imports that the edits need."""
        body, lines = self.tree.body, self.imports.lines
        if not lines:
            return self.splicer.result(0, "")
        return self.splicer.result(*imports_position(body, self.splicer, lines))


def imports_position(body: list[ast.stmt], splicer: Splicer, lines: list[str]) -> tuple[int, str]:
    """Where in a module `lines` go, and as what text."""
    count = 1 if body and is_docstring(body[0]) else 0
    while count < len(body) and _is_plain_import(body[count]):
        count += 1
    newline = splicer.newline
    if count == 0 and body:
        return splicer.line_start(first_line(body[0])), newline.join(lines) + newline
    if count == len(body):
        ends_line = splicer.original.endswith(("\n", "\r")) or not splicer.original
        return len(splicer.original), ("" if ends_line else newline) + newline.join(lines) + newline
    last, following = body[count - 1], body[count]
    if following.lineno == last.end_lineno:
        return splicer.span(following)[0], "; ".join(lines) + "; "
    return splicer.line_start((last.end_lineno or 0) + 1), newline.join(lines) + newline


def _is_plain_import(statement: ast.stmt) -> bool:
    """An import that cannot lead back into the module before the added ones have run."""
    if isinstance(statement, ast.Import):
        tops = [top_level(alias.name) for alias in statement.names]
    elif isinstance(statement, ast.ImportFrom) and not statement.level:
        tops = [top_level(statement.module or "")]
    else:
        return False
    return all(top in ("torch", "numpy") or top in sys.stdlib_module_names for top in tops)


def _is_bracketed(text: str) -> bool:
    """Whether the brackets at both ends of a tuple are a pair."""
    try:
        return len(parse(f"[{text}\n]").body[0].value.elts) == 1 and text.endswith(")")  # type: ignore[attr-defined]
    except SyntaxError:
        return False


def _brief(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 70 else text[:67] + "..."
