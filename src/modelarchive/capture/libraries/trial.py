"""Imports the carried copies, to see that they stand alone and what they make by themselves."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

import numpy as np
import torch

from modelarchive.capture.modules.library import LibrarySource
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.state.changes import ByValue, StateChange
from modelarchive.carried.switching import carried_in, settings_of
from modelarchive.contents import Codebase, Contents, text_digest
from modelarchive.errors import ArchiveError
from modelarchive.graph.nodes import Graph, Object
from modelarchive.graph.walk import globals_in, walk
from modelarchive.quiet import without_warnings
from modelarchive.restore.build import Builder
from modelarchive.restore.importer import Namespace
from modelarchive.restore.likeness import are_alike, value_at
from modelarchive.syntax.slicing.rings import Ring

#: Every checkpoint of a run has the same texts, so the latest few trials are kept.
_KEPT = 8
_trials: dict[str, Trial] = {}


@dataclass
class Trial:
    namespace: Namespace | None
    faults: list[str]

    def remakes(self, change: StateChange) -> bool:
        """Whether the copy gives the variable its present value without being told to."""
        live = change.value.function if isinstance(change.value, ByValue) else change.value
        if self.namespace is None:
            # With no copy to ask, only what the text shows counts as changed.
            is_import = not change.owner and change.source.imports_binding(change.name)
            return bool(is_import) or not change.is_certain or change.ring < Ring.FORWARD
        try:
            fresh = self._fresh(change)
            # Where the library has patched another, the copy took that patch for the original.
            home = fresh.__globals__ if isinstance(fresh, FunctionType) else {}
            return home is change.source.globals or are_alike(fresh, live)
        except Exception:
            return False

    def differs_only_in_attributes(self, change: StateChange) -> bool:
        """Whether setting attributes on the copy's instance can make it like the live one."""
        live = change.value
        try:
            fresh = self._fresh(change)
            return (
                are_alike(type(fresh), type(live))
                and vars(fresh).keys() <= vars(live).keys()
                and are_alike(_items(fresh), _items(live))
            )
        except Exception:
            return False

    def _fresh(self, change: StateChange) -> Any:
        assert self.namespace is not None
        return value_at(self.namespace.module(change.source.name), change.owner, change.name)


def _items(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(dict.items(value))
    return list(value) if isinstance(value, list | set) else []


def try_libraries(program: LiveCodebase, codebase: Codebase, first: Iterable[str]) -> Trial:
    """`first` are the modules that loading starts with. A cycle may work from only one side."""
    parts = {name: module for name, module in codebase.modules.items() if module.part}
    copies = [s.name for s in program.reached() if isinstance(s, LibrarySource) and s.globals]
    order = list(dict.fromkeys(name for name in [*first, *copies] if name in copies))
    digest = text_digest(repr([order, [module.text for module in parts.values()]]))
    if (trial := _trials.pop(digest, None)) is None:
        trial = _import(replace(codebase, modules=parts), order)
    _trials[digest] = trial
    for old in list(_trials)[:-_KEPT]:
        _trials.pop(old, None)
    return trial


def _import(codebase: Codebase, order: list[str]) -> Trial:
    namespace = Namespace(codebase)
    for name in order:
        try:
            with without_warnings():
                namespace.module(name)
        except (Exception, SystemExit) as error:
            message = f"{type(error).__name__}: {error}".replace(f"{namespace.prefix}.", "")
            return Trial(None, [f"importing the copy of {name} fails ({message})"])
    return Trial(namespace, [])


def faults_in_setup(contents: Contents) -> list[str]:
    """Give a fresh copy its stored state, where that is more than flags and none of the user's."""
    codebases = {
        key: replace(code, modules={n: m for n, m in code.modules.items() if m.part})
        for key, code in contents.codebases.items()
    }
    for name in carried_in(contents):
        calls = {
            call: target
            for call, target, values in settings_of(contents, name)
            if any(type(node) is Object for node in walk(values))
            if all(
                each.name.codebase is None
                or each.name.module in codebases[each.name.codebase].modules
                for each in globals_in(call)
            )
        }
        try:
            with without_warnings():
                Builder(codebases, map_location="cpu").build(Graph(None, [*calls]))
        except ArchiveError as error:
            owners = ", ".join(sorted(set(map(str, calls.values()))))
            return [f"the state of {owners} cannot be restored ({error.summary})"]
    return []


@contextmanager
def host_kept(program: LiveCodebase) -> Iterator[None]:
    """Undo what importing the copies does to torch, to other libraries and to random numbers."""
    modules = (sys.modules.get(found.entry.target) for found in program.slicer.outside)
    owners: list[Any] = [*filter(None, modules), torch.Tensor, torch.nn.Module]
    for statement, source in program.slicer.kept.items():
        for name in statement.changes - statement.eager.calls if source.is_rationed else ():
            path = source.resolve(name).rpartition(".")[0]
            if source.imports_binding(name.partition(".")[0]) and path.split(".")[0] in sys.modules:
                with suppress(ImportError, AttributeError, ValueError):
                    owners.append(resolve_name(path))
    before = {id(owner): (owner, dict(getattr(owner, "__dict__", {}))) for owner in owners}
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state()
    dtype, has_gradients = torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(has_gradients)
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        torch.set_rng_state(generators[2])
        for owner, members in before.values():
            for name, value in members.items():
                if callable(value) and vars(owner).get(name, value) is not value:
                    setattr(owner, name, value)
