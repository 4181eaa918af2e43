"""Until Python 3.11, a member of `class Act(str, Enum)` was formatted as its value, and `str` of an
`IntEnum`'s member gave its name."""

import ast
from enum import Enum, IntEnum

from modelarchive.hooks import Call, Kind, register_functional_loader
from modelarchive_migrations.python._classes import (
    derived_class,
    last_name,
    last_name_of_meaning,
    with_subclasses,
)
from modelarchive_migrations.python._members import formatted_in, holders_in, is_held


class EnumFormattedAsValue(Enum):
    def __format__(self, spec: str) -> str:
        data_type = type(self)._member_type_  # type: ignore[attr-defined]
        if data_type is object or type(self).__str__ is not Enum.__str__:
            return format(str(self), spec)
        return data_type.__format__(self._value_, spec)


class IntEnumPrintedByName(IntEnum):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self._name_}"

    def __format__(self, spec: str) -> str:
        has_own_text = type(self).__str__ is not IntEnumPrintedByName.__str__
        return format(str(self) if has_own_text else self._value_, spec)


@register_functional_loader("enum.Enum", saved_with="python<3.11")
def format_as_value(call: Call) -> None:
    """A member that is also a string or a number is formatted as its value."""
    if isinstance(call.node, ast.Call):
        is_mixed = any(keyword.arg == "type" for keyword in call.node.keywords)
        if is_mixed and _may_be_formatted(call, []):
            call.target = EnumFormattedAsValue
    elif root := derived_class(call):
        family = with_subclasses(call, root)
        names = {"Enum", *(cls.name for cls in family)}
        is_mixed = any(last_name_of_meaning(call, b) not in names for c in family for b in c.bases)
        if is_mixed and _may_be_formatted(call, family):
            call.target = EnumFormattedAsValue


@register_functional_loader("enum.IntEnum", saved_with="python<3.11")
def print_by_name(call: Call) -> None:
    """`str` of a member is its name."""
    root = derived_class(call)
    if root or isinstance(call.node, ast.Call):
        family = with_subclasses(call, root) if root else []
        if _may_be_formatted(call, family):
            call.target = IntEnumPrintedByName


def _may_be_formatted(call: Call, family: list[ast.ClassDef]) -> bool:
    # Nearly all code formats something, so where an edit has a cost it needs more evidence.
    if call.library is None and not call.is_guessed:
        formatted = (node for tree in call.trees.values() for node in formatted_in(tree))
        return any(call.expression(node).kind & Kind.OTHER for node in formatted)
    names = {cls.name for cls in family}
    for tree in call.trees.values():
        holders = holders_in(tree, names)
        if holders != names or tree is call.tree or _imports(tree, names):
            for node in formatted_in(tree):
                if is_held(node, holders) or (call.library is None and _is_unknown(call, node)):
                    return True
    return False


def _imports(tree: ast.Module, names: set[str]) -> bool:
    imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    return any(alias.name in names for node in imports for alias in node.names)


def _is_unknown(call: Call, node: ast.expr) -> bool:
    """Whether it is an attribute that the saved objects do not show to be a number or a string."""
    is_attribute = isinstance(node, ast.Attribute) and last_name(node.value) == "self"
    return is_attribute and call.expression(node).kind == Kind.ANY
