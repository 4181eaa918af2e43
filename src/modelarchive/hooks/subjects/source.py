"""`Source`: a parsed module that an import hook edits."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeGuard, TypeVar

from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import COMPREHENSIONS
from modelarchive.syntax.scopes import Scopes
from modelarchive.syntax.splicing import Splicer

if TYPE_CHECKING:
    from modelarchive.hooks.subjects.meta import Meta

_Node = TypeVar("_Node", bound=ast.AST)


class Source:
    """A parsed module, and the edits that `commit` will make to it. All other text stays as it is.

    The tree is shared, and must not be edited.
    """

    def __init__(self, meta: Meta, module: Scopes, names: NameResolver) -> None:
        #: The hook's `Meta`.
        self.meta = meta
        #: The text, before the edits.
        self.text = module.text
        #: Its syntax tree.
        self.tree = module.tree
        #: The parent of each node.
        self.parents = module.parents
        self._module, self._names, self._splicer = module, names, Splicer(module.text)
        self._edits: list[tuple[int, int, int, str]] = []

    @property
    def strings(self) -> frozenset[str]:
        """The strings that the saved objects hold and the words that any module quotes.

        A name that the code computes is likely to be among them.
        """
        return frozenset(self.meta._context.strings())

    def nodes(self, kind: type[_Node], within: ast.AST | None = None) -> Iterator[_Node]:
        """The nodes of a kind, in the whole module or `within` one node."""
        candidates = self._module.nodes if within is None else ast.walk(within)
        return (node for node in candidates if isinstance(node, kind))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes around `node`, the innermost first."""
        return (parent for parent, _ in self._module.ancestors(node))

    def scope(self, node: ast.AST) -> ast.AST:
        """The function, class or module that `node` runs in."""
        scope = self._module.scope_of(node)
        return self.scope(scope) if isinstance(scope, COMPREHENSIONS) else scope

    def variables(self, scope: ast.AST) -> dict[str, list[ast.AST]]:
        """The statements and parameters that bind each name in a function, class or module."""
        return {name: [b.node for b in found] for name, found in self._module.table[scope].items()}

    def definitions(self, name: str, at: ast.AST) -> list[ast.AST]:
        """The statements and parameters that may have bound `name` when `at` runs."""
        return [binding.node for binding in self._names.bindings(self._module, name, at)]

    def resolve(self, node: ast.AST) -> str | None:
        """The dotted name that a node stands for, whatever its spelling."""
        return self._names.name(self._module, node)

    def is_builtin(self, node: ast.AST, *names: str) -> TypeGuard[ast.Name]:
        """Whether a node is one of these builtins, by its own name."""
        is_named = isinstance(node, ast.Name) and node.id in names
        return is_named and not self.definitions(vars(node)["id"], node)

    def span(self, node: ast.AST) -> tuple[int, int]:
        """Where a node starts and ends in `text`."""
        return self._splicer.span(node)

    def text_of(self, node: ast.AST) -> str:
        """A node's text, before the edits."""
        return self._splicer.text(node)

    def warn(self, node: ast.AST, message: str) -> None:
        """Record a doubt about a node's line."""
        self.meta.warn(message, line=vars(node)["lineno"])

    def splice(self, start: int, end: int, text: str) -> None:
        """Put `text` in place of a span."""
        self._edits.append((start, end, 0, text))

    def replace(self, node: ast.AST, text: str) -> None:
        """Put `text` in place of a node."""
        self.splice(*self.span(node), text)

    def rename_attribute(self, node: ast.Attribute, name: str) -> None:
        """Change what follows the last dot."""
        end = self.span(node)[1]
        self.splice(end - len(node.attr), end, name)

    def wrap(self, node: ast.AST, before: str, after: str) -> None:
        """Put text around a node. Wrapped nodes may nest, and may hold other edits."""
        start, end = self.span(node)
        self._edits += [
            (start, start, start - end, before),
            (end, end, -len(self.text) - start, after),
        ]

    def add_after(self, statement: ast.stmt, line: str) -> None:
        """Add a statement on the line after `statement`, which must start its own line."""
        end, splicer = self.span(statement)[1], self._splicer
        end += len(re.split(r"[\r\n]", self.text[end:], maxsplit=1)[0])
        self.splice(end, end, f"{splicer.newline}{splicer.indentation(statement) or ''}{line}")

    def commit(self) -> bool:
        """Write the edits to `meta.module_src`. Returns whether there were any."""
        pieces, position = [], 0
        for start, end, _, text in sorted(self._edits, key=lambda edit: edit[:3]):
            if start >= position:
                pieces += [self.text[position:start], text]
                position = end
        self.meta.module_src = "".join(pieces) + self.text[position:]
        return bool(self._edits)
