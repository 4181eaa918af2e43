"""Which comparisons can stay bools, since nothing that uses them tells bools from bytes."""

import ast

from modelarchive.hooks import Call, Expression
from modelarchive_migrations.operands import uses_of


def _words(text: str) -> set[str]:
    return set(text.split())


#: Uses that hand a mask on as a mask.
_PASSING = _words(
    "BitAnd BitOr Invert element element:0 element:None unsqueeze squeeze view reshape expand "
    "expand_as repeat t transpose permute contiguous clone detach data cpu cuda any all"
)
_INDIFFERENT = _words(
    "test index float double half long int short char byte type_as sum nonzero size shape dim "
    "device where masked_fill:1 masked_fill:mask masked_select:1 masked_select:mask "
    "masked_scatter:1 masked_scatter:mask"
)
_COMPARISONS = _words("eq ne lt le gt ge")


def dtype_is_hidden(call: Call) -> bool:
    return uses_of(call, _PASSING) <= _INDIFFERENT


def stays_bool(mask: Expression, seen: frozenset[ast.AST] = frozenset()) -> bool:
    """Whether a mask is made only of comparisons that are left as bools."""
    match mask.node:
        case ast.Compare():
            return mask.uses(_PASSING) <= _INDIFFERENT
        case ast.Call(ast.Attribute(_, name)) if name in _COMPARISONS:
            return mask.uses(_PASSING) <= _INDIFFERENT
        case ast.Call(ast.Attribute(inner, name)) if name in _PASSING:
            parts = [inner]
        case ast.Subscript(inner) | ast.UnaryOp(ast.Invert(), inner):
            parts = [inner]
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            parts = [left, right]
        case ast.Name() if values := mask.definitions:
            parts = [value.node for value in values if value.node not in seen]
        case _:
            return False
    return all(stays_bool(mask.part(part), seen | {part}) for part in parts)
