"""A float without a fraction served as an integer, as in `random.randint(0, n / 2)`."""

import ast
from typing import Any

from modelarchive.hooks import Call, Expression, Kind, register_functional_loader


def int_if_whole(number: Any) -> Any:
    return int(number) if number is not None and int(number) == number else number


@register_functional_loader("math.factorial", saved_with="python<3.10", harmless=True)
@register_functional_loader(
    "random.randint", "random.randrange", saved_with="python<3.12", harmless=True
)
def accept_whole_floats(call: Call) -> None:
    """It takes a float that has no fraction."""
    if call.is_explicit and call.node:
        _convert(call, on_suspicion=call.library is None)


@register_functional_loader(
    "random.Random.randint", "random.Random.randrange", saved_with="python<3.12", harmless=True
)
def accept_whole_floats_in_methods(call: Call) -> None:
    """It takes a float that has no fraction."""
    if call.is_explicit and call.node:
        _convert(call, on_suspicion=False)


def _convert(call: Call, on_suspicion: bool) -> None:
    def converted(argument: Any) -> Any:
        if not isinstance(argument, Expression):
            return int_if_whole(argument) if isinstance(argument, float) else argument
        is_shown = argument.kind == Kind.FLOAT or _divides(argument)
        may_be = argument.kind & (Kind.FLOAT | Kind.FLOATING | Kind.NUMPY)
        is_doubtful = may_be and (is_shown or on_suspicion)
        return call.nested(int_if_whole, argument) if is_doubtful else argument

    call.args = [converted(argument) for argument in call.args]
    call.kwargs = {name: converted(argument) for name, argument in call.kwargs.items()}


def _divides(argument: Expression) -> bool:
    origins = [argument, *(argument.definitions or ())]
    return any(isinstance(node, ast.Div) for each in origins for node in ast.walk(each.node))
