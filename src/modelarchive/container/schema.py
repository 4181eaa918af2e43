"""What a manifest must look like, so that the code that reads one can trust its shape.

`spec/manifest.schema.json` says the same to other implementations.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from modelarchive.container.names import GRAPH, GRAPH_FOLDERS
from modelarchive.limits import Limits
from modelarchive.util.paths import is_relative, stays_inside

_MOST_FAULTS = 50


class Value(NamedTuple):
    description: str
    accepts: Callable[[Any], object]


class Each(NamedTuple):
    """A list, or an object with free keys, whose values all have one shape."""

    kind: type
    shape: Shape
    key: Value | None = None


class Fields(NamedTuple):
    """An object. It may have more fields than these, from a later minor version."""

    required: frozenset[str]
    shapes: dict[str, Shape]

    def unknown_in(self, entry: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in entry.items() if name not in self.shapes}


Shape = Value | Each | Fields


def _fields(required: dict[str, Shape], **optional: Shape) -> Fields:
    return Fields(frozenset(required), required | optional)


def _matching(description: str, pattern: str) -> Value:
    matches = re.compile(pattern, re.ASCII).fullmatch
    return Value(description, lambda value: type(value) is str and matches(value))


def _one_of(*choices: str) -> Value:
    return Value("one of " + ", ".join(choices), lambda value: value in choices)


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


_TEXT = Value("text", lambda value: type(value) is str)
_TEXTS = Each(list, _TEXT)
_FLAG = Value("true or false", lambda value: type(value) is bool)
_OBJECT = Value("an object", lambda value: type(value) is dict)
_SIZE = Value("a size", _is_size)
_SIZES = Value("a list of sizes", lambda value: type(value) is list and all(map(_is_size, value)))
_PATH = Value("a path inside its folder", lambda value: type(value) is str and stays_inside(value))
_DIGEST = _matching("a BLAKE3 digest", "blake3:[0-9a-f]{64}")
_CODEBASE_NAME = _matching("a codebase's name", r"\w+")

_RELEASE = _fields(
    {"version": _TEXT, "basis": _one_of("recorded", "given", "inferred")},
    earliest=_TEXT,
    before=_TEXT,
    evidence=_TEXTS,
)
HISTORY = _fields(
    {},
    written_for=Each(dict, _RELEASE),
    applied=Each(list, _fields({"id": _TEXT, "revision": _SIZE})),
    brought_to=Each(dict, _TEXT),
    doubts=_TEXTS,
)
MODULE = _fields(
    {"path": _PATH, "member": _TEXT},
    original=_TEXT,
    role=_one_of("module", "adapter", "traced"),
    encoding=_TEXT,
    history=HISTORY,
    part=_fields({"library": _TEXT, "whole": _DIGEST}, reached=_TEXTS, values=Each(dict, _TEXT)),
)
LIBRARY = _fields(
    {"version": _TEXT, "modules": _TEXTS},
    license=_TEXT,
    license_files=_TEXTS,
    provenance=_TEXT,
    altered=_TEXTS,
    operators=_TEXTS,
    untried=_FLAG,
    replaced_by=_TEXT,
)
CODEBASE = _fields(
    {},
    modules=Each(dict, MODULE),
    files=Each(dict, _TEXT, _PATH),
    absent=_TEXTS,
    optional=_TEXTS,
    libraries=Each(dict, LIBRARY),
    ran_on_a_gpu=_FLAG,
)
_NAME = _fields({"module": _TEXT, "qualname": _TEXT}, codebase=_TEXT)
_PART = _fields(
    {"dtype": _TEXT, "shape": _SIZES},
    storage=_TEXT,
    copy=_SIZE,
    strides=_SIZES,
    offset=_SIZE,
    device=_TEXT,
    kind=_TEXT,
    requires_grad=_FLAG,
    layout=_TEXT,
    options=_OBJECT,
    aliases=_TEXTS,
    label=_TEXT,
    parts=Value("absent from a part", lambda value: False),
)
TENSOR = Fields(_PART.required, _PART.shapes | {"parts": Each(dict, _PART)})
_MEMBER = _fields(
    {},
    size=_SIZE,
    digest=_DIGEST,
    pieces=Value("a row and a count", lambda value: _SIZES.accepts(value) and len(value) == 2),
    codec=_one_of("npy", "zstd", "delta"),
    nbytes=_SIZE,
    against=_TEXT,
)
_BASE = _fields(
    {
        "seal": _DIGEST,
        "path": Value("a relative path", lambda value: type(value) is str and is_relative(value)),
    },
    url=_TEXT,
    blobs=Each(dict, _fields({"nbytes": _SIZE}, blob=_TEXT)),
)
MANIFEST = _fields(
    {
        "seal": _DIGEST,
        "format": _TEXT,
        "version": _matching("a version, as 1.0", r"\d{1,9}\.\d{1,9}"),
        "tensors": Each(dict, TENSOR),
        "members": Each(dict, _MEMBER, _PATH),
    },
    required_features=_TEXTS,
    base=_BASE,
    origin=_TEXT,
    reference=_fields({"releases": Each(dict, _TEXT), "examples": _SIZE}, notes=_TEXTS),
    metadata=_OBJECT,
    history=HISTORY,
    requirements=Each(dict, _TEXTS),
    classes=Each(list, _fields({"class": _NAME, "bases": Each(list, _NAME)})),
    codebases=Each(dict, CODEBASE, _CODEBASE_NAME),
    example_tensors=Each(dict, TENSOR),
    original_tensors=Each(dict, TENSOR),
)


def faults_of(manifest: dict[str, Any], limits: Limits) -> list[str]:
    """Where `manifest` departs from its shape or refers to what it does not list."""
    faults: list[str] = []
    _check(manifest, MANIFEST, (), faults)
    if not faults:
        limits.require("members", len(manifest["members"]), "The number of members")
    return faults[:_MOST_FAULTS] or list(islice(_loose_ends(manifest), _MOST_FAULTS))


def _check(value: Any, shape: Shape, place: tuple[object, ...], faults: list[str]) -> None:
    def fault(problem: str, *further: object) -> None:
        if len(faults) < _MOST_FAULTS:
            faults.append("".join(f"[{step!r}]" for step in (*place, *further)) + f" {problem}")

    if isinstance(shape, Value):
        if not shape.accepts(value):
            fault(f"is not {shape.description}")
    elif isinstance(shape, Each):
        if type(value) is not shape.kind:
            return fault("is not a list" if shape.kind is list else "is not an object")
        items: Any = value
        for key, item in items.items() if shape.kind is dict else enumerate(items):
            if shape.key and not shape.key.accepts(key):
                fault(f"has a name that is not {shape.key.description}", key)
            _check(item, shape.shape, (*place, key), faults)
    elif type(value) is not dict:
        fault("is not an object")
    else:
        for name in sorted(shape.required.difference(value)):
            fault("is missing", name)
        for name, item in value.items():
            inner = shape.shapes.get(name)
            if inner and not (type(inner) is Value and inner.accepts(item)):
                _check(item, inner, (*place, name), faults)


def files_of(manifest: dict[str, Any]) -> Iterator[str]:
    """The members that hold graphs, source and data files."""
    for table, folder in GRAPH_FOLDERS.items():
        if table in manifest:
            yield folder + GRAPH
    for codebase in manifest.get("codebases", {}).values():
        yield from codebase.get("files", {}).values()
        for module in codebase.get("modules", {}).values():
            yield from (module[field] for field in ("member", "original") if field in module)


def borrowed_by(manifest: dict[str, Any]) -> dict[str, Any]:
    """The blobs that are the base's, and no members, by their names here."""
    return manifest.get("base", {}).get("blobs", {})


def lent_bytes(borrowed: dict[str, Any]) -> int:
    """Each blob of the base counts once, under however many names it is borrowed."""
    return sum({e.get("blob", name): e["nbytes"] for name, e in borrowed.items()}.values())


def _loose_ends(manifest: dict[str, Any]) -> Iterator[str]:
    members, borrowed = manifest["members"], borrowed_by(manifest)
    if ("base" in manifest) != ("base" in manifest.get("required_features", ())):
        yield "it has only one of a base and the feature for that"
    yield from (f"{name!r} is a member and also the base's" for name in borrowed.keys() & members)
    for name, member in members.items():
        if ("codec" in member) != ("nbytes" in member):
            yield f"the member {name!r} has only one of codec and nbytes"
        if member.get("codec") == "delta" and not ("against" in member and "base" in manifest):
            yield f"the member {name!r} does not say what it is a difference from"
    used: set[str] = set()
    for name in files_of(manifest):
        if name not in members or "codec" in members[name]:
            yield f"{name!r} is not listed as a file"
        elif name in used:
            yield f"{name!r} stands for two files"
        used.add(name)
    for codebase in manifest.get("codebases", {}).values():
        for name, module in codebase.get("modules", {}).items():
            if "part" in module and module["part"]["library"] not in codebase.get("libraries", ()):
                yield f"the library of the module {name!r} is not listed"
    for table in GRAPH_FOLDERS:
        for name, tensor in manifest.get(table, {}).items():
            for entry in (tensor, *tensor["parts"].values()) if "parts" in tensor else (tensor,):
                blob = entry.get("storage")
                if not (blob is None or blob in borrowed or "codec" in members.get(blob, ())):
                    yield f"the storage of the tensor {name!r} is not listed as a blob"
