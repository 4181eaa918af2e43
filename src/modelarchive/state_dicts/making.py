"""Runs the call that makes a model."""

from __future__ import annotations

import ast
import random
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch

from modelarchive.errors import MigrationError
from modelarchive.util.signals import handlers_deferred


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """So that migrating twice gives the same archive, and the caller's streams go on unmoved."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with handlers_deferred(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def make(module: ModuleType, call: ast.Call, seed: int) -> torch.nn.Module:
    spelled = ast.unparse(call)
    try:
        with _seeded(seed):
            model = eval(spelled, dict(vars(module)))
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{frame.name}, line {frame.lineno}: " if frame.line else ""
        raise MigrationError(
            f"{spelled} failed.",
            [f"{where}{type(error).__name__}: {error}"],
            "Give build= the call that made the model, with the arguments that it had.",
        ) from error
    if not isinstance(model, torch.nn.Module):
        raise MigrationError(
            f"{spelled} makes a {type(model).__name__}, not a torch.nn.Module.",
            remedy="Give build= a call that returns the model alone.",
        )
    return model


def _numbers(value: Any) -> list[np.ndarray[Any, Any] | torch.Tensor]:
    """The tensors and arrays that an attribute is or lists. A list of numbers counts as one."""
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, int | float) for item in value):
            return [np.array(value)] if isinstance(value, list) else []
        return [each for item in value for each in _numbers(item)]
    return [value] if isinstance(value, torch.Tensor | np.ndarray) else []


def _unsaved(model: torch.nn.Module) -> dict[str, list[Any]]:
    """The numbers that a model holds outside its state dict, by attribute."""
    saved = {id(value) for value in model.state_dict(keep_vars=True).values()}
    found = {}
    for prefix, module in model.named_modules():
        for name, value in (vars(module) | module._buffers).items():
            # weight_norm, spectral_norm and pruning compute the weight anew in every call.
            is_derived = any(name + suffix in module._parameters for suffix in ("_v", "_orig"))
            numbers = [each for each in _numbers(value) if id(each) not in saved]
            if numbers and not is_derived:
                found[f"{prefix}.{name}".lstrip(".")] = numbers
    return found


def _same(first: Any, second: Any) -> bool:
    try:
        torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return False
    except (TypeError, ValueError):  # Arrays of strings or objects.
        return repr(first) == repr(second)
    return True


def differing_between(model: torch.nn.Module, remake: Callable[[], torch.nn.Module]) -> list[str]:
    """The attributes that loading weights leaves alone, and that are not the same when remade."""
    unsaved = _unsaved(model)
    again = _unsaved(remake()) if unsaved else {}
    return [name for name, numbers in unsaved.items() if not _same(numbers, again.get(name))]
