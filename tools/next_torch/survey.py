"""Writes down what the running torch has and does.

The covered release runs this, and needs only torch and NumPy for it.
"""

from __future__ import annotations

import io
import sys
from dataclasses import dataclass, field

import torch

from . import layers, probes, surface
from .surface import Parameter


@dataclass
class SavedLayer:
    constructor: str
    #: As `torch.save` wrote it.
    file: bytes
    #: Those of a new instance.
    attributes: dict[str, str]
    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]


@dataclass
class Survey:
    release: str
    signatures: dict[str, list[Parameter] | None] = field(default_factory=dict)
    operators: dict[str, list[Parameter]] = field(default_factory=dict)
    layers: dict[str, SavedLayer] = field(default_factory=dict)
    #: Of the probes that gave one.
    results: dict[str, str] = field(default_factory=dict)


def save_layer(case: layers.Case) -> SavedLayer:
    layer = layers.build(case.constructor)
    attributes = layers.attributes(layer)
    # The first run gives a lazy layer its weights, and the second starts from what was saved.
    layers.outputs(layer, case.inputs)
    torch.save(layer, file := io.BytesIO())
    outputs = layers.outputs(layer, case.inputs)
    return SavedLayer(case.constructor, file.getvalue(), attributes, case.inputs, outputs)


def survey() -> Survey:
    found = Survey(torch.__version__.partition("+")[0], surface.signatures(), surface.operators())
    results = probes.results([*probes.recorded(), *probes.swept()], probes.repeatable)
    found.results = {p: r for p, r in results.items() if r not in (probes.RAISES, probes.CRASHES)}
    for name, case in layers.cases():
        try:
            found.layers[name] = save_layer(case)
        except Exception as error:
            print(f"torch {found.release} cannot save {name}: {error!r:.100}", file=sys.stderr)
    return found


def write(path: str) -> None:
    torch.save(survey(), path)
