"""Finds the formats and normalisers that the modules of this package declare."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from dataclasses import dataclass
from typing import Any

from modelarchive.formats.reading import Format, Normaliser, Reading
from modelarchive.formats.strangers import not_a_model
from modelarchive.graph.nodes import Node
from modelarchive.inputs import Input
from modelarchive.signals import handlers_deferred


@dataclass
class Found:
    """What a wrapper's `read` returns if it has read the format inside it."""

    format: str
    root: Node


@functools.cache
@handlers_deferred()
def declared(attribute: str) -> list[Any]:
    package = importlib.import_module(__name__.rpartition(".")[0])
    modules = [
        importlib.import_module(found.name)
        for found in pkgutil.iter_modules(package.__path__, package.__name__ + ".")
    ]
    declared = [getattr(module, attribute) for module in modules if hasattr(module, attribute)]
    return sorted(declared, key=lambda entry: entry.order)


def normalisers() -> list[Normaliser]:
    return declared("NORMALISER")


def read_root(reading: Reading) -> tuple[str, Node]:
    """The name of a file's format, and its root as the file spells it."""
    formats: list[Format] = declared("FORMAT")
    container = next((each for each in formats if each.recognises(reading)), None)
    if container is None:
        raise not_a_model(reading)
    root = container.read(reading)
    return (root.format, root.root) if isinstance(root, Found) else (container.name, root)


def read_nested(outer: Reading, input: Input) -> Node:
    """The root of a file, in any format, that lies inside another. It is not yet normalised."""
    return read_root(outer.inside(input))[1]
