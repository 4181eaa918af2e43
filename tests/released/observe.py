"""What a file gives when it is opened and run: once to record it, and later to compare."""

import hashlib

import numpy as np
import torch

import modelarchive
from support.layers import arrays_in


def outputs_of(loaded, entry, inputs):
    for key in entry:
        loaded = loaded[key]
    if isinstance(loaded, torch.nn.Module):
        loaded.eval()
    with torch.no_grad():
        return arrays_in(loaded(*map(torch.tensor, inputs)))


def _digest(items):
    whole = hashlib.sha256()
    for name, data in sorted(items):
        whole.update(repr((name, len(data))).encode() + data)
    return whole.hexdigest()


def _described(value):
    if isinstance(value, torch.Tensor):
        dense = value.detach().reshape(-1).contiguous()
        data = dense.view(torch.uint8).numpy().tobytes()
        return f"{value.dtype} {tuple(value.shape)}".encode() + data
    return f"{value.dtype} {value.shape}".encode() + np.ascontiguousarray(value).tobytes()


def stored_in(path):
    with modelarchive.open(path) as archive:
        return {
            "code_digest": archive.code_digest,
            "tensors": _digest((name, _described(t)) for name, t in archive.tensors.items()),
            "sources": _digest((name, text.encode()) for name, text in archive.sources.items()),
        }
