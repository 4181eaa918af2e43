"""Stores `torch.fx` modules, exported programs and TorchScript as source."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch

from modelarchive.capture.objects import exported
from modelarchive.capture.objects.pytrees import Shape
from modelarchive.environment.installed import is_installed, locate
from modelarchive.errors import CaptureError
from modelarchive.formats.torch.fx.source import (
    GRAPH_ATTRIBUTES,
    SPECS,
    module_stem,
    traced_source,
)
from modelarchive.graph.nodes import FORMAT_MODULE, Global, Name, installed
from modelarchive.restore.importer import Namespace, namespace_of
from modelarchive.restore.traced import archived_forward

#: Takes a stem for the module's name, its text, and the loaded archive whose modules it imports.
AddSource = Callable[..., Name]


def reduce_traced(obj: Any, add_source: AddSource, warnings: list[str]) -> tuple[Any, ...] | None:
    """What `__reduce__` would give for a traced or scripted object; None for any other."""
    if isinstance(obj, torch.fx.GraphModule):
        return _reduce_graph_module(obj, add_source, warnings)
    if isinstance(obj, torch.export.ExportedProgram):
        return exported.reduce_program(obj, add_source)
    if type(obj).__module__ == "torch.export.unflatten" and isinstance(obj, torch.nn.Module):
        raise CaptureError(
            "It was made by torch.export.unflatten, and runs graphs that have no source.",
            remedy="Save the ExportedProgram that it was made from, or that program's module().",
        )
    if isinstance(obj, torch._C.ScriptMethod):
        raise CaptureError(
            f"It is the method {obj.name} of a TorchScript module.",
            remedy="Hold the module instead.",
        )
    if isinstance(obj, torch.jit.ScriptModule | torch._C.ScriptFunction):
        from modelarchive.capture.objects.traced_script import reduce_script

        return reduce_script(obj, add_source)
    return None


def _reduce_graph_module(
    module: torch.fx.GraphModule, add_source: AddSource, warnings: list[str]
) -> tuple[Any, ...]:
    class_name = type(module).__name__
    code = module.code  # First, since this compiles a module that is compiled lazily.
    state = {k: v for k, v in vars(module).items() if k not in GRAPH_ATTRIBUTES}
    base = next(c for c in type(module).__mro__ if not c.__qualname__.endswith("GraphModuleImpl"))
    forward: Any = archived_forward(module)
    if forward is None:
        if exported.is_exported(module):
            code = exported.plain_code(module, code, state, warnings)
        shapes = {name: Shape(state[name]) for name in SPECS if name in state}
        trees = {name: s.tree for name, s in shapes.items() if not (s.classes or s.opaque)}
        try:
            imports, namespace = _imports(module, code)
            text = traced_source("\n".join([*imports, code]), trees)
        except (SyntaxError, ValueError) as error:
            raise CaptureError(
                f"The code of the GraphModule {class_name} cannot be stored: {error}.",
                remedy="Save the module that it was traced from.",
            ) from None
        state = {k: v for k, v in state.items() if k not in trees or k in text}
        name = add_source(module_stem(class_name), text, *filter(None, [namespace]))
        forward = Global(name._replace(qualname="forward"))
    own_class = () if base.__module__.partition(".")[0] == "torch" else (base,)
    return installed(FORMAT_MODULE, "traced_module"), (forward, class_name, *own_class), state


def _imports(module: torch.fx.GraphModule, code: str) -> tuple[list[str], Namespace | None]:
    """A statement for each global name in `code`, and the loaded archive that they draw on."""
    scope = inspect.unwrap(type(module).forward).__globals__
    imports, homes = [], set()
    for alias in sorted(_names_outside_annotations(code) & scope.keys()):
        value = scope[alias]
        if inspect.ismodule(value):
            imports.append(
                f"import {value.__name__}" + ("" if alias == value.__name__ else f" as {alias}")
            )
        elif isinstance(value, float):
            imports.append(f"from math import {value} as {alias}")
        elif value is type(None):
            imports.append(f"from types import NoneType as {alias}")
        else:
            owner, name = getattr(value, "__module__", ""), getattr(value, "__name__", alias)
            if getattr(sys.modules.get(owner), name, None) is not value:
                raise CaptureError(
                    f"The graph calls {owner}.{getattr(value, '__qualname__', name)}, "
                    "which cannot be imported by that name.",
                    remedy="Define it at the top level of a module, and trace the model again.",
                )
            namespace = namespace_of(owner)
            location = None if namespace else locate(owner)
            if location is None or not is_installed(location):
                homes.add(namespace)
            owner = owner.partition(".")[2] if namespace else owner
            imports.append(f"from {owner} import {name} as {alias}")
    if len(homes) > 1:
        raise CaptureError(
            "The graph calls functions of a loaded archive beside functions from other code.",
            remedy="Put each new function in a module, and call that with a call_module node.",
        )
    return imports, next(iter(homes), None)


def _names_outside_annotations(code: str) -> set[str]:
    function = ast.parse(code).body[-1]
    assert isinstance(function, ast.FunctionDef)
    values = [*function.args.defaults, *(getattr(line, "value", None) for line in function.body)]
    nodes = (node for value in values if value is not None for node in ast.walk(value))
    return {node.id for node in nodes if isinstance(node, ast.Name)}
