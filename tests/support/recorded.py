"""Compares an archive with the outputs that an old stack recorded beside its file."""

import json

import numpy as np
import torch

import modelarchive
from support.layers import arrays_in


def _is_close(got, want):
    is_float = "f" in got.dtype.kind + want.dtype.kind
    is_alike = got.shape == want.shape and (got.dtype == want.dtype or not is_float)
    return is_alike and np.allclose(got, want, rtol=1e-4, atol=1e-5, equal_nan=True)


def _recorded(folder, prefix):
    with np.load(folder / "io.npz") as io:
        return [io[f"{prefix}{n}"] for n in range(sum(key.startswith(prefix) for key in io))]


def assert_old_outputs(folder, archive):
    entry, wanted = (
        json.loads((folder / "case.json").read_text())["entry"],
        _recorded(folder, "out"),
    )
    loaded = modelarchive.load(archive, map_location="cpu", trust=True)
    if entry is None:
        with modelarchive.open(archive) as opened:
            held = arrays_in(dict(opened.tensors))
        assert all(any(_is_close(got, want) for got in held) for want in wanted)
        return
    for key in entry:
        loaded = loaded[key]
    if isinstance(loaded, torch.nn.Module):
        assert repr(loaded.eval())
    with torch.no_grad():
        outputs = arrays_in(loaded(*map(torch.tensor, _recorded(folder, "in"))))
    assert [_is_close(*pair) for pair in zip(outputs, wanted, strict=True)] == [True] * len(wanted)
