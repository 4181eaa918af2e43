"""The modules that hooks add to a codebase: one for each adapter, helper and generated function."""

from __future__ import annotations

import hashlib
import re
import sys

from modelarchive.contents import ADAPTERS, Codebase, History, SourceModule, module_path
from modelarchive.environment.installed import distribution_of
from modelarchive.hooks import registry
from modelarchive.hooks.adapters.definitions import Excerpt, excerpt_of, top_level_definition
from modelarchive.hooks.registry import FOUNDATIONS, USER, Hook, Pack
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.subjects.terms import AdapterSource
from modelarchive.hooks.targets import is_under, top_level
from modelarchive.releases import Release, Stack
from modelarchive.syntax.imports import lineage

_MENTION = re.compile(rf"\b{ADAPTERS}(?:\.\w+)+")
_IMPORTED = re.compile(r"^\s*(?:import|from) (\w+)", re.M)


class Store:
    def __init__(self, run: Run, codebase: Codebase) -> None:
        self._run, self._modules = run, codebase.modules
        self._placed: dict[AdapterSource, str] = {}
        #: Adapters that were added, and that later hooks have yet to see.
        self.unvisited: list[SourceModule] = []

    def place(self, definition: AdapterSource) -> str:
        """The module that holds `definition`, which is added if need be."""
        if definition not in self._placed:
            closure = _closure(definition)
            names = self._free_names(closure)
            for member, name in names.items():
                self._placed[member] = name
                if name not in self._modules:
                    self._add(member, name, _text(member, closure, names))
        return self._placed[definition]

    def is_archived(self, name: str) -> bool:
        top = top_level(name)
        return top in self._modules or any(is_under(module, top) for module in self._modules)

    def module_of(self, name: str) -> str:
        """The module to import for a dotted name."""
        if self.is_archived(name):
            home = next((p for p in reversed(lineage(name)) if p in self._modules), "")
        else:
            home = self._run.libraries.find(name).module
        return home or name.rpartition(".")[0] or name

    def _free_names(self, closure: dict[AdapterSource, Excerpt]) -> dict[AdapterSource, str]:
        """A module is never overwritten: other source may rely on it as it is."""
        numbers = dict.fromkeys(closure, 1)
        while True:
            names = {d: _name(d) + (f"_{n}" if n > 1 else "") for d, n in numbers.items()}
            taken: dict[str, str] = {}
            for member, name in names.items():
                text, existing = _text(member, closure, names), self._modules.get(name)
                held = taken.setdefault(
                    name, existing.original or existing.text if existing else text
                )
                if held != text:
                    numbers[member] += 1
                    break
            else:
                return names

    def _add(self, definition: AdapterSource, name: str, text: str) -> None:
        hook = definition.hook
        history = History(self._written_for(text, None if definition.text else hook))
        # An adapter calls what it stands in for, and a generated function is complete already.
        for other in self._run.hooks:
            is_its_own = hook is not None and other.function is hook.function
            if (
                other.boundary is None
                and other.kind != "import"
                and (definition.text or is_its_own)
            ):
                history.applied[other.id] = other.revision
        module = self._modules[name] = SourceModule(
            name, module_path(name), text, history, "adapter"
        )
        if not definition.text:
            self.unvisited.append(module)

    def _written_for(self, text: str, hook: Hook | None) -> Stack:
        libraries = self._run.libraries
        stack = {name: Release(v) for name in FOUNDATIONS if (v := libraries.version(name))}
        for top in sorted(set(_IMPORTED.findall(text)) - {ADAPTERS}):
            if found := distribution_of(top):
                stack[found.name] = Release(found.version)
        if hook is not None and hook.boundary is not None:
            stack[hook.boundary.library] = Release(hook.boundary.version)
        if hook is not None and (pack := registry.pack_of(hook.module)):
            stated = pack.stack("ADAPTERS_WRITTEN_FOR")
            stack |= {name: Release(release.version) for name, release in stated.items()}
        return stack


def drop_unused(codebase: Codebase, named_in_graphs: set[str]) -> None:
    """Remove the added modules that nothing refers to any more."""
    modules = codebase.modules
    added = {name for name, module in modules.items() if _is_added(module)}
    pending = list(modules.keys() - added | named_in_graphs & added)
    unused = added - named_in_graphs
    while pending and unused:
        module = modules[pending.pop()]
        mentioned = unused.intersection(_MENTION.findall(module.text + (module.original or "")))
        unused -= mentioned
        pending += mentioned
    for name in unused:
        del modules[name]


def _is_added(module: SourceModule) -> bool:
    return module.role == "adapter" and module.name.startswith(ADAPTERS + ".")


def is_generated(module: SourceModule) -> bool:
    return module.role == "adapter" and module.name.startswith(f"{ADAPTERS}.generated.")


def _closure(definition: AdapterSource) -> dict[AdapterSource, Excerpt]:
    closure: dict[AdapterSource, Excerpt] = {}
    pending = [definition]
    while pending:
        if (member := pending.pop()) not in closure:
            closure[member] = Excerpt() if member.text else excerpt_of(member)
            pending += closure[member].uses.values()
    return closure


def _package_of(pack: Pack) -> str:
    return f"{ADAPTERS}." + re.sub(r"\W|^(?=\d)", "_", pack.name)


def _name(definition: AdapterSource) -> str:
    if definition.text:
        return f"{ADAPTERS}.generated.{definition.name.strip('_')}"
    pack = registry.pack_of(definition.module)
    if pack is None:
        return f"{ADAPTERS}.{USER}.{definition.name}"
    return f"{_package_of(pack)}{definition.module.removeprefix(pack.root)}.{definition.name}"


def _header(origin: str) -> str:
    return f'"""An adapter, copied from {origin}."""'


def _text(
    definition: AdapterSource,
    closure: dict[AdapterSource, Excerpt],
    names: dict[AdapterSource, str],
) -> str:
    if definition.text:
        return definition.text
    excerpt = closure[definition]
    before: list[str] = []
    after: list[str] = []
    for alias, used in sorted(excerpt.uses.items()):
        renaming = "" if alias == used.name else f" as {alias}"
        line = f"from {names[used]} import {used.name}{renaming}"
        # Definitions that use one another can only be imported once they are defined.
        (after if definition in _closure_within(used, closure) else before).append(line)
    preamble = sorted(excerpt.preamble, key=lambda line: (not line.startswith("import "), line))
    groups = [
        [_header(f"{definition.module}.{definition.name}")],
        excerpt.futures,
        preamble,
        before,
    ]
    head = "\n\n".join("\n".join(group) for group in groups if group)
    return "\n\n\n".join(filter(None, [head, excerpt.source, "\n".join(after)])) + "\n"


def _closure_within(
    start: AdapterSource, closure: dict[AdapterSource, Excerpt]
) -> set[AdapterSource]:
    reached, pending = set(), [start]
    while pending:
        if (member := pending.pop()) not in reached:
            reached.add(member)
            pending += closure[member].uses.values()
    return reached


def is_pack_adapter(module: SourceModule) -> bool:
    """Whether its name, path and text are those of a pack's adapter, present or retired."""
    if not _is_added(module) or module.path != module_path(module.name):
        return False
    for pack in registry.load_packs():
        if module.name.startswith(_package_of(pack) + "."):
            origin = pack.root + module.name.removeprefix(_package_of(pack))
            if module.text == _present_text(origin) or _is_retired(module, origin, pack):
                return True
    return False


def _present_text(origin: str) -> str | None:
    home, _, name = origin.rpartition(".")
    if home not in sys.modules:
        return None
    try:
        definition = top_level_definition(home, name, None)
        # The name is a file's, and may lead out of the pack to any code that the pack imports.
        if (definition.module, definition.name) != (home, name):
            return None
        closure = _closure(definition)
    except ValueError:
        return None
    return _text(definition, closure, {member: _name(member) for member in closure})


def _is_retired(module: SourceModule, origin: str, pack: Pack) -> bool:
    retired = getattr(sys.modules[pack.root], "RETIRED_ADAPTERS", ())
    digest = hashlib.sha256(module.text.encode("utf-8", "surrogateescape")).hexdigest()
    return digest in retired and module.text.startswith(_header(origin))
