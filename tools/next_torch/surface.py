"""What the running torch offers: its public names, their parameters, its dtypes and operators."""

from __future__ import annotations

import importlib
import inspect
import re
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

#: Where model code takes its names from. A class stands for its methods.
NAMESPACES = """
    torch torch.Tensor torch.amp torch.ao.nn.quantized torch.ao.quantization torch.autograd
    torch.autograd.function torch.cuda torch.cuda.amp torch.distributions torch.fft torch.func
    torch.fx torch.hub torch.jit torch.linalg torch.nested torch.nn torch.nn.Module
    torch.nn.attention torch.nn.functional torch.nn.init torch.nn.modules.utils torch.nn.parallel
    torch.nn.utils torch.nn.utils.parametrizations torch.nn.utils.parametrize torch.nn.utils.prune
    torch.nn.utils.rnn torch.optim torch.optim.lr_scheduler torch.optim.swa_utils torch.quantization
    torch.sparse torch.special torch.utils.checkpoint torch.utils.data
""".split()  # noqa: SIM905


class Parameter(NamedTuple):
    #: With its stars, if it takes any number of arguments.
    name: str
    is_positional: bool
    #: As text. None if the argument is required.
    default: str | None = None
    #: Only an operator's has one.
    type: str = ""


def resolve(dotted: str) -> Any:
    """What a name means in this torch. Raises AttributeError if nothing."""
    try:
        return importlib.import_module(dotted)
    except ImportError:
        owner, _, name = dotted.rpartition(".")
        return getattr(resolve(owner), name)


def exists(dotted: str) -> bool:
    try:
        resolve(dotted)
    except AttributeError:
        return False
    return True


def public_names() -> Iterator[tuple[str, Any]]:
    """Less the modules, and what a namespace only imports from outside torch."""
    for namespace in filter(exists, NAMESPACES):
        owner = resolve(namespace)
        for name in dir(owner):
            value = None if name.startswith("_") else getattr(owner, name, None)
            home = getattr(value, "__module__", None) or "torch"
            if value is not None and not isinstance(value, types.ModuleType) and "torch" in home:
                yield f"{namespace}.{name}", value


def parameters_of(value: Any) -> list[Parameter] | None:
    """None for what is compiled or is no function. Operators' schemas speak for the compiled."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return None
    return [
        Parameter(
            {each.VAR_POSITIONAL: "*args", each.VAR_KEYWORD: "**kwargs"}.get(each.kind, each.name),
            each.kind < each.VAR_POSITIONAL,
            None if each.default is each.empty else re.sub(r" at 0x\w+", "", repr(each.default)),
        )
        for each in signature.parameters.values()
    ]


def signatures() -> dict[str, list[Parameter] | None]:
    """Of every public name, and of the `forward` of each layer."""
    found = {}
    for name, value in public_names():
        found[name] = parameters_of(value)
        if isinstance(value, type) and issubclass(value, torch.nn.Module):
            found[f"{name}.forward"] = parameters_of(inspect.getattr_static(value, "forward"))
    return found


def operators() -> dict[str, list[Parameter]]:
    """The overloads that a traced graph may hold. What one returns is its last parameter."""
    found = {}
    for schema in torch._C._jit_get_all_schemas():
        if schema.name.startswith(("aten::", "quantized::")) and "backward" not in schema.name:
            results = ", ".join(str(each.type) for each in schema.returns)
            found[f"{schema.name}.{schema.overload_name}".rstrip(".")] = [
                *map(_operator_parameter, schema.arguments),
                Parameter("its result", False, type=results),
            ]
    return found


def _operator_parameter(argument: Any) -> Parameter:
    default = repr(argument.default_value) if argument.has_default_value() else None
    return Parameter(argument.name, not argument.kwarg_only, default, str(argument.type))


def dtypes() -> dict[str, int]:
    """The size of each, in bytes."""
    found = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    return {str(dtype).removeprefix("torch."): dtype.itemsize for dtype in found}
