"""The compiled loops and NumPy's give the same bytes, and a difference loses nothing."""

import pkgutil
import shutil

import numpy as np
import pytest

from modelarchive import tensors
from modelarchive.tensors import codec, kernels
from modelarchive.tensors.chunks import CHUNK, MalformedChunk

DTYPES = ["uint8", "bfloat16", "float16", "float32", "float64", "complex64", "int64"]
SIZES = [1, 7, 8, 248, 2048, 8200, 65_544, 100_001, CHUNK]


def pairs(size, dtype):
    """A base and its successor: a little apart, unrelated, and at the ends of the range."""
    rng = np.random.default_rng(size)
    floats = rng.standard_normal(size + 1).astype(
        {"float16": "f2", "float64": "f8"}.get(dtype, "f4")
    )
    moved = floats + (rng.standard_normal(size + 1) / 1000).astype(floats.dtype)
    yield floats.tobytes()[:size], moved.tobytes()[:size]
    if size < CHUNK:
        yield rng.bytes(size), rng.bytes(size)
        yield [rng.choice([0, 0x7F, 0x80, 0xFF], size).astype("u1").tobytes() for _ in "ab"]


def decoded(piece, base):
    def read_base(chunk):
        chunk[:] = base

    chunk = memoryview(bytearray(len(base)))
    codec.decode(memoryview(piece), chunk, read_base)
    return bytes(chunk)


def coded_both_ways(old, new, dtype):
    old, new = memoryview(old), memoryview(new)
    pieces = codec.encode(new, dtype), codec.encode_against(new, old, dtype)
    assert [decoded(piece, old) for piece in pieces] == [bytes(new)] * 2
    return pieces


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no compiler")
def test_an_install_beside_a_compiler_has_the_kernels():
    assert kernels.compiled, "kernels.c has changed: install again"


def test_the_kernels_are_not_listed_as_a_module():
    assert all(found.name.isidentifier() for found in pkgutil.iter_modules(tensors.__path__))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_bytes_are_the_same_without_the_kernels(dtype, monkeypatch):
    cases = [pair for size in SIZES for pair in pairs(size, dtype)]
    with_kernels = [coded_both_ways(*pair, dtype) for pair in cases]
    monkeypatch.setattr(kernels, "compiled", None)
    assert [coded_both_ways(*pair, dtype) for pair in cases] == with_kernels


def test_a_small_change_codes_smaller_than_its_xor():
    old, new = next(pairs(CHUNK, "float32"))
    xor = np.frombuffer(old, "u1") ^ np.frombuffer(new, "u1")
    alone, against = map(len, coded_both_ways(old, new, "float32"))
    assert against < len(codec.encode(xor.data, "int32")) < alone


def test_a_difference_is_refused_where_there_is_no_base():
    old, new = next(pairs(2048, "float32"))
    piece = coded_both_ways(old, new, "float32")[1]
    with pytest.raises(MalformedChunk):
        codec.decode(memoryview(piece), memoryview(bytearray(2048)))
