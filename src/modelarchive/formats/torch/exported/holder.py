"""The class that stands for an `ExportedProgram`. Its text goes into the archive."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

MODULE_STEM, CLASS_NAME = "exported_program", "ExportedProgram"

# The graph is no submodule, so that the state dict keeps its keys. Nor is this a subclass of the
# graph's class, whose method would hide the weights of a layer that is named `module`.
TEXT = '''import torch


class ExportedProgram(torch.nn.Module):
    """Stands for a program of torch.export. It shares its weights with the graph that it calls."""

    def __setstate__(self, state):
        super().__setstate__(state)
        for table in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"):
            vars(self)[table] = vars(self._graph_module)[table]

    def module(self):
        return self._graph_module

    def forward(self, *args, **kwargs):
        return self._graph_module(*args, **kwargs)
'''


def holder_state(graph_module: Any, its_state: Mapping[Any, Any]) -> dict[Any, Any]:
    """It repeats the tables, so that a reader can name the tensors without running anything."""
    tables = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")
    return {"training": False, **{t: its_state[t] for t in tables}, "_graph_module": graph_module}
