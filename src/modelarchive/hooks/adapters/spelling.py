"""Writing terms as Python source, with the imports that they need."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable

from modelarchive.hooks.adapters.store import Store
from modelarchive.hooks.subjects.terms import AdapterSource, Expression, Invocation, Reference, Term
from modelarchive.hooks.targets import GETITEM, INFIX, OPERATORS, PREFIX, last_part, top_level

_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.Tuple, ast.Dict, ast.Set)


class Imports:
    """The import statements that a module gains, under names that it does not use yet."""

    def __init__(self, store: Store, taken: set[str], prefix: str = "") -> None:
        self.lines: list[str] = []
        self._store, self._taken, self._prefix = store, set(taken), prefix
        self._names: dict[object, str] = {}

    def fresh(self, wanted: str) -> str:
        stem = self._prefix + wanted.strip("_") if self._prefix else wanted
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def add(self, line: str) -> None:
        if line not in self.lines:
            self.lines.append(line)

    def definition(self, definition: AdapterSource) -> str:
        module = self._store.place(definition)
        if module not in self._names:
            name = self._names[module] = self.fresh(definition.name)
            alias = "" if name == definition.name else f" as {name}"
            self.add(f"from {module} import {definition.name}{alias}")
        return self._names[module]

    def name(self, dotted: str, top_is_free: bool = True) -> str:
        """Import what `dotted` needs. `top_is_free` if `import top` would overwrite nothing."""
        module = self._store.module_of(dotted)
        if top_is_free:
            self._taken.add(top_level(module))
            self.add(f"import {module}")
            return dotted
        if module not in self._names:
            self._names[module] = self.fresh(last_part(module))
            self.add(f"import {module} as {self._names[module]}")
        return self._names[module] + dotted.removeprefix(module)


class Speller:
    def __init__(
        self,
        name: Callable[[str | AdapterSource], str],
        expression: Callable[[Expression], str] = lambda expression: expression.source,
    ) -> None:
        self.name, self._expression = name, expression

    def term(self, term: Term) -> str:
        if isinstance(term, Expression):
            return self._expression(term)
        if isinstance(term, Reference | AdapterSource):
            return self.name(term.name if isinstance(term, Reference) else term)
        if isinstance(term, Invocation):
            return self.invocation(term)
        if isinstance(term, tuple):
            return "(" + ", ".join(map(self.term, term)) + ("," * (len(term) == 1)) + ")"
        if isinstance(term, list):
            return "[" + ", ".join(map(self.term, term)) + "]"
        if isinstance(term, dict):
            return "{" + ", ".join(f"{self.term(k)}: {self.term(v)}" for k, v in term.items()) + "}"
        if isinstance(term, slice):
            return self.invocation(Invocation("builtins.slice", (term.start, term.stop, term.step)))
        if isinstance(term, float) and not math.isfinite(term):
            return self.invocation(Invocation("builtins.float", (repr(term),)))
        return "..." if term is Ellipsis else repr(term)

    def operand(self, term: Term, is_receiver: bool = False) -> str:
        """`term`, in brackets unless it binds tighter than any operator."""
        text = self.term(term)
        try:
            node = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError):
            return f"({text})"
        is_constant = isinstance(node, ast.Constant) and not (is_receiver and text[0].isdigit())
        return text if is_constant or isinstance(node, _ATOMS) else f"({text})"

    def arguments(self, use: Invocation) -> list[str]:
        """Without the receiver, if it is a method."""
        keywords = [
            ("**" if key.startswith("**") else f"{key}=") + self.term(value)
            for key, value in use.kwargs.items()
        ]
        return [*map(self.term, use.args[use.is_method :]), *keywords]

    def callee(self, use: Invocation) -> str:
        if use.is_method:
            return f"{self.operand(use.args[0], is_receiver=True)}.{use.target}"
        return self.name(use.target)

    def invocation(self, use: Invocation) -> str:
        if not is_syntax(use):
            return f"{self.callee(use)}({', '.join(self.arguments(use))})"
        if use.target == GETITEM:
            return self.subscript(*use.args)
        operands = list(map(self.operand, use.args))
        if isinstance(use.target, str) and use.target in PREFIX:
            return PREFIX[use.target] + operands[0]
        return f" {INFIX[str(use.target)]} ".join(operands)

    def subscript(self, container: Term, index: Term) -> str:
        if isinstance(index, tuple) and index:
            text = ", ".join(map(self._index, index)) + "," * (len(index) == 1)
        else:
            text = self._index(index)
        return f"{self.operand(container)}[{text}]"

    def _index(self, term: Term) -> str:
        """A slice is shown as `slice(a, b)` elsewhere, and as `a:b` here."""
        node = term.node if isinstance(term, Expression) else None
        text = self.term(term)
        if isinstance(node, ast.Slice) and text == term.source:
            parts = (node.lower, node.upper, *([node.step] if node.step else []))
            return ":".join(term.part(part).source if part else "" for part in parts)
        return text


def is_syntax(use: Invocation) -> bool:
    """Whether `use` is written with an operator's sign, or with square brackets."""
    target = use.target
    return (
        isinstance(target, str)
        and (target in INFIX or target in PREFIX or target == GETITEM)
        and len(use.args) == OPERATORS[target]
        and not use.kwargs
        and not any(isinstance(getattr(arg, "node", None), ast.Starred) for arg in use.args)
    )
