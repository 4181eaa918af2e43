"""Bools in an index counted as 0 and 1: those of a list before 1.1, of an array before 1.2."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from modelarchive.hooks import Call, Expression, Kind
from modelarchive_migrations.operands import kind_of

from ._sites import adapt

if TYPE_CHECKING:
    import torch


def as_positions(index: Any, dtypes: tuple[str, ...]) -> Any:
    if isinstance(index, tuple):
        return tuple(as_positions(part, dtypes) for part in index)
    if isinstance(index, list) and "list" in dtypes and all(type(i) is bool for i in index):
        return [int(item) for item in index]
    return index.astype("int64") if str(getattr(index, "dtype", None)) in dtypes else index


def getitem_1_0(input: torch.Tensor, index: Any) -> torch.Tensor:
    """A list of bools, or an array of bytes, indexes by position."""
    return input[as_positions(index, ("list", "uint8"))]


def getitem_1_1(input: torch.Tensor, index: Any) -> torch.Tensor:
    """An array of bools indexes by position."""
    return input[as_positions(index, ("bool",))]


def _parts(call: Call) -> tuple[Any, ...]:
    if not kind_of(call.args[0]) & Kind.TENSOR:
        return ()
    return call.args[1] if isinstance(call.args[1], tuple) else (call.args[1],)


def _has_an_array(call: Call) -> bool:
    return any(kind_of(part) == Kind.NUMPY for part in _parts(call))


def _is_list_of_bools(index: Any) -> bool:
    if isinstance(index, Expression):
        return any(
            isinstance(value.node, ast.List | ast.ListComp)
            and any(_makes_bool(node) for node in ast.iter_child_nodes(value.node))
            for value in index.definitions or [index]
        )
    return isinstance(index, list) and any(isinstance(item, bool) for item in index)


def _makes_bool(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "value", None), bool)


def _has_a_list_or_an_array(call: Call) -> bool:
    return _has_an_array(call) or any(map(_is_list_of_bools, _parts(call)))


_INDEXED = ("torch.Tensor", object)
adapt(getitem_1_0, "operator.getitem", before="1.1", where=_has_a_list_or_an_array, when=_INDEXED)
adapt(getitem_1_1, "operator.getitem", before="1.2", where=_has_an_array, when=_INDEXED)
