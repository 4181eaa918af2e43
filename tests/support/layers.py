"""Comparing what a migrated layer gives with what its old release gave."""

from pathlib import Path

import numpy as np
import torch

DATA = Path(__file__).parents[1] / "data" / "layers"


def numbered(arrays, prefix):
    return [arrays[f"{prefix}{i}"] for i in range(sum(name.startswith(prefix) for name in arrays))]


def flatten(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for item in value or () for tensor in flatten(item)]


def arrays_in(value):
    if isinstance(value, torch.Tensor):
        return [value.detach().numpy()]
    if isinstance(value, np.ndarray | np.generic):
        return [np.asarray(value)]
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in arrays_in(item)]
    return []


def assert_gives(model, inputs, expected):
    with torch.no_grad():
        outputs = flatten(model.eval()(*map(torch.tensor, inputs)))
    assert len(outputs) == len(expected)
    for output, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output, wanted, rtol=1e-4, atol=1e-5)
        assert output.shape == wanted.shape
    return outputs
