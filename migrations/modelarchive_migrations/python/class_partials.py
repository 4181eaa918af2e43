"""Until Python 3.14, a `partial` in a class was not given the instance, as a method is."""

import ast
import enum
import functools
from collections.abc import Iterator
from typing import Any

from modelarchive.hooks import Call, register_functional_loader
from modelarchive_migrations.python._classes import classes_in, is_enum, last_name, statements_in


class UnboundPartial(functools.partial):  # type: ignore[type-arg]
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self


def partial_member(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    made: Any = functools.partial(function, *args, **kwargs)
    return enum.member(made) if hasattr(enum, "member") else made


@register_functional_loader("functools.partial", saved_with="python<3.14")
def keep_partials_unbound(call: Call) -> None:
    """As a class attribute it is not given the instance, and in an enum it is a member."""
    if not isinstance(call.node, ast.Call) or call.tree is None:
        return
    for cls in classes_in(call.tree):
        if call.node in _attribute_values(cls):
            call.target = partial_member if is_enum(call, cls) else UnboundPartial
            return
    if call.node in _set_on_classes(call.tree):
        call.target = UnboundPartial
        return
    variables = {
        last_name(target)
        for statement in statements_in(call.tree, nested=False)
        for target, value in _assignments(statement)
        if value is call.node
    }
    for cls in classes_in(*call.trees.values()) if variables else ():
        values = (v for v in _attribute_values(cls) if not isinstance(v, ast.Call))
        if any((call.resolve(v) or "").rpartition(".")[2] in variables for v in values):
            if is_enum(call, cls):
                call.warn(f"Since Python 3.14, this `partial` is no member of the enum {cls.name}.")
            call.target = UnboundPartial


def _alternatives(value: ast.expr | None) -> list[ast.expr]:
    if isinstance(value, ast.IfExp):
        return [*_alternatives(value.body), *_alternatives(value.orelse)]
    if isinstance(value, ast.BoolOp):
        return [each for part in value.values for each in _alternatives(part)]
    return [value] if value else []


def _assignments(statement: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(targets, values, strict=False)
        case ast.Assign(targets, value):
            yield from ((target, each) for target in targets for each in _alternatives(value))
        case ast.AnnAssign(target):
            yield from ((target, each) for each in _alternatives(statement.value))


def _attribute_values(cls: ast.ClassDef) -> Iterator[ast.expr]:
    """Less a dataclass's defaults, which each instance holds for itself."""
    has_fields = any("dataclass" in last_name(decorator) for decorator in cls.decorator_list)
    for statement in statements_in(cls, nested=False):
        is_annotated = isinstance(statement, ast.AnnAssign) and has_fields
        if not is_annotated or "ClassVar" in ast.unparse(vars(statement)["annotation"]):
            yield from (value for _, value in _assignments(statement))


def _set_on_classes(tree: ast.Module) -> Iterator[ast.expr]:
    for statement in statements_in(tree):
        match statement:
            case ast.Expr(ast.Call(ast.Name(id="setattr"), [owner, _, value])) if _is_class(owner):
                yield value
        for target, value in _assignments(statement):
            if isinstance(target, ast.Attribute) and _is_class(target.value):
                yield value


def _is_class(node: ast.expr) -> bool:
    name = last_name(node)
    is_named = name.lstrip("_")[:1].isupper() and not isinstance(node, ast.Call)
    return is_named or name in ("cls", "type", "__class__")
