"""The reading side of a pickle that carries source: archives, and the classes in them."""

from __future__ import annotations

import io
import os
import threading
import warnings
from typing import Any, Protocol

from modelarchive.contents import MAIN_CODEBASE, Contents
from modelarchive.errors import ArchiveWarning, MigrationError
from modelarchive.files.inputs import Input
from modelarchive.graph.nodes import Global, Name, Object, expect_dict
from modelarchive.report import Report
from modelarchive.restore.importer import Namespace, Namespaces, namespace_of
from modelarchive.restore.persistence import mark

_LOCK = threading.RLock()
#: The prefixes whose modules are not set up: that failed, or a signal handler has interrupted it.
_unready: set[str] = set()

if hasattr(os, "register_at_fork"):
    # A child would have the lock, and half of the modules, of a thread that it lacks.
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class Holder(Protocol):
    def class_for(self, key: str) -> Any: ...


class Carried:
    """An archive from a pickle. Its root is a dictionary of classes."""

    def __init__(self, archive: bytes, prefix: str | None) -> None:
        self._input = Input(io.BytesIO(archive), "the source in the pickle")
        self._contents = self._read()
        #: Each way in which import hooks have edited a module, by its codebase and name.
        self._edits: dict[tuple[str, str], list[str]] = {}
        #: The instances so far, each with its key and the name of its class.
        self._made: list[tuple[Any, str, str | None]] = []
        self._namespaces: Namespaces | None = None
        self._local_classes: dict[str, Any] = {}
        self._shared = None if prefix is None else self._share(prefix)

    @property
    def devices(self) -> Any:
        """A function that was pickled by value has this in place of its namespace."""
        return (self._shared or self._namespaces or self._build()).devices

    def _read(self) -> Contents:
        from modelarchive.container import read_contents

        contents = read_contents(self._input)
        if type(contents.graph.root) is not dict:
            raise self._input.corrupt("is damaged: it has no classes")
        return contents

    def _share(self, prefix: str) -> Namespace | None:
        """The modules that all pickles with this prefix use. Without them, it builds its own."""
        with _LOCK:
            if namespace_of(prefix) is None:
                _unready.add(prefix)
                self._build(prefix)
                _unready.discard(prefix)
            return None if prefix in _unready else namespace_of(prefix)

    def _name(self, key: str) -> Name:
        match expect_dict(self._contents.graph.root).get(key):
            case Global(name):
                return name
            # A local class is a call of its factory.
            case Object(Global(name), state={"__qualname__": str(qualname)}):
                return name._replace(qualname=qualname)
        raise self._input.corrupt(f"is damaged: it lacks the class {key}")

    def class_for(self, key: str, renamed: str | None = None) -> Any:
        name = self._name(key)
        if self._shared is not None and not self._edits:
            return self._shared.resolve(name.module, renamed or name.qualname)
        namespaces = self._namespaces or self._build()
        if key in self._local_classes:
            return mark(self._local_classes[key])
        return namespaces.resolve(name._replace(qualname=renamed or name.qualname))

    def make(self, key: str, args: tuple[Any, ...], state: Any, shell: Shell | None = None) -> Any:
        """An instance. If it has a `state`, that goes through the import hooks first."""
        renamed = None
        if state is not None:
            renamed, state = self._run_hooks(key, state)
        cls = self.class_for(key, renamed)
        if shell is not None:
            shell.__class__ = cls
        instance = cls.__new__(cls, *args) if shell is None else shell
        self._made.append((instance, key, renamed))
        set_state(instance, state)
        return instance

    def _run_hooks(self, key: str, state: Any) -> tuple[str, Any]:
        from modelarchive.hooks.engine.live import edit_live_instance

        module, qualname, codebase = self._name(key)
        code = self._contents.codebases[str(codebase)]
        text, renamed, state = edit_live_instance(code, module, qualname, state)
        place = (str(codebase), module)
        if text != code.modules[module].text and text not in self._edits.get(place, ()):
            self._edits.setdefault(place, []).append(text)
            self._build()
            # Earlier instances move to the edited code, so that all of them know one another.
            for instance, key, new_name in self._made:
                object.__setattr__(instance, "__class__", self.class_for(key, new_name))
        return renamed, state

    def _build(self, prefix: str | None = None) -> Namespaces:
        from modelarchive.hooks.engine import apply_hooks
        from modelarchive.restore.build import Builder

        contents, report = self._edited(), Report()
        graph = contents.graph
        # The others are found by name when they are asked for, since a hook may rename them.
        graph.root = {
            key: node for key, node in expect_dict(graph.root).items() if type(node) is not Global
        }
        apply_hooks(contents, report, saved_with={}, source_for={}, keep_original=False)
        for doubt in report.warnings:
            warnings.warn(doubt, ArchiveWarning, stacklevel=2)
        builder = Builder(contents.codebases)
        builder.namespaces.open(MAIN_CODEBASE, prefix)
        self._local_classes, self._namespaces = builder.build(graph), builder.namespaces
        return builder.namespaces

    def _edited(self) -> Contents:
        from modelarchive.hooks.engine.import_hooks import merged

        contents = self._read()
        for (codebase, name), versions in self._edits.items():
            module = contents.codebases[codebase].modules[name]
            try:
                module.text = merged(module.text, versions)
            except ValueError as line:
                raise MigrationError(
                    f"Import hooks edited {module.path}:{line} in two ways.",
                    remedy="Make the hook give the same text for every instance.",
                ) from None
        return contents


#: What stands for the source: an archive when a pickle is read, else whatever `copy` was given.
Carrier = Carried | Namespace | Holder


def class_in(carrier: Carrier, key: str) -> Any:
    if isinstance(carrier, Namespace):
        return carrier.resolve(*key.split(":"))
    return carrier.class_for(key)


def set_state(instance: Any, state: Any) -> None:
    """As pickle does."""
    if state is None:
        return
    if hasattr(type(instance), "__setstate__"):
        instance.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(instance).update(attributes)
    for name, value in slots.items():
        setattr(instance, name, value)


class Shell:
    """Holds an instance's place until its state decides which source its class comes from."""

    def __init__(self, carried: Carried, key: str) -> None:
        self._awaits = (carried, key)

    def __setstate__(self, state: Any) -> None:
        carried, key = vars(self).pop("_awaits")
        carried.make(key, (), state, self)
