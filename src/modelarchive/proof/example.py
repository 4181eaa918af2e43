"""An input to record a model's outputs on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Example:
    """One call of a model.

    Args:
        args: A tuple of positional arguments, or the only one.
        kwargs: Keyword arguments.
        path: Where the model is inside the saved object: `"model"`, `"ema.module.encode"`, or a
            sequence of keys and attribute names. Empty for the object itself.
        outputs: What the call is known to give. Without it, the call is made and recorded.
        training: Call the model in training mode, rather than in evaluation mode.
        rtol: The relative tolerance. By default it follows each output's dtype.
        atol: The absolute tolerance. By default it follows each output's dtype and magnitude.
    """

    args: Any = ()
    kwargs: Mapping[str, Any] | None = None
    _: KW_ONLY
    path: str | Sequence[str | int] = ()
    outputs: Any = None
    training: bool = False
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        if self.kwargs is not None and not isinstance(self.kwargs, Mapping):
            raise TypeError(
                "Example's second argument is a dictionary of keyword arguments. "
                "Give several positional arguments as one tuple: Example((x, mask))."
            )
        if not all(limit is None or limit >= 0 for limit in (self.rtol, self.atol)):
            raise ValueError("An Example's rtol and atol must be zero or more.")


def steps_of(example: Example) -> list[str | int]:
    path = example.path
    return list(filter(None, path.split(".")) if isinstance(path, str) else path)


def as_examples(given: Iterable[Any] | None) -> list[Example]:
    if given is None:
        return []
    # A tensor or a dictionary is iterable too, but as one input.
    if hasattr(given, "shape") or isinstance(given, Mapping | str | Example):
        given = [given]
    return [item if isinstance(item, Example) else Example(item) for item in given]
