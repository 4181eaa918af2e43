"""Generates functions that find out at run time whether a guess between releases matters."""

from __future__ import annotations

from modelarchive.hooks.adapters.guards import FunctionWriter
from modelarchive.hooks.adapters.store import Store
from modelarchive.hooks.subjects.terms import AdapterSource, Expression, Form, Invocation, Outcome
from modelarchive.hooks.targets import IN_PLACE, SETITEM

_COMPARED = AdapterSource(
    "compared",
    text='''"""Runs an operation as two releases did, and warns if they disagree."""

import copy
import sys
import traceback
import warnings

import numpy
import torch

_warned = set()


def compared(message, taken, other, args, kwargs, in_place=False, floats_agree=False):
    tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor)]
    if (
        message in _warned
        or (floats_agree and all(each.is_floating_point() for each in tensors))
        or any(isinstance(each, torch.fx.Proxy) for each in args)
        or any(each.is_meta for each in tensors)
    ):
        return taken(*args, **kwargs)
    spare = list(args)
    if in_place:
        spare[0] = args[0].detach().clone() if torch.is_tensor(args[0]) else copy.copy(args[0])
    try:
        with torch.no_grad():
            alternative = other(*spare, **(kwargs | {"out": None} if "out" in kwargs else kwargs))
    except Exception:
        # The model cannot have run on a release that refuses these operands.
        return taken(*args, **kwargs)
    result = taken(*args, **kwargs)
    try:
        agree = _agree(result, alternative) and (not in_place or _agree(args[0], spare[0]))
    except Exception:
        agree = False  # Under vmap or export there are no values to compare.
    if not agree:
        _warned.add(message)
        at = [each for each in traceback.extract_stack() if "_adapters" not in each.filename][-1]
        place = f"{at.filename.replace(chr(92), '/').rpartition('/')[2]}:{at.lineno}"
        category = getattr(sys.modules.get("modelarchive"), "ArchiveWarning", UserWarning)
        warnings.warn(f"{place}: {message}", category)
    return result


def _agree(first, second):
    if isinstance(first, (tuple, list)) and isinstance(second, (tuple, list)):
        return len(first) == len(second) and all(map(_agree, first, second))
    if torch.is_tensor(first) and torch.is_tensor(second):
        if (first.dtype, first.shape) != (second.dtype, second.shape):
            return False
        if first.layout != torch.strided:
            first, second = first.to_dense(), second.to_dense()
        return bool(((first == second) | ((first != first) & (second != second))).all())
    if type(first) is not type(second):
        return False
    if getattr(first, "dtype", None) != getattr(second, "dtype", None):
        return False
    return bool(numpy.all((first == second) | ((first != first) & (second != second))))
''',
)


def checking(
    use: Invocation, sides: list[Outcome], message: str, floats_agree: bool, store: Store
) -> AdapterSource:
    """A function that gives the result of the first side, and warns if the second has another."""
    writer = FunctionWriter(use, store, "guessed_")
    for index, term in [*enumerate(use.args), *use.kwargs.items()]:
        if isinstance(term, Expression):
            writer.names[term] = f"args[{index}]" if type(index) is int else f"kwargs[{index!r}]"
    body = []
    for label, side in zip(("taken", "other"), sides, strict=True):
        lines = writer.branches(side, lambda call: call, Form.CALL)
        body += [f"def {label}(*args, **kwargs):", *(f"    {line}" for line in lines), ""]
    target = str(use.target)
    in_place = target in (*IN_PLACE.values(), SETITEM) or target.endswith("_")
    options = f"args, kwargs, in_place={in_place}, floats_agree={floats_agree}"
    body += [
        f"message = {message!r}",
        f"return {writer.speller.name(_COMPARED)}(message, taken, other, {options})",
    ]
    return writer.finish("*args, **kwargs", body)
