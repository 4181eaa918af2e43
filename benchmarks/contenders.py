"""The formats that are compared, each with its way to save and to load."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import safetensors.torch
import torch
from zipnn import ZipNN

import modelarchive

Weights = dict[str, torch.Tensor]


def zipnn_save(weights: Weights, path: Path) -> None:
    """ZipNN has no file of tensors of its own, and overwrites the tensor that it is given."""
    with open(path, "wb") as file:
        for name, tensor in weights.items():
            pickle.dump((name, ZipNN(input_format="torch").compress(tensor.clone())), file)


def zipnn_load(path: Path) -> Weights:
    with open(path, "rb") as file:
        return zipnn_read(file)


def zipnn_read(file: IO[bytes]) -> Weights:
    weights = {}
    with suppress(EOFError):
        while True:
            name, data = pickle.load(file)
            weights[name] = ZipNN(input_format="torch").decompress(data)
    return weights


FORMATS: dict[str, tuple[Callable[[Weights, Path], Any], Callable[[Path], Weights]]] = {
    "modelarchive": (modelarchive.save, modelarchive.load),
    "uncompressed": (partial(modelarchive.save, compression=None), modelarchive.load),
    "torch": (torch.save, torch.load),
    "safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
    "ZipNN": (zipnn_save, zipnn_load),
}
