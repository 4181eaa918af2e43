"""Splits elements into planes, one for each of their bytes, and joins them again."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelarchive.tensors import kernels
from modelarchive.tensors.chunks import CHUNK
from modelarchive.tensors.kernels import address

Array = NDArray[Any]

WORDS = {1: "u1", 2: "<u2", 4: "<u4", 8: "<u8"}


class Buffers:
    """Room for the steps of one chunk. Fresh memory would cost its page faults."""

    def __init__(self) -> None:
        self.planes, self.words = np.empty((2, CHUNK), "u1")
        self.spare = np.empty(CHUNK + 8, "u1")


def split(chunk: memoryview, width: int, sign_moved: bool, buffers: Buffers) -> Array:
    count = len(chunk) // width
    if width == 1:
        return np.frombuffer(chunk, "u1").reshape(1, count)
    planes = buffers.planes[: len(chunk)].reshape(width, count)
    if kernels.compiled:
        elements = np.frombuffer(chunk, "u1")
        kernels.compiled.split_planes(width, sign_moved, count, address(elements), address(planes))
        return planes
    # NumPy vectorizes a narrowing cast but not a strided copy. So plane k is cast from the
    # words that start k bytes in, but for the last, which would reach past the chunk.
    shifted: Array = np.ndarray((width, count - 1), WORDS[width], chunk, strides=(1, width))
    np.copyto(planes[:, :-1], shifted, casting="unsafe")
    planes[:, -1] = chunk[-width:]
    if sign_moved:
        low, high, bits = planes[-2], planes[-1], buffers.spare[:count]
        np.bitwise_xor(low, high, out=bits)
        bits &= 0x80
        high += high
        high |= low >> 7
        low ^= bits
    return planes


def join(planes: list[Array], sign_moved: bool, chunk: memoryview, buffers: Buffers) -> None:
    """The planes are equally long, and together as long as `chunk`."""
    elements, width = np.frombuffer(chunk, "u1"), len(planes)
    if width == 1:
        np.copyto(elements, planes[0])
    elif kernels.compiled:
        starts, count = np.array([address(plane) for plane in planes], "uintp"), len(planes[0])
        kernels.compiled.join_planes(width, sign_moved, count, address(starts), address(elements))
    else:
        _join_in_pairs(planes, sign_moved, elements, buffers)


def _join_in_pairs(rows: list[Array], sign_moved: bool, elements: Array, buffers: Buffers) -> None:
    """Make words twice as wide of each pair of rows, until one row is left in `elements`."""
    free = [buffers.planes, buffers.words]
    while len(rows) > 1:
        memory = elements if len(rows) == 2 else free.pop()[: len(elements)]
        wider = list(memory.view(WORDS[2 * rows[0].itemsize]).reshape(len(rows) // 2, -1))
        for low, high, words in zip(rows[::2], rows[1::2], wider, strict=True):
            widen = _restore_sign if sign_moved and words is wider[-1] else _interleave
            widen(low, high, words, buffers.spare)
        rows, sign_moved = wider, False


def _interleave(low: Array, high: Array, words: Array, spare: Array) -> None:
    # Widening into memory that starts half a word in is a shift that costs no pass of its own.
    half = high.itemsize
    spare[:half] = 0
    np.copyto(spare[half : half + words.nbytes].view(words.dtype), high)
    np.copyto(words, low)
    words |= spare[: words.nbytes].view(words.dtype)


def _restore_sign(low: Array, exponents: Array, words: Array, spare: Array) -> None:
    # Widening as a signed number copies the sign up to the top bit.
    np.copyto(words.view("<i2"), low.view("i1"))
    words &= 0x807F
    shifted = spare[: words.nbytes].view("<u2")
    np.copyto(shifted, exponents)
    shifted *= 1 << 7
    words |= shifted
