"""Until Python 3.12, `sum` rounded after each float, so ten times 0.1 came to less than 1."""

import ast
from typing import Any

from modelarchive.hooks import Call, Expression, Kind, register_functional_loader
from modelarchive_migrations.python._classes import last_name, statements_in

_ROUNDING = ("int", "round", "floor", "ceil", "trunc", "divmod")
_COUNTING = ("len", "numel", "nelement", "size", "int")


def sum_in_order(values: Any, /, start: Any = 0) -> Any:
    for value in values:
        start = start + value
    return start


@register_functional_loader("builtins.sum", saved_with="python<3.12")
def round_each_step(call: Call) -> None:
    """Python's floats are rounded after each addition."""
    if not (isinstance(call.node, ast.Call) and call.node.args):
        return
    values = call.expression(call.node.args[0])
    kind = _kind_of_items(values)
    if not kind & Kind.FLOAT:
        return
    # Checking a guess goes through the values twice, which an iterator does not allow.
    can_check = isinstance(values.node, ast.List | ast.ListComp | ast.Attribute | ast.Subscript)
    is_free = call.library is None and (can_check or not call.is_guessed)
    if kind == Kind.FLOAT or (is_free and (_is_saved(values.node) or _decides(call))):
        call.target = sum_in_order
        if can_check:
            call.check_guess_at_run_time()


def _kind_of_items(values: Expression, depth: int = 4) -> Kind:
    """FLOAT alone if some are surely floats."""
    match values.node:
        case ast.GeneratorExp(item) | ast.ListComp(item):
            kinds = [_kind_of(values.part(item))]
        case ast.List(items) | ast.Tuple(items) if items:
            kinds = [_kind_of(values.part(item)) for item in items]
        case ast.BinOp(items, ast.Mult()) | ast.Subscript(items, ast.Slice()):
            kinds = [_kind_of_items(values.part(items), depth)]
        case _ if values.kind in Kind.SHAPE | Kind.TENSOR | Kind.NUMPY:
            return Kind.NOTHING
        case _:
            origins = values.definitions if depth else None
            kinds = [_kind_of_items(each, depth - 1) for each in origins or ()] or [Kind.ANY]
    if Kind.FLOAT in kinds:
        return Kind.FLOAT
    return Kind.ANY if any(kind & Kind.FLOAT for kind in kinds) else Kind.NOTHING


def _kind_of(item: Expression) -> Kind:
    is_count = isinstance(item.node, ast.Call) and last_name(item.node) in _COUNTING
    return Kind.INT if is_count else item.kind


def _is_saved(node: ast.expr) -> bool:
    """Whether it is an attribute of the model, or a slice or the values of one."""
    match node:
        case ast.Attribute(ast.Name(id="self")):
            return True
        case ast.Subscript(inner) | ast.Call(ast.Attribute(inner, "values")) | ast.Attribute(inner):
            return _is_saved(inner)
    return False


def _decides(call: Call) -> bool:
    """Whether the last digit can matter, because the sum's function rounds or compares it."""
    assert call.tree is not None
    line = vars(call.node)["lineno"]
    functions = (node for node in statements_in(call.tree) if isinstance(node, ast.FunctionDef))
    scope = next((f for f in functions if f.lineno <= line <= (f.end_lineno or 0)), call.tree)
    variables: set[str] = set()

    def holds_it(node: ast.AST) -> bool:
        if isinstance(node, ast.BinOp):
            return holds_it(node.left) or holds_it(node.right)
        return node is call.node or (isinstance(node, ast.Name) and node.id in variables)

    for statement in statements_in(scope):
        match statement:
            case ast.Assign([ast.Name(name)], value) if holds_it(value):
                variables.add(name)
    return any(holds_it(operand) for node in ast.walk(scope) for operand in _rounded_by(node))


def _rounded_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(comparators=[ast.Constant(value=0)]):
            return []
        case ast.Compare(left, _, others):
            return [left, *others]
        case ast.BinOp(left, ast.FloorDiv() | ast.Mod(), right):
            return [left, right]
    return node.args if isinstance(node, ast.Call) and last_name(node) in _ROUNDING else []
