"""Elements as their distances from those of a base. `spec/bases.md` defines them.

Training moves small and large weights by about as much, so a distance in steps of the last bit
depends on the exponent. Grouped by the base's exponent, neighbouring distances are alike.
"""

from __future__ import annotations

import numpy as np

from modelarchive.tensors import kernels
from modelarchive.tensors.kernels import address
from modelarchive.tensors.planes import WORDS, Array

_GROUPS = 256


def subtract(chunk: memoryview, base: memoryview, width: int, grouped: memoryview) -> list[int]:
    """Fill `grouped` with the distances. Returns the place at which each group ends."""
    new, old, steps = _words(width, chunk, base, grouped)
    if kernels.compiled:
        ends = np.empty(_GROUPS, "u4")
        kernels.compiled.subtract_base(width, len(new), *map(address, (new, old, steps, ends)))
        return ends.tolist()
    groups, step = _groups(old), _ordered(new) - _ordered(old)
    np.take((step << 1) ^ _sign(step), np.argsort(groups, kind="stable"), out=steps)
    return np.bincount(groups, minlength=_GROUPS).cumsum().tolist()


def add(grouped: memoryview, width: int, chunk: memoryview) -> None:
    """`chunk` holds the base, and is changed in place."""
    steps, elements = _words(width, grouped, chunk)
    if kernels.compiled:
        kernels.compiled.add_to_base(width, len(steps), address(steps), address(elements))
        return
    step = np.empty_like(steps)
    step[np.argsort(_groups(elements), kind="stable")] = (steps >> 1) ^ -(steps & 1)
    elements[:] = _ordered(_ordered(elements) + step)


def _words(width: int, *memories: memoryview) -> list[Array]:
    if len(set(map(len, memories))) > 1:
        raise ValueError("A chunk and its base must be equally long.")
    return [np.frombuffer(memory, WORDS[width]) for memory in memories]


def _sign(words: Array) -> Array:
    """All ones where the top bit is set."""
    return (words.view(f"<i{words.itemsize}") >> (8 * words.itemsize - 1)).view(words.dtype)


def _ordered(words: Array) -> Array:
    """Floats as integers of the same order, and back."""
    return words ^ (_sign(words) >> 1)


def _groups(words: Array) -> Array:
    """The eight bits below the sign."""
    return ((words << 1) >> (8 * words.itemsize - 8)).astype("u1")
