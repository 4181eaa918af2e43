"""Sends the devices that saved objects hold after their tensors: code makes new ones there."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from modelarchive.graph.nodes import Global, Graph, Name, Object
from modelarchive.graph.walk import walk
from modelarchive.restore.importer.devices.whereabouts import Whereabouts

#: What makes a saved `torch.device` while a graph is being built. No file can hold this name.
PLACED_DEVICE = Name("", "placed_device")

_DEVICE = Name("torch", "device")
_NAME = re.compile(r"(cuda|mps|xpu)(:\d+)?")


@contextmanager
def devices_placed(graph: Graph) -> Iterator[None]:
    """The graph is left as it was, since it may yet be written to an archive."""
    with ExitStack() as undo:
        for node in walk(graph):
            if type(node) is Object and node.maker_name == _DEVICE:
                name = ":".join(str(part) for part in node.args if type(part) in (str, int))
                # A CPU value is as often a place to offload to as the model's own device.
                if _NAME.fullmatch(name):
                    undo.callback(setattr, node, "maker", node.maker)
                    undo.callback(setattr, node, "args", node.args)
                    node.maker, node.args = Global(PLACED_DEVICE), (name,)
        yield


def place_attributes(layers: Iterable[torch.nn.Module], whereabouts: Whereabouts) -> None:
    """A layer's `device` is its own, even if it is a string or the CPU."""
    left_cpu = whereabouts.placement.chosen.get("cpu", "cpu") != "cpu"
    for layer in layers:
        attributes: dict[str, Any] = vars(layer)
        for key in ("device", "_device"):
            value = attributes.get(key)
            if type(value) in (str, torch.device) and not whereabouts.name_of(value):
                name = str(value)
                if _NAME.fullmatch(name) or (left_cpu and name == "cpu"):
                    attributes[key] = whereabouts.replacement(name, type(value))
