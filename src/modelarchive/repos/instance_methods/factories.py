"""Writes a function that binds a method as its patch did, to stand at the end of that module."""

from __future__ import annotations

import ast
from collections.abc import Callable

from modelarchive.syntax.nodes import (
    FUNCTIONS,
    NOT_LITERAL,
    dotted_name,
    first_line,
    literal_value,
)
from modelarchive.syntax.parse import split_lines
from modelarchive.syntax.scopes import Binding, Scopes, start_of

_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Unrecoverable(Exception):
    """Says why, as a clause."""


class Factory:
    """It is called on an instance that has no attributes yet, since the method is one of them.

    `instance` is how the patch at `site` spells the object. `is_plain_method` tells whether a
    name is a method of its class that nothing but this patch has replaced.
    """

    def __init__(
        self,
        module: Scopes,
        raw_text: str,
        site: ast.AST,
        instance: ast.expr | None,
        is_plain_method: Callable[[str], bool],
    ) -> None:
        self._module, self._lines, self._site = module, split_lines(raw_text), site
        self._is_plain_method = is_plain_method
        #: The variable that holds the instance, with its scope.
        self._held = self._variable(instance) if isinstance(instance, ast.Name) else None
        roots = (each for each in ast.walk(instance or site) if isinstance(each, ast.Name))
        self._roots = {self._variable(each) for each in roots if instance}
        self._parameter = "instance"
        while self._parameter in module.variables:
            self._parameter += "_"
        self._statements: dict[tuple[ast.AST, str], str | ast.FunctionDef] = {}
        self._seen: set[ast.AST] = set()

    def binding(self, function: ast.expr, name: str) -> str:
        """The text of a factory called `name`, which binds the value of `function`."""
        self._supply(function)
        spelled = dotted_name(function) or f"({ast.unparse(function)})"
        return self._text(name, f"{spelled}.__get__({self._parameter})")

    def binding_definition(self, function: ast.FunctionDef, name: str) -> str:
        self._supply_variable(self._module.scope_of(function), function.name, function)
        return self._text(name, f"{function.name}.__get__({self._parameter})")

    def inheriting(self, cls: ast.ClassDef, method: str, name: str) -> str:
        if self._module.scope_of(cls) is not self._module.tree:
            raise Unrecoverable(f"its class {cls.name} is not at the top of its module")
        return self._text(name, f"super({cls.name}, {self._parameter}).{method}")

    def _text(self, name: str, result: str) -> str:
        """A definition keeps its own lines, so the others take its indentation."""
        parts = list(self._statements.values())
        copied = {each: self._lines_of(each) for each in parts if not isinstance(each, str)}
        margins = {text[: len(text) - len(text.lstrip())] for text in copied.values()}
        if len(margins) > 1:
            raise Unrecoverable("it uses functions from several enclosing blocks")
        margin = margins.pop() if margins else "    "
        body = [f"{margin}{each}\n" if isinstance(each, str) else copied[each] for each in parts]
        return f"\n\ndef {name}({self._parameter}):\n{''.join(body)}{margin}return {result}\n"

    def _lines_of(self, function: ast.FunctionDef) -> str:
        lines = self._lines[first_line(function) - 1 : function.end_lineno]
        # One from the top level needs a margin. Only a string's own lines must go without.
        texts = (n for n in ast.walk(function) if isinstance(n, ast.Constant | ast.JoinedStr))
        inside = {at for n in texts for at in range(n.lineno + 1, (n.end_lineno or 0) + 1)}
        if not function.col_offset:
            margin = "\t" if any(line.startswith("\t") for line in lines) else "    "
            numbered = enumerate(lines, first_line(function))
            lines = [line if at in inside else margin + line for at, line in numbered]
        return "".join(lines).rstrip() + "\n"

    def _variable(self, name: ast.Name) -> tuple[ast.AST, str]:
        table = self._module.table
        scopes = (each for each in self._module.visible_scopes(name) if name.id in table[each])
        return next(scopes, self._module.tree), name.id

    def _supply(self, code: ast.AST) -> None:
        """Give a value to each variable that `code` takes from around it."""
        inner = set(ast.walk(code))
        in_class = self._module.enclosing_class(code) is not None
        for node in ast.walk(code):
            word = getattr(node, "attr", None) or getattr(node, "id", "")
            is_private = word.startswith("__") and not word.endswith("__")
            is_bare_super = isinstance(node, ast.Call) and ast.unparse(node) == "super()"
            if in_class and (is_private or is_bare_super or word == "__class__"):
                raise Unrecoverable("it means something else outside the class that it is in")
            if isinstance(node, ast.Name) and (variable := self._variable(node))[0] not in inner:
                if variable == self._held and not self._is_deferred(node, inner):
                    method = getattr(self._module.parents[node], "attr", "")
                    if not self._is_plain_method(method):
                        raise Unrecoverable(f"defining it reads {node.id}")
                self._supply_variable(*variable, node)

    def _is_deferred(self, node: ast.AST, inner: set[ast.AST]) -> bool:
        """Whether it is read only once the method is called."""
        return any(
            isinstance(s, FUNCTIONS) and s in inner for s in self._module.visible_scopes(node)
        )

    def _supply_variable(self, scope: ast.AST, name: str, at: ast.AST) -> None:
        bindings = self._module.table[scope].get(name, [])
        if (scope, name) in self._statements or any(each.node in self._seen for each in bindings):
            return
        is_redefined = len(bindings) > 1 and any(type(b.node) is ast.FunctionDef for b in bindings)
        if scope is self._module.tree and not (
            is_redefined or self._rests_on_instance(name, set())
        ):
            return
        if len(bindings) > 1 and self._module.scope_of(at) is scope and at in self._in_site():
            bindings = self._module.reaching(name, at)
        if len(bindings) != 1 or (text := self._statement(scope, bindings[0])) is None:
            raise Unrecoverable(f"it uses the variable {name}, whose value the file does not hold")
        if any(name == other for _, other in self._statements):
            raise Unrecoverable(f"it uses two variables that are named {name}")
        self._statements[scope, name] = text

    def _in_site(self) -> set[ast.AST]:
        return set(ast.walk(self._site))

    def _rests_on_instance(self, name: str, seen: set[str]) -> bool:
        """A script's global may be the model itself, and running the script makes another."""
        tree = self._module.tree
        if (tree, name) in self._roots or name in seen:
            return name not in seen
        seen.add(name)
        return any(
            self._variable(node)[0] is tree and self._rests_on_instance(node.id, seen)
            for binding in self._module.table[tree].get(name, ())
            for node in ast.walk(binding.node)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        )

    def _statement(self, scope: ast.AST, binding: Binding) -> str | ast.FunctionDef | None:
        """What gives a variable the one value that it had. None if nothing can."""
        name, node, value = binding.name, binding.node, binding.value
        if isinstance(node, ast.FunctionDef):
            self._seen.add(node)
            self._supply(node)
            return node
        if binding.imported is not None:
            return ast.unparse(node)
        if value is not None and _is_constant(value):
            return f"{name} = {ast.unparse(value)}"
        # Every function that a loop defines sees the values of its last round.
        if self._is_in_loop(node, scope):
            return None
        if (scope, name) == self._held:
            return f"{name} = {self._parameter}"
        match value:
            case ast.Attribute(value=ast.Name() as owner, attr=method) if (
                self._variable(owner) == self._held
                and self._is_plain_method(method)
                and binding.position <= start_of(self._site)
            ):
                return f"{name} = type({self._parameter}).{method}.__get__({self._parameter})"
            case ast.Lambda() | ast.Name():
                self._seen.add(node)
                self._supply(value)
                return f"{name} = {ast.unparse(value)}"
        return None

    def _is_in_loop(self, node: ast.AST, scope: ast.AST) -> bool:
        around = (parent for parent, _ in self._module.ancestors(node))
        return any(
            isinstance(each, _LOOPS) and self._module.scope_of(each) is scope for each in around
        )


def _is_constant(value: ast.expr) -> bool:
    """A list may have been changed since."""
    has_list = any(isinstance(node, ast.List | ast.Dict | ast.Set) for node in ast.walk(value))
    return literal_value(value) is not NOT_LITERAL and not has_list
