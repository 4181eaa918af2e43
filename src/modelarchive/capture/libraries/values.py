"""Notes the values that the outputs rest on, to which an installed release is held on loading."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

from modelarchive.capture.libraries.registries import code_in, is_the_users
from modelarchive.capture.libraries.state import LibraryState
from modelarchive.capture.modules.definitions import definitions_in
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.naming import home_of
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.state.changes import is_plumbing
from modelarchive.contents import Codebase
from modelarchive.restore.likeness import digest_of, is_credential, value_at
from modelarchive.syntax.slicing.rings import Ring

#: No value has this digest. The host's function of the same name need not be the archived one.
_UNMATCHED = "archived"
#: What is made from these differs between machines, and does so in either copy alike.
_OF_THE_HOST = frozenset({"__file__", "importlib", "importlib_metadata", "platform", "sys"})


def record_values(program: LiveCodebase, codebase: Codebase, state: LibraryState) -> None:
    forward = {
        (need.source, need.path[0])
        for need in program.slicer.needs
        if need.path and need.ring is Ring.FORWARD and need.deferred
    }
    for source in program.reached():
        module = codebase.modules.get(source.name)
        if module is None or module.part is None:
            continue
        values = dict(module.part.values)
        for name in module.part.reached:
            value = source.globals.get(name)
            if name not in source.globals or name.startswith("__"):
                continue
            if isinstance(value, type | FunctionType):
                # The environment chose among several definitions, which a digest cannot tell apart.
                block = [binder.node for binder in source.binders(name)]
                is_chosen = state.is_stored(source, name) and len(definitions_in(block, name)) > 1
                values[name] = _UNMATCHED if is_chosen else _digest(program, value, state)
                if isinstance(value, type) and source.is_definition(name):
                    members = _members(program, source, name, module.part.reached, state)
                    values |= {label: _digest(program, each, state) for label, each in members}
            elif _counts(name, value) and (
                state.is_stored(source, name)
                or (
                    (source, name) in forward
                    and not source.depends_on(name, _OF_THE_HOST)
                    and state.is_read_by_the_model(source, name)
                )
            ):
                values[name] = _digest(program, value, state)
        module.part = replace(module.part, values=dict(sorted(values.items())))


def _counts(name: str, value: object) -> bool:
    return not (is_plumbing(value) or is_credential(name, value) or isinstance(value, type(sys)))


def _members(
    program: LiveCodebase,
    source: LiveSource,
    name: str,
    reached: tuple[str, ...],
    state: LibraryState,
) -> Iterator[tuple[str, Any]]:
    cls, reads = source.globals[name], program.slicer.attributes
    for member, value in vars(cls).items():
        is_data = not hasattr(type(value), "__get__") and not member.startswith("__")
        is_read = reads.get(member) is Ring.FORWARD and (is_data or type(value) is FunctionType)
        is_stored = state.is_stored(source, f"{name}.{member}")
        if (is_read or is_stored or f"{name}.{member}" in reached) and _counts(member, value):
            yield f"{name}.{member}", value
    if reads.get("__subclasses__") is Ring.FORWARD and "__subclasses__" in source.text:
        yield f"{name}.__subclasses__", value_at(cls, "", "__subclasses__")


def _digest(program: LiveCodebase, value: object, state: LibraryState) -> str:
    """A registry counts whole, less any of the user's entries that were left out."""
    for each in (value, state.as_stored(value)):
        if not any(is_the_users(program, home_of(code)) for code in code_in([each])):
            return digest_of(each)
    return _UNMATCHED
