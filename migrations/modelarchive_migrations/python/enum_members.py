"""What counts as a member of an enum, and how flags combine."""

import ast

from modelarchive.hooks import Call, register_functional_loader
from modelarchive_migrations.python._classes import derived_class, last_name
from modelarchive_migrations.python._members import formatted_in, holders_in, is_held

_GO_THROUGH = ("enumerate", "iter", "len", "list", "reversed", "set", "sorted", "tuple", "zip")


@register_functional_loader("enum.Flag", "enum.IntFlag", saved_with="python<3.11")
def warn_of_flags(call: Call) -> None:
    """Warns where flags are listed, inverted or turned into text."""
    if (cls := derived_class(call)) is None:
        return
    values = [node.value for node in cls.body if isinstance(node, ast.Assign)]
    has_combinations = not all(map(_is_one_bit, values))
    is_int = call.target == "enum.IntFlag"
    for tree in call.trees.values():
        holders = holders_in(tree, [cls.name])
        if any(is_held(node, holders) for node in formatted_in(tree)):
            call.warn(f"Since Python 3.11, a value of {cls.name} has another text.")
        for node in ast.walk(tree):
            if has_combinations and cls.name in map(last_name, _gone_through(node)):
                call.warn(f"Since Python 3.11, {cls.name} lists only its members of one bit.")
            match node:
                case ast.UnaryOp(ast.Invert(), flags) if is_int and is_held(flags, holders):
                    call.warn(f"Since Python 3.11, `~` on a {cls.name} gives no negative number.")


@register_functional_loader("enum.Enum", saved_with="python<3.13")
def warn_of_nested_classes(call: Call) -> None:
    """Warns that a class which is defined in an enum is no longer a member."""
    cls = derived_class(call)
    for node in cls.body if cls else ():
        if isinstance(node, ast.ClassDef) and not node.decorator_list:
            call.warn(f"Since Python 3.13, the class {node.name} is no member of its enum.")


def _is_one_bit(value: ast.expr) -> bool:
    match value:
        case ast.Constant(value=int(number)):
            return number.bit_count() == 1
        case ast.BinOp(ast.Constant(value=1), ast.LShift()):
            return True
    return last_name(value) == "auto"


def _gone_through(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.For | ast.comprehension):
        return [node.iter]
    return node.args if isinstance(node, ast.Call) and last_name(node) in _GO_THROUGH else []
