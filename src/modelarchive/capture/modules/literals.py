"""Spelling a script's plain values as source, so that they are there when its classes are made."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import torch

from modelarchive.syntax.slicing.statements import AccessPath

_RECORDS = {Namespace: "argparse", SimpleNamespace: "types"}


class _NoLiteral(Exception):
    pass


def literal(value: object) -> str | None:
    """An expression that makes an equal value and needs no other name; None if there is none."""
    try:
        return _spell(value, 20)
    except _NoLiteral:
        return None


def _spell(value: Any, depth: int) -> str:
    def each(items: Iterable[object]) -> list[str]:
        return [_spell(item, depth - 1) for item in items]

    kind = type(value)
    if depth == 0:
        raise _NoLiteral
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or kind in (bool, int, float, str, bytes):
        return repr(value)
    if kind is list:
        return f"[{', '.join(each(value))}]"
    if kind is tuple:
        return f"({', '.join(each(value))}{',' * (len(value) == 1)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{', '.join(sorted(each(value)))}])"
    if kind is dict:
        pairs = zip(each(value), each(value.values()), strict=True)
        return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"
    if kind in _RECORDS:
        return f"__import__('{_RECORDS[kind]}').{kind.__name__}(**{_spell(vars(value), depth - 1)})"
    if isinstance(value, PurePath) and kind.__module__.startswith("pathlib"):
        return f"__import__('pathlib').Path({value.as_posix()!r})"
    if kind is torch.dtype:
        return f"__import__('torch').{str(value).removeprefix('torch.')}"
    raise _NoLiteral


def narrowed(value: Any, paths: Collection[AccessPath]) -> Any:
    """Of a dict or a namespace, only the entries that `paths` read; else `value` itself."""
    if type(value) is dict:
        entries, labels = value, {key: f"[{key}]" for key in value if type(key) is str}
    elif type(value) in _RECORDS:
        entries, labels = vars(value), {key: key for key in vars(value)}
    else:
        return value
    read = {path[1] if len(path) > 1 else None for path in paths}
    if not read <= set(labels.values()):
        return value
    kept = {key: entries[key] for key, label in labels.items() if label in read}
    return kept if type(value) is dict else type(value)(**kept)
