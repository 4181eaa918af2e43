"""Until Python 3.11, a field's default could be any object but a list, a dict or a set."""

import ast
import dataclasses
from typing import Any

from modelarchive.hooks import Call, Expression, register_functional_loader
from modelarchive_migrations.python._classes import classes_in, decorated_class, last_name

_HASHABLE = ("builtins.", "functools.", "math.", "pathlib.", "torch.", "os.", "re.")


def dataclass_with_any_defaults(cls: Any = None, /, **options: Any) -> Any:
    if cls is None:
        return lambda cls: dataclass_with_any_defaults(cls, **options)
    shared = {}
    for name, annotation in cls.__annotations__.items():
        given: Any = getattr(cls, name, None)
        field: Any = (
            given if isinstance(given, dataclasses.Field) else dataclasses.field(default=given)
        )
        is_field = "ClassVar" not in str(annotation) and "InitVar" not in str(annotation)
        if is_field and type(field.default).__hash__ is None:
            # A factory gets past the check. All instances still share the one object.
            shared[name] = field.default
            field.default_factory = lambda value=field.default: value
            field.default = dataclasses.MISSING
            setattr(cls, name, field)
    cls = dataclasses.dataclass(cls, **options)
    for name, value in shared.items():
        field = cls.__dataclass_fields__[name]
        field.default, field.default_factory = value, dataclasses.MISSING
        if name not in vars(cls):
            setattr(cls, name, value)
    return cls


@register_functional_loader("dataclasses.dataclass", saved_with="python<3.11", harmless=True)
def allow_unhashable_defaults(call: Call) -> None:
    """A default may be unhashable, as an array or another dataclass is."""
    cls = decorated_class(call)
    values = (n.value for n in (cls.body if cls else ()) if isinstance(n, ast.AnnAssign))
    if any(_may_be_unhashable(call, call.expression(value)) for value in values if value):
        call.target = dataclass_with_any_defaults


def _may_be_unhashable(call: Call, default: Expression, depth: int = 4) -> bool:
    node = default.node
    if isinstance(node, ast.BinOp):
        return any(
            _may_be_unhashable(call, default.part(n), depth) for n in (node.left, node.right)
        )
    if isinstance(node, ast.Call):
        maker = call.resolve(node.func) or ""
        if maker == "dataclasses.field":
            given = (default.part(k.value) for k in node.keywords if k.arg == "default")
            return any(_may_be_unhashable(call, each, depth) for each in given)
        return not maker.startswith(_HASHABLE) and not _is_frozen(call, last_name(node))
    origins = default.definitions if depth else None
    return any(_may_be_unhashable(call, each, depth - 1) for each in origins or ())


def _is_frozen(call: Call, name: str) -> bool:
    decorators = (
        d for cls in classes_in(call.tree) if cls.name == name for d in cls.decorator_list
    )
    return any("frozen=True" in ast.unparse(decorator) for decorator in decorators)
