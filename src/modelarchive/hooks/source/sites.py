"""Every place in a module at which a name, a method or an operator is used."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from modelarchive.hooks.run.libraries import Libraries
from modelarchive.hooks.subjects.terms import Form
from modelarchive.syntax.names import Meaning, NameResolver
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.scopes import Scopes

_TAKE_FUNCTIONS = ("builtins.map", "functools.partial", "functools.reduce")
_TYPE_TESTS = ("builtins.isinstance", "builtins.issubclass", "builtins.super")


@dataclass(frozen=True)
class NameSite:
    """A dotted name. `node` is the call if it is called, and else the name itself."""

    node: ast.expr
    spelling: ast.expr
    meaning: Meaning
    form: Form


def owner_of_table(table: ast.expr, name_of: Callable[[ast.expr], str | None]) -> ast.expr | None:
    """The `x` of `dir(x)`, `vars(x)` or `x.__dict__`."""
    match table:
        case ast.Attribute(value=owner, attr="__dict__"):
            return owner
        case ast.Call(func=function, args=[owner]):
            return owner if name_of(function) in ("builtins.vars", "builtins.dir") else None
    return None


class Sites:
    def __init__(self, module: Scopes, program: NameResolver, libraries: Libraries) -> None:
        self.module, self.program, self._libraries = module, program, libraries

    def names_ending_at(self, node: ast.expr) -> Iterator[NameSite]:
        """If `node` is a whole dotted name: that name, then each that it starts with."""
        parent = self.module.parents[node]
        if isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load):
            return
        is_whole = not isinstance(parent, ast.Attribute)
        while meaning := self.program.meaning(self.module, node):
            if is_whole:
                call = self.call_of(node)
                yield NameSite(call or node, node, meaning, self.form_of(node))
            elif not self.is_module(meaning.name):
                yield NameSite(node, node, meaning, Form.MENTION)
            if not isinstance(node, ast.Attribute):
                break
            node, is_whole = node.value, False

    def is_module(self, name: str) -> bool:
        module, rest = self.program.split(name)
        return not rest if module else self._libraries.is_module(name)

    def call_of(self, node: ast.AST) -> ast.Call | None:
        parent = self.module.parents[node]
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def form_of(self, node: ast.expr) -> Form:
        if (call := self.call_of(node)) is not None:
            starred = any(isinstance(arg, ast.Starred) for arg in call.args)
            return (
                Form.SPREAD if starred or any(k.arg is None for k in call.keywords) else Form.CALL
            )
        parent = self.module.parents[node]
        holder = self.module.parents[parent] if isinstance(parent, ast.Tuple) else parent
        is_named = (
            (isinstance(parent, ast.ClassDef) and node in parent.bases)
            or isinstance(holder, ast.Compare | ast.ExceptHandler)
            or (
                isinstance(holder, ast.Call)
                and self.program.name(self.module, holder.func) in _TYPE_TESTS
            )
        )
        return Form.MENTION if is_named or self.is_annotation(node) else Form.VALUE

    def is_annotation(self, node: ast.AST) -> bool:
        return any(
            child is getattr(parent, "annotation", None)
            or child is getattr(parent, "returns", None)
            for parent, child in self.module.ancestors(node)
        )

    def is_method(self, node: ast.Attribute) -> bool:
        """Whether `node` may be a method of a value, and is not a member of a module or a class."""
        owner = self.program.meaning(self.module, node.value)
        if owner is None or owner.ambiguous:
            return not self._is_own_method(node)
        module, rest = self.program.split(owner.name)
        if module is None:
            found = self._libraries.find(owner.name)
            return found.is_live and not (callable(found.value) or self.is_module(owner.name))
        return bool(rest) and self.program.class_named(owner.name) is None

    def is_data(self, node: ast.Attribute) -> bool:
        """Whether the module assigns this attribute, as it does `self.mode`."""
        return ast.unparse(node) in self._assigned_attributes

    def may_be_called(self, node: ast.expr) -> bool:
        """Whether something in sight calls a value. If not, `image.mode` is hardly a method."""
        parent = self.module.parents[node]
        match parent:
            case ast.IfExp() | ast.BoolOp() | ast.Dict() | ast.List() | ast.Tuple():
                return self.may_be_called(parent)
            case ast.Call(func=function):
                takes_functions = self.program.name(self.module, function) in _TAKE_FUNCTIONS
                return function is node or takes_functions
            case ast.Assign(targets=[ast.Name(id=name) | ast.Attribute(attr=name)]):
                return name in self._called_names
        return False

    @cached_property
    def _called_names(self) -> set[str]:
        callees = (node.func for node in self.module.nodes if isinstance(node, ast.Call))
        return {word for callee in callees for word in words_of(ast.unparse(callee))}

    @cached_property
    def _assigned_attributes(self) -> set[str]:
        attributes = (node for node in self.module.nodes if isinstance(node, ast.Attribute))
        return {ast.unparse(node) for node in attributes if isinstance(node.ctx, ast.Store)}

    def _is_own_method(self, node: ast.Attribute) -> bool:
        if self.is_super(node.value):
            return True
        enclosing = self.module.enclosing_class(node)
        if not (enclosing and isinstance(node.value, ast.Name) and node.value.id == "self"):
            return False
        owner = enclosing[0]
        inherited = self.program.inherits_from(self.module, owner, node.attr)
        return node.attr in self.module.table[owner] or inherited is None

    def is_super(self, node: ast.AST) -> bool:
        is_call = isinstance(node, ast.Call)
        return is_call and self.program.name(self.module, node.func) == "builtins.super"  # type: ignore[attr-defined]

    def inherited_call(self, call: ast.Call) -> tuple[str, str, int] | None:
        """For a call that leads to a class outside the program: that class, and the method.

        The number is how many of its first arguments are the instance.
        """
        function: Any = call.func
        if isinstance(function, ast.Attribute) and self.is_super(function.value):
            enclosing = self.module.enclosing_class(call)
            base = enclosing and self.program.inherits_from(
                self.module, enclosing[0], function.attr
            )
            return (base, function.attr, 0) if base else None
        is_init = isinstance(function, ast.Attribute) and function.attr == "__init__"
        name = self.program.name(self.module, function.value if is_init else function)
        if name is None or (is_init and not call.args):
            return None
        found = self.program.class_named(name)
        if found is None or "__init__" in found[0].table[found[1]]:
            return (name, "__init__", 1) if is_init else None
        base = self.program.inherits_from(*found, "__init__")
        return (base, "__init__", int(is_init)) if base else None
