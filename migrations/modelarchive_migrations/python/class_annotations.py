"""Where a class's `__annotations__` are found.

Until Python 3.10, a class without annotations had its base's. Until 3.14 they were an entry of the
class's dictionary, and so an attribute of its instances too.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

from modelarchive.hooks import Meta, Source, import_hook
from modelarchive_migrations.python._classes import last_name

_NAME = "__annotations__"
_FUNCTION = re.compile(r"f|fn|\w*(func|function|method|forward)|__\w+__(?<!__class__)")
_CLASS = re.compile(r"\w*(cls|class|klass|type|base)|__class__")


def nearest_annotated_class(value: Any) -> Any:
    ancestors = value.__mro__ if isinstance(value, type) else ()
    return next((cls for cls in ancestors if getattr(cls, "__annotations__", None)), value)


def holder_of_annotations(value: Any) -> Any:
    if hasattr(value, "__annotations__"):
        return value
    holder = nearest_annotated_class(type(value))
    return holder if getattr(holder, "__annotations__", None) else value


def with_annotations(namespace: Any) -> Any:
    if not isinstance(namespace, Mapping) or "__annotations__" in namespace:
        return namespace
    annotate = namespace.get("__annotate_func__")
    found = namespace.get("__annotations_cache__") or (annotate and annotate(1))
    if not found:
        return namespace
    # A metaclass may change its namespace, but that of a finished class is read-only.
    completed = namespace if isinstance(namespace, dict) else dict(namespace)
    completed["__annotations__"] = found
    return completed


@import_hook(saved_with="python<3.10", per="module")
def inherit_annotations(meta: Meta) -> None:
    """A class without annotations has those of its base."""
    if _NAME in meta.module_src and (source := meta.parse()):
        for owner in _owners(source):
            if last_name(owner) != "self" and not _has_its_own(source, owner):
                source.wrap(owner, f"{meta.use(nearest_annotated_class)}(", ")")
        source.commit()


@import_hook(saved_with="python<3.14", per="module")
def find_annotations_in_dictionaries(meta: Meta) -> None:
    """A class's annotations are in its `__dict__`, and its instances have them."""
    if _NAME in meta.module_src and (source := meta.parse()):
        for owner in _owners(source):
            is_class = _CLASS.fullmatch(last_name(owner)) or _definition(source, owner)
            if not is_class:
                source.wrap(owner, f"{meta.use(holder_of_annotations)}(", ")")
        for namespace in _namespaces(source):
            source.wrap(namespace, f"{meta.use(with_annotations)}(", ")")
        source.commit()


def _definition(source: Source, node: ast.expr) -> ast.AST | None:
    found = source.definitions(node.id, node) if isinstance(node, ast.Name) else []
    return next((each for each in found if isinstance(each, ast.ClassDef | ast.FunctionDef)), None)


def _has_its_own(source: Source, node: ast.expr) -> bool:
    found = _definition(source, node)
    if isinstance(found, ast.ClassDef):
        return any(isinstance(member, ast.AnnAssign) for member in found.body)
    return found is not None


def _owners(source: Source) -> Iterator[ast.expr]:
    """What has the attribute read from it, less what is named like a function."""
    for node in source.nodes(ast.expr):
        match node:
            case ast.Attribute(owner, "__annotations__", ast.Load()) | ast.Call(
                ast.Name(id="getattr" | "hasattr"),
                [owner, ast.Constant(value="__annotations__"), *_],
            ) if not _FUNCTION.fullmatch(last_name(owner)):
                yield owner


def _namespaces(source: Source) -> Iterator[ast.expr]:
    for node in source.nodes(ast.Constant):
        match source.parents[node] if node.value == _NAME else None:
            case (
                ast.Subscript(namespace, ctx=ast.Load())
                | ast.Call(ast.Attribute(namespace, "get" | "pop" | "setdefault"))
                | ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[namespace])
            ) if namespace is not node:
                yield namespace
