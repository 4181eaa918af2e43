"""Registration that leaves a call alone where its change cannot reach it."""

import sys
from collections.abc import Callable
from typing import Any, TypeGuard

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

Condition = Callable[[Call], object]

#: What old releases cast to the dtype of an integer tensor.
FRACTION = Kind.FLOAT | Kind.NUMPY | Kind.FLOAT_0D


def spellings(*names: str) -> list[str]:
    """The function and the method of each name."""
    return [f"{owner}.{name}" for name in names for owner in ("torch", "torch.Tensor")]


def functionals(*names: str) -> list[str]:
    return [f"torch.nn.functional.{name}" for name in names]


def adapt(
    function: Callable[..., Any],
    *targets: str,
    before: str,
    where: Condition | None = None,
    when: object = "torch.Tensor",
    harmless: bool = False,
    floats_agree: bool = False,
    revision: int = 1,
) -> None:
    """Put `function` in place of the uses of `targets` that `where` does not rule out."""

    def hook(call: Call) -> None:
        if where is None or not call.is_explicit or where(call):
            call.target = function
            # Only then does the change hang on the operands, and are they sure to be tensors.
            if where is not None and when is not None:
                call.check_guess_at_run_time(floats_agree=floats_agree)

    _register(hook, function, targets, before, when=when, harmless=harmless, revision=revision)


def doubt(message: str, *targets: str, before: str, where: Condition | None = None) -> None:
    """Warn of a change that cannot be undone, at the uses that `where` picks."""

    def hook(call: Call) -> None:
        if where is None or not call.is_explicit or where(call):
            call.warn(message)

    hook.__doc__ = f"Warns: {message}"
    hook.__module__ = sys._getframe(1).f_globals["__name__"]
    register_functional_loader(*targets, saved_with=f"torch<{before}")(hook)


def _register(
    hook: Callable[[Call], None],
    like: object,
    targets: tuple[str, ...],
    before: str,
    **options: Any,
) -> None:
    # Reports and listings describe a hook by its docstring and its module.
    hook.__doc__, hook.__module__ = like.__doc__, like.__module__
    register_functional_loader(*targets, saved_with=f"torch<{before}", **options)(hook)


def operands(call: Call) -> list[Kind]:
    """The kinds of the arguments that take part in the arithmetic."""
    keywords = [value for name, value in call.kwargs.items() if name != "out"]
    return [kind_of(value) for value in [*call.args, *keywords]]


def may_mix(call: Call) -> bool:
    """Whether an integer tensor may meet a fraction, with no float tensor to set the dtype."""
    kinds = operands(call)
    return Kind.FLOATS not in kinds and any(
        tensor & Kind.INTEGRAL and fraction & FRACTION
        for position, tensor in enumerate(kinds)
        for fraction in kinds[:position] + kinds[position + 1 :]
    )


def may_equal(argument: object, *values: object) -> bool:
    return isinstance(argument, Expression) or argument in values


def is_number(argument: object) -> TypeGuard[float]:
    return isinstance(argument, int | float)
