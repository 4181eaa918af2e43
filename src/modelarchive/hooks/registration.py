"""The public functions that register hooks."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar, overload

from modelarchive.hooks import registry
from modelarchive.hooks.registry import USER, Boundary, Hook, HookKind
from modelarchive.hooks.targets import (
    OPERATORS,
    OPS,
    REFLECTED_METHODS,
    SPECIAL_METHODS,
    TENSOR,
    Clause,
    class_of_method,
    last_part,
    name_of,
    on_receiver,
    op_spelling,
    parse_condition,
)

F = TypeVar("F", bound=Callable[..., Any])


def register_functional_loader(
    *targets: object,
    saved_with: str | None = None,
    when: object = None,
    harmless: bool = False,
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Callable[[F], F]:
    """Register `hook(call)` for the uses of functions or operators, as `"acme.scale"`."""
    return _decorator("functional", targets, saved_with, id, revision, replace, when, harmless)


def register_tensor_method_loader(
    *targets: object,
    saved_with: str | None = None,
    when: object = None,
    harmless: bool = False,
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Callable[[F], F]:
    """Register `hook(call)` for tensor methods, as `"doubled"`. `call.args[0]` is the tensor."""
    return _decorator("tensor-method", targets, saved_with, id, revision, replace, when, harmless)


def register_op_loader(
    *targets: object,
    saved_with: str | None = None,
    harmless: bool = False,
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Callable[[F], F]:
    """Register `hook(call)` for ops, as `"acme::bump"`, or overloads, as `"aten::div.Tensor"`."""
    return _decorator("op", targets, saved_with, id, revision, replace, None, harmless)


def register_module_loader(
    *targets: object,
    saved_with: str | None = None,
    harmless: bool = False,
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Callable[[F], F]:
    """Register `hook(module)` for the instances of classes, and those of their subclasses."""
    return _decorator("module", targets, saved_with, id, revision, replace, None, harmless)


def adapter(
    *targets: object,
    saved_with: str | None = None,
    when: object = None,
    harmless: bool = False,
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Callable[[F], F]:
    """Put the decorated function or class in place of the targets. Its source is archived."""
    return _decorator("adapter", targets, saved_with, id, revision, replace, when, harmless)


def rename(
    old: object,
    new: object,
    *,
    keywords: Mapping[str, str] | None = None,
    saved_with: str | None = None,
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> None:
    """Declare that a module, class, function, method or value has a new name.

    `old` may be a list of names. `keywords` maps old keyword arguments to new ones.
    """
    targets = tuple(old) if isinstance(old, list | tuple) else (old,)
    for hook in _hooks("rename", targets, saved_with, id, revision):
        renamed = dataclasses.replace(hook, destination=name_of(new), keywords=dict(keywords or {}))
        registry.add(renamed, replace)


def checked(*targets: object, saved_with: str, quoted: Iterable[str] = ()) -> None:
    """Declare that these changed and give the same outputs, so that they need no further hook.

    `quoted` has digests of the classes' released texts. A file that quotes another keeps it.
    """
    _review(targets, saved_with, is_checked=True, quoted=frozenset(quoted))


def unchecked(*targets: object, saved_with: str, since: str = "0") -> None:
    """Declare that these changed in a way that no hook covers yet.

    A model that reaches one keeps its own copy of the library, or else gets a warning. Naming
    a library's whole package leaves the pack claiming only what it has `checked` at that boundary.
    In such a pack, `since="0.8"` leaves alone the releases before that one.
    """
    _review(targets, saved_with, is_checked=False, since=since)


def _review(targets: tuple[object, ...], saved_with: str, **verdict: Any) -> None:
    boundary, module = Boundary.parse(saved_with), _calling_module()
    pack = found.name if (found := registry.pack_of(module)) else USER
    if not targets:
        raise TypeError("Name at least one class, function, method or value.")
    for name in map(name_of, targets):
        fields: dict[str, Any] = {"boundary": boundary, "pack": pack, "module": module}
        registry.add(registry.Review(name=name, **verdict, **fields), replace=True)


@overload
def import_hook(function: F, /) -> F: ...
@overload
def import_hook(
    *targets: object,
    saved_with: str | None = None,
    per: Literal["instance", "module"] = "instance",
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Callable[[F], F]: ...
def import_hook(
    *targets: object,
    saved_with: str | None = None,
    per: Literal["instance", "module"] = "instance",
    id: str | None = None,
    revision: int = 1,
    replace: bool = False,
) -> Any:
    """Register `hook(meta)`, which edits archived source as text before it is parsed.

    It runs once for each instance of an archived class, or with `per="module"` once for each
    archived module. `targets` narrow it to some classes or modules.
    """
    if per not in ("instance", "module"):
        raise ValueError(f'per= is "instance" or "module", not {per!r}.')
    if len(targets) == 1 and callable(targets[0]) and not isinstance(targets[0], type):
        options: dict[str, Any] = {"id": id, "revision": revision, "replace": replace}
        return import_hook(saved_with=saved_with, per=per, **options)(targets[0])
    hooks = _hooks("import", targets or ("",), saved_with, id, revision)

    def register(function: F) -> F:
        label = getattr(function, "__name__", type(function).__name__)
        for hook in hooks:
            hook = dataclasses.replace(hook, function=function, per_module=per == "module")
            if hook.pack == "builtin":
                hook = dataclasses.replace(hook, name="", mends=hook.name)
            if id is None and not hook.name:
                hook = _named_after(hook, label)
            registry.add(hook, replace)
        return function

    return register


def _named_after(hook: Hook, label: str) -> Hook:
    """Give a hook with no target an id. Hooks that have no real name are numbered."""
    number = 1
    while True:
        suffix = f"#{number}" if number > 1 else ""
        named = dataclasses.replace(
            hook, id=_id(hook.pack, "import", label + suffix, hook.boundary)
        )
        if label not in ("_", "<lambda>") or not registry.is_taken(named):
            return named
        number += 1


def _decorator(
    kind: HookKind,
    targets: tuple[object, ...],
    saved_with: str | None,
    id: str | None,
    revision: int,
    replace: bool,
    when: object = None,
    harmless: bool = False,
) -> Callable[[F], F]:
    hooks = _hooks(kind, targets, saved_with, id, revision, when)

    def register(function: F) -> F:
        if not callable(function):
            raise TypeError(f"A hook is a function, not {function!r}.")
        for hook in hooks:
            registry.add(dataclasses.replace(hook, function=function, harmless=harmless), replace)
        return function

    return register


def _hooks(
    kind: HookKind,
    targets: tuple[object, ...],
    saved_with: str | None,
    id: str | None,
    revision: int,
    when: object = None,
) -> list[Hook]:
    flat = [t for given in targets for t in (given if isinstance(given, list | tuple) else [given])]
    if not flat:
        raise TypeError("A hook needs at least one target: a dotted name, or the object itself.")
    if type(revision) is not int or revision < 1:
        raise ValueError(f"revision= is a whole number from 1 up, not {revision!r}.")
    boundary = None if saved_with is None else Boundary.parse(saved_with)
    module = _calling_module()
    pack = found.name if (found := registry.pack_of(module)) else USER
    hooks = []
    for given in flat:
        target, name = _target_and_name(kind, given)
        condition = () if when is None else parse_condition(when)
        label = target + "".join(f"@{clause}" for clause in condition)
        owner = class_of_method(name) if kind not in ("module", "import") else None
        if owner is not None:
            method = last_part(name)
            condition = on_receiver(condition, owner)
            if method in REFLECTED_METHODS:
                condition = tuple(Clause((*c.by_position, (), ())[1::-1]) for c in condition)
            name = SPECIAL_METHODS.get(method) or REFLECTED_METHODS.get(method) or name
        hook = Hook(
            kind=kind,
            name=name,
            target=target,
            boundary=boundary,
            id=id or _id(pack, kind, label, boundary),
            revision=revision,
            pack=pack,
            module=module,
            when=condition,
        )
        hooks.append(hook)
    return hooks


def _target_and_name(kind: HookKind, given: object) -> tuple[str, str]:
    if kind == "import" and given == "":
        return "", ""
    name = name_of(given)
    if kind == "tensor-method":
        if name in OPERATORS:
            name = next(method for method, found in SPECIAL_METHODS.items() if found == name)
        return last_part(name), f"{TENSOR}.{last_part(name)}"
    if kind == "op" and not name.startswith(OPS):
        raise ValueError(f'{given!r} is not an op. Write it as "aten::div" or "aten::div.Tensor".')
    if "." not in name and kind not in ("rename", "import"):
        raise ValueError(f'{given!r} needs its module, as in "acme.{name}" or "builtins.{name}".')
    return op_spelling(name), name


def _id(pack: str, kind: HookKind, label: str, boundary: Boundary | None) -> str:
    return ":".join([pack, kind, label, *([str(boundary)] if boundary else [])])


def _calling_module() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__") == __name__:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "__main__"))
