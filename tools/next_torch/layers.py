"""The stock layers of the census, as the running torch builds and runs them."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.utils import prune

from support.layers import DATA, flatten, numbered

#: The census's newest release, whose constructors and inputs are used.
CENSUS = "2.1.2"
#: Layers that came after it: a constructor, and its inputs.
LATER = {
    "LPPool3d": ("nn.LPPool3d(2, 2)", "[P(1, 2, 4, 4, 4)]"),
    "RMSNorm": ("nn.RMSNorm(4)", "[R(2, 4)]"),
    "LinearCrossEntropyLoss": ("nn.LinearCrossEntropyLoss(4, 3)", "[R(2, 4), torch.arange(2)]"),
}


class Case(NamedTuple):
    constructor: str
    inputs: list[torch.Tensor]


def _holding(held: nn.Module) -> nn.Module:
    """The census keeps a class that cannot be called as an attribute of a `Linear`."""
    layer = nn.Linear(4, 3)
    layer.held = held
    return layer


def build(expression: str) -> Any:
    torch.manual_seed(0)
    names = {
        "nn": nn,
        "torch": torch,
        "P": torch.rand,
        "R": torch.randn,
        "holding": _holding,
        "prune": partial(prune.l1_unstructured, name="weight", amount=0.5),
        "enc": partial(nn.TransformerEncoderLayer, 4, 2, 6),
        "dec": partial(nn.TransformerDecoderLayer, 4, 2, 6),
    }
    return eval(expression, names)


def cases() -> Iterator[tuple[str, Case]]:
    with tarfile.open(DATA / "all_stock.tar.xz") as bundle:
        files = {m.name: bundle.extractfile(m).read() for m in bundle if CENSUS in m.name}
    for line in (DATA.parent / "census" / "layers.tsv").read_text("utf-8").splitlines():
        release, name, constructor, *_ = line.split("\t")
        if release == CENSUS:
            inputs = numbered(np.load(io.BytesIO(files[f"{CENSUS}/{name}.npz"])), "in")
            yield name, Case(constructor, list(map(torch.tensor, inputs)))
    for name, (constructor, inputs) in LATER.items():
        yield name, Case(constructor, build(inputs))


def outputs(layer: nn.Module, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    with torch.no_grad():
        return flatten(layer.eval()(*(each.clone() for each in inputs)))


def attributes(layer: nn.Module) -> dict[str, str]:
    """Each attribute by its path, with its value where that is plain."""
    return {
        f"{path}.{name}".lstrip("."): repr(value) if _is_plain(value) else "..."
        for path, part in layer.named_modules()
        for name, value in (vars(part) | part._parameters | part._buffers).items()
    }


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def without_a_case(constructors: list[str]) -> list[str]:
    """The classes of `torch.nn` that none of these builds."""
    built = {cls for text in constructors for p in build(text).modules() for cls in type(p).__mro__}
    classes = (value for value in vars(nn).values() if isinstance(value, type))
    return [cls.__name__ for cls in classes if issubclass(cls, nn.Module) and cls not in built]
