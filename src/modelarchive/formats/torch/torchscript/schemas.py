"""What the installed torch says of an operator: its overloads, and its name in Python."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import torch

from modelarchive.formats.torch.torchscript.kinds import (
    ANY,
    NONE,
    ScriptType,
    fits,
    parse_kind,
    resolved,
)


class Parameter(NamedTuple):
    name: str
    kind: ScriptType
    keyword_only: bool
    optional: bool
    #: Whether one number may stand for the whole list.
    broadcasts: bool


@dataclass(frozen=True)
class Schema:
    parameters: tuple[Parameter, ...]
    result: ScriptType
    #: False for an overload that only the TorchScript interpreter implements.
    is_kernel: bool
    #: Whether it writes to a list or a dict, which a call from Python would pass as a copy.
    changes_container: bool


class Overload(NamedTuple):
    schema: Schema
    result: ScriptType


@functools.cache
def schemas_of(operator: str) -> tuple[Schema, ...]:
    """The overloads of `namespace::name`. Looking them up loads no library."""
    return tuple(map(_schema, torch._C._jit_get_schemas_for_operator(operator)))


def _schema(schema: torch.FunctionSchema) -> Schema:
    parameters = tuple(
        Parameter(
            a.name,
            parse_kind(str(a.real_type)),
            a.kwarg_only,
            a.has_default_value(),
            bool(getattr(a, "N", None)),
        )
        for a in schema.arguments
    )
    results = tuple(parse_kind(str(result.real_type)) for result in schema.returns)
    overload = ".".join(filter(None, [schema.name, schema.overload_name]))
    is_kernel = torch._C._dispatch_has_kernel(overload)
    return Schema(
        parameters,
        ScriptType("Tuple", results) if len(results) > 1 else results[0] if results else NONE,
        is_kernel,
        not is_kernel
        and any(
            a.alias_info is not None and a.alias_info.is_write and p.kind.name in ("List", "Dict")
            for a, p in zip(schema.arguments, parameters, strict=True)
        ),
    )


@functools.lru_cache(maxsize=4096)
def matches(
    operator: str, args: tuple[ScriptType, ...], kwargs: tuple[tuple[str, ScriptType], ...]
) -> tuple[Overload, ...]:
    """The overload that the compiler would choose; all that it might, if a type is unknown."""
    for convert in (False, True):
        tried = (_match(schema, args, dict(kwargs), convert) for schema in schemas_of(operator))
        if found := tuple(filter(None, tried)):
            return found if ANY in args else found[:1]
    return ()


def _match(
    schema: Schema, args: tuple[ScriptType, ...], kwargs: dict[str, ScriptType], convert: bool
) -> Overload | None:
    positional = [p.name for p in schema.parameters if not p.keyword_only]
    if len(args) > len(positional):
        return None
    given = dict(zip(positional, args, strict=False)) | kwargs
    variables: dict[str, ScriptType] = {}
    for parameter in schema.parameters:
        actual, formal = given.pop(parameter.name, None), parameter.kind
        if actual is None:
            if parameter.optional:
                continue
            return None
        if convert and parameter.broadcasts and actual.name in ("int", "float"):
            formal = formal.required.part(0)
        if not fits(actual, formal, variables, convert=convert):
            return None
    return None if given else Overload(schema, resolved(schema.result, variables))


@functools.cache
def python_function(name: str) -> str | None:
    """The public function that is generated from the same declaration as `aten::name`."""
    if name.startswith("_"):
        return None
    native = torch._C
    library, _, short = name.partition("_")
    candidates = [
        (f"torch.{name}", getattr(torch, name, None), native._VariableFunctions),
        (f"F.{name}", getattr(torch.nn.functional, name, None), native._nn),
    ]
    if library in ("linalg", "fft", "special"):
        public = getattr(getattr(torch, library), short, None)
        candidates.append((f"torch.{library}.{short}", public, getattr(native, f"_{library}")))
    for spelling, public, bindings in candidates:
        if public is not None and public is getattr(bindings, name, None):
            return spelling
    return None


@functools.cache
def is_tensor_method(name: str) -> bool:
    """Whether `Tensor.name` is public, and generated from the same declaration as `aten::name`."""
    method = getattr(torch.Tensor, name, None)
    return not name.startswith("_") and type(method) is type(torch.Tensor.add)
