"""Stores what `torch.export` makes as an ordinary graph module that checks its own inputs."""

from __future__ import annotations

import ast
import copyreg
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from modelarchive.capture.objects.pytrees import Shape, branches_of
from modelarchive.environment.installed import is_installed, locate
from modelarchive.errors import CaptureError
from modelarchive.formats.torch.exported import conditions, holder
from modelarchive.formats.torch.exported.spelling import (
    RESERVED,
    call,
    dotted,
    item,
    literal,
    variable,
)
from modelarchive.formats.torch.exported.trees import Record, built
from modelarchive.graph.nodes import Global, Name
from modelarchive.report import add_once

#: What `torch.export` adds to check a module's inputs, and to forbid `train` and `eval`.
_ATTRIBUTES = ("range_constraints", "equality_constraints", "validate_inputs", "train", "eval")
_GUARDS = "_guards_fn"
_GUARD_MESSAGE = "Guard failed: "
#: The attribute that holds the classes of the result, by name.
_CLASSES = "_result_classes"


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
    """A graph pass may have put its graph into a plain module, which still has the guards."""
    is_marked = "range_constraints" in vars(module) or _GUARDS in module._modules
    return is_marked or any(map(_is_from_export, type(module).__mro__))


def _is_from_export(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith(("torch.export", "torch._export"))


def plain_code(
    module: torch.fx.GraphModule, code: str, state: dict[str, Any], warnings: list[str]
) -> str:
    """`code` with checks in place of export's hooks and guards, which are taken out of `state`."""
    tree = ast.parse(_without_machinery(code, state))
    forward = tree.body[-1]
    assert isinstance(forward, ast.FunctionDef)
    if "self._in_spec" in code:
        place, found = _take_inputs(module, forward, state, warnings)
        _give_outputs(forward, state, warnings)
    else:
        place, found = 0, []
    inputs = {a.arg: variable(a.arg) for a in [*forward.args.args[1:], *forward.args.kwonlyargs]}
    found += _guards(module, inputs, warnings)
    hidden = RESERVED & inputs.keys()
    checks = conditions.assertions(c for c in found if not hidden & _functions_in(c))
    forward.body[place:place] = checks
    return "import math\n" + ast.unparse(ast.fix_missing_locations(tree))


def _take_inputs(
    module: torch.fx.GraphModule,
    forward: ast.FunctionDef,
    state: dict[str, Any],
    warnings: list[str],
) -> tuple[int, list[ast.expr]]:
    """Returns the conditions on the inputs, and how many statements must come before them."""
    specs = branches_of(state["_in_spec"])
    keywords: list[str] = []
    # torch 2.1 described the pair of arguments and keywords only if there were keywords.
    if is_a_pair := [spec.type for spec in specs] == [tuple, dict]:
        specs, keywords = branches_of(specs[0]) + branches_of(specs[1]), specs[1].context
    # It also had no parameters for the keywords, and too few for the arguments before them.
    count = len(specs) - len(keywords)
    names = [parameter.arg for parameter in forward.args.args[1 : 1 + count]]
    names += [f"arg_{place}" for place in range(len(names), count)]
    forward.args.args[1:] = map(ast.arg, names)
    # Keywords are in the order of one call, not of the model's parameters.
    forward.args.kwonlyargs = list(map(ast.arg, keywords))
    forward.args.kw_defaults = [None for _ in keywords]
    values: list[ast.expr] = list(map(variable, names + keywords))
    shapes = list(map(Shape, specs))
    arguments = [(value, shape.tree) for value, shape in zip(values, shapes, strict=True)]
    place, leaves = 0, conditions.leaves_of(arguments)
    match forward.body:
        case [ast.Assign([ast.Tuple(flat)], ast.Call() as flatten) as first, *_]:
            if is_a_pair:
                named = ast.Dict(list(map(literal, keywords)), values[count:])
                pair: list[ast.expr] = [ast.List(values[:count], ast.Load()), named]
                flatten.args[0] = ast.Tuple(pair, ast.Load())
            if any(shape.opaque for shape in shapes):
                # Only torch's own call finds the leaves.
                place, leaves = 1, flat
                for shape in shapes:
                    _warn_of_own_classes(shape, warnings)
            elif any(shape.classes for shape in shapes):
                first.value = ast.Tuple(leaves, ast.Load())
                del state["_in_spec"]
    return place, [*conditions.of_structure(arguments), *_traced_conditions(module, leaves)]


def _give_outputs(forward: ast.FunctionDef, state: dict[str, Any], warnings: list[str]) -> None:
    """The archive's copy of a class is not in torch's registry, so the code calls it itself."""
    shape = Shape(state["_out_spec"])
    _warn_of_own_classes(shape, warnings)
    match forward.body[-1]:
        case ast.Return(ast.Call(_, [ast.List(flat) | ast.Tuple(flat), _])) as last if (
            shape.classes and not shape.opaque
        ):
            last.value = built(shape.tree, flat[::-1], _instance)
            state[_CLASSES] = shape.classes
            del state["_out_spec"]


def _instance(record: Record, items: list[ast.expr]) -> ast.expr:
    cls = item(dotted(f"self.{_CLASSES}"), record.class_name)
    if record.is_tuple:
        return call(cls, *items)
    values = dict(zip(record.fields, items, strict=True))
    values |= dict.fromkeys(record.absent, literal(None))
    return ast.Call(cls, [], [ast.keyword(name, value) for name, value in values.items()])


def _warn_of_own_classes(shape: Shape, warnings: list[str]) -> None:
    """An archive keeps a class's registration only if its module makes it, and is no script."""
    others = [cls for cls in shape.classes.values() if not issubclass(cls, tuple)]
    for cls in shape.opaque + others if shape.opaque else ():
        home, location = cls.__module__, locate(cls.__module__)
        is_kept = pytree.SUPPORTED_NODES[cls].unflatten_fn.__module__ == home != "__main__"
        if not (is_kept or (location and is_installed(location))):
            add_once(
                warnings,
                f"The program takes or returns a {cls.__qualname__}, and fails unless that class "
                "is registered with torch's pytree. The archive may not do that. Register it in "
                "the module that defines it, or use only dataclasses and plain containers.",
            )


def _guards(
    module: torch.fx.GraphModule, inputs: dict[str, ast.Name], warnings: list[str]
) -> Iterator[ast.expr]:
    guards = getattr(module, _GUARDS, None)
    for message in _constants_within(guards.forward) if guards else ():
        if isinstance(message, str) and message.startswith(_GUARD_MESSAGE):
            text = message.removeprefix(_GUARD_MESSAGE)
            if condition := conditions.of_guard(text, inputs):
                yield condition
            else:
                add_once(warnings, conditions.unchecked(text))


def _functions_in(condition: ast.expr) -> set[str]:
    calls = (node.func for node in ast.walk(condition) if isinstance(node, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def _traced_conditions(module: torch.fx.GraphModule, leaves: list[ast.expr]) -> Iterator[ast.expr]:
    """Before torch 2.9 no guard states these, and none states a rank."""
    if "range_constraints" not in vars(module):
        return
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    traced = (_traced(node.meta.get("val", ...)) for node in placeholders)
    ranges = {
        str(symbol): (float(span.min_val), float(span.max_val))
        if hasattr(span, "min_val")
        else (float(span.lower), float(span.upper))
        for symbol, span in dict(vars(module)["range_constraints"] or {}).items()
    }
    yield from conditions.of_leaves(zip(leaves, traced, strict=False), ranges)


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


def _without_machinery(code: str, state: dict[str, Any]) -> str:
    for name in _ATTRIBUTES:
        state.pop(name, None)
    state["_modules"] = _without_guards(state["_modules"])
    tables = [name for name in state if name.startswith(("_forward_hooks", "_forward_pre_hooks"))]
    added = {key for name in tables for key, hook in state[name].items() if _is_from_export(hook)}
    for name in tables:
        state[name] = type(state[name])(
            entry for entry in state[name].items() if entry[0] not in added
        )
    return "\n".join(line for line in code.split("\n") if f"self.{_GUARDS}(" not in line)
