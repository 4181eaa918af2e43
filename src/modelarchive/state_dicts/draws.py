"""Finds what making a model draws at random, and no state dict holds."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from modelarchive.util.signals import handlers_deferred


@contextmanager
def seeded(seed: int) -> Iterator[None]:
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


def streams() -> object:
    """Where the global generators stand. Any draw from them changes it."""
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()


def _numbers(value: Any) -> list[np.ndarray[Any, Any] | torch.Tensor]:
    """The tensors and arrays that an attribute is or lists. A list of numbers counts as one."""
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, int | float) for item in value):
            return [np.array(value)] if isinstance(value, list) else []
        return [each for item in value for each in _numbers(item)]
    return [value] if isinstance(value, torch.Tensor | np.ndarray) else []


def unsaved_numbers(model: torch.nn.Module) -> dict[str, list[Any]]:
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


def differing_between(model: torch.nn.Module, other: torch.nn.Module) -> list[str]:
    """The attributes that loading weights leaves alone, and that two makings do not share."""
    first, second = unsaved_numbers(model), unsaved_numbers(other)
    return [name for name, numbers in first.items() if not _same(numbers, second.get(name))]
