"""Stores what `torch.export` makes as an ordinary graph module that checks its own inputs."""

from __future__ import annotations

import ast
import copyreg
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from modelarchive.errors import CaptureError
from modelarchive.formats.torch.exported import conditions, holder
from modelarchive.formats.torch.exported.spelling import RESERVED, variable
from modelarchive.formats.torch.fx.source import Tree
from modelarchive.graph.nodes import Global, Name
from modelarchive.releases import release_numbers
from modelarchive.report import add_once

#: What `torch.export` adds to check a module's inputs, and to forbid `train` and `eval`.
_ATTRIBUTES = ("range_constraints", "equality_constraints", "validate_inputs", "train", "eval")
_GUARDS = "_guards_fn"
_GUARD_MESSAGE = "Guard failed: "


def reduce_program(program: Any, add_source: Callable[[str, str], Name]) -> tuple[Any, ...]:
    try:
        module = program.module()
    except Exception as error:
        raise CaptureError(
            f"torch cannot make a module of the exported program: {type(error).__name__}: {error}",
            remedy="Write it with torch.export.save and migrate that file, or save the model that "
            "it was exported from.",
        ) from error
    # torch 2.1 leaves them off the module.
    module.range_constraints = program.range_constraints
    state = vars(module) | {"_modules": _without_guards(module._modules)}
    name = add_source(holder.MODULE_STEM, holder.TEXT)._replace(qualname=holder.CLASS_NAME)
    return copyreg.__newobj__, (Global(name),), holder.holder_state(module, state)  # type: ignore[attr-defined]


def is_exported(module: torch.fx.GraphModule) -> bool:
    return "range_constraints" in vars(module) or any(map(_is_from_export, type(module).__mro__))


def _is_from_export(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith(("torch.export", "torch._export"))


def input_checks(module: torch.fx.GraphModule, tree: Tree, warnings: list[str]) -> list[ast.stmt]:
    """Statements that check what the graph assumes. `tree` is None if its inputs are not plain."""
    inputs = {name: variable(name) for name in inspect.signature(module.forward).parameters}
    found = list(_traced_conditions(module, inputs, tree))
    guards = getattr(module, _GUARDS, None)
    for message in _constants_within(guards.forward) if guards else ():
        if isinstance(message, str) and message.startswith(_GUARD_MESSAGE):
            text = message.removeprefix(_GUARD_MESSAGE)
            if condition := conditions.of_guard(text, inputs):
                found.append(condition)
            else:
                add_once(warnings, conditions.unchecked(text))
    hidden = RESERVED & inputs.keys()
    return conditions.assertions(c for c in found if not hidden & _functions_in(c))


def _functions_in(condition: ast.expr) -> set[str]:
    calls = (node.func for node in ast.walk(condition) if isinstance(node, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def _traced_conditions(
    module: torch.fx.GraphModule, inputs: dict[str, ast.Name], tree: Tree
) -> Iterator[ast.expr]:
    """Before torch 2.9 no guard states these, and none states a rank or a length."""
    if tree is None or "range_constraints" not in vars(module):
        return
    # From torch 2.2 on, the tree is the pair of arguments and keywords.
    is_a_pair = release_numbers(torch.__version__) >= (2, 2)
    branches = [*tree[0], *tree[1].values()] if is_a_pair else list(tree)
    arguments = list(zip(inputs.values(), branches, strict=False))
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    traced = (_traced(node.meta.get("val", ...)) for node in placeholders)
    ranges = {
        str(symbol): (float(span.min_val), float(span.max_val))
        if hasattr(span, "min_val")
        else (float(span.lower), float(span.upper))
        for symbol, span in dict(vars(module)["range_constraints"] or {}).items()
    }
    yield from conditions.of_structure(arguments)
    leaves = zip(conditions.leaves_of(arguments), traced, strict=False)
    yield from conditions.of_leaves(leaves, ranges)


def _traced(value: Any) -> conditions.Traced:
    def number(size: Any) -> int | str:
        expression = size.node.expr if isinstance(size, torch.SymInt) else size
        return int(expression) if str(expression).isdigit() else str(expression)

    if isinstance(value, torch.Tensor):
        return ... if value.is_nested else list(map(number, value.shape))
    if isinstance(value, torch.SymInt):
        known = number(value)
        return conditions.Symbolic(known) if isinstance(known, str) else known
    return value


def _constants_within(function: Any) -> Iterator[Any]:
    """The constants of `function`, and of the functions that it wraps."""
    yield from function.__code__.co_consts
    for cell in function.__closure__ or ():
        if inspect.isfunction(cell.cell_contents) and cell.cell_contents is not function:
            yield from _constants_within(cell.cell_contents)


def _without_guards(modules: dict[str, Any]) -> dict[str, Any]:
    return {name: module for name, module in modules.items() if name != _GUARDS}


def without_machinery(code: str, state: dict[str, Any]) -> str:
    """Take export's own hooks and guards out of a module's `state`, and return its new code."""
    for name in _ATTRIBUTES:
        state.pop(name, None)
    state["_modules"] = _without_guards(state["_modules"])
    tables = [name for name in state if name.startswith(("_forward_hooks", "_forward_pre_hooks"))]
    added = {key for name in tables for key, hook in state[name].items() if _is_from_export(hook)}
    for name in tables:
        state[name] = type(state[name])(
            item for item in state[name].items() if item[0] not in added
        )
    return "\n".join(line for line in code.split("\n") if f"self.{_GUARDS}(" not in line)
