"""Which class a built layer had when its weights were saved, where a hook has renamed one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch

from modelarchive.contents import Contents, History
from modelarchive.graph.nodes import Graph, Name
from modelarchive.hooks.engine import run_after
from modelarchive.hooks.objects.succession import Target, dotted, retargeted, successions
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run.index import Match
from modelarchive.hooks.run.units import AppliedHooks, MigrationUnit
from modelarchive.hooks.subjects.calls import Context, Refused
from modelarchive.hooks.subjects.terms import Form
from modelarchive.hooks.subjects.views import Module
from modelarchive.hooks.targets import last_part, top_level
from modelarchive.hooks.uses.arguments import target_of
from modelarchive.hooks.uses.chain import Chain
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.report import Report
from modelarchive.restore.importer import namespace_of
from modelarchive.state_dicts.hooked.attributes import Unknown
from modelarchive.state_dicts.hooked.layers import class_name
from modelarchive.syntax.parse import words_of


class Origin(NamedTuple):
    """What a layer may have been."""

    lineage: tuple[Name, ...]
    #: The class that hooks have since renamed. None if the layer had the class that it has.
    former: Name | None = None


class _Renaming(NamedTuple):
    old: Name
    new: Name
    hook: Hook


def is_builtin(hook: Hook) -> bool:
    return hook.pack == "builtin"


class Classes:
    """The hooks that the weights are due, and the classes that they concern."""

    def __init__(self, contents: Contents) -> None:
        self.run = run_after(contents, Report())
        self.unit = MigrationUnit(self.run, History(contents.history.written_for))
        self._source = [module for module in contents.modules() if module.role == "module"]
        written_for = next((m.history for m in self._source if not m.part), contents.history)
        self._source_unit = MigrationUnit(self.run, History(written_for.written_for))
        # Naming a hook's adapter adds it to a codebase, and these hooks are only being tried.
        copies = {k: replace(c, modules=dict(c.modules)) for k, c in contents.codebases.items()}
        self.codebases = Codebases(Contents(Graph(None), codebases=copies), self.run)
        #: What each hook that renames a class makes of it.
        self.targets: dict[Hook, Target] = {}
        self._lineages: dict[type, tuple[Name, ...]] = {}

    def is_ported(self, hook: Hook) -> bool:
        """Whether the source was written for a release that has the hook's change."""
        return not self._source_unit.is_due(hook)

    def lineage(self, cls: type) -> tuple[Name, ...]:
        if cls not in self._lineages:
            self._lineages[cls] = tuple(map(_name_of, cls.__mro__[:-1]))
        return self._lineages[cls]

    def has_hooks(self, origin: Origin) -> bool:
        matches = (m for name in origin.lineage for m in self.run.index.matches(dotted(name)))
        return any(m.hook.kind == "module" and self.unit.is_due(m.hook) for m in matches)

    def among(self, name: Name, lineage: tuple[Name, ...]) -> Name | None:
        same = self.run.libraries.are_same
        return next((each for each in lineage if same(dotted(each), dotted(name))), None)

    def origins(self, layer: torch.nn.Module, maker: type | None) -> list[Origin]:
        """The likeliest first. `maker` is the class of the nearest layer around it with code."""
        lineage = self.lineage(type(layer))
        likely, unlikely = list[Origin](), list[Origin]()
        for old, new, hook in self._renamings:
            if not (replaced := self.among(new, lineage)) or self.among(old, lineage):
                continue
            names = [old if name == replaced else name for name in lineage]
            origin = Origin(tuple(dict.fromkeys([*names, *self.codebases.lineage(old)])), old)
            is_source = maker is None or namespace_of(maker.__module__) is not None
            is_inside = maker is not None and _is_beside(old, class_name(maker)) and not is_source
            is_successor = _is_beside(old, str(new)) and self._is_gone(old)
            if self.is_ported(hook) or is_inside:
                (likely if is_successor else unlikely).append(origin)
            elif last_part(str(old)) in self._words:
                if is_source and last_part(str(new)) not in self._words:
                    return [origin]
                unlikely.append(origin)
            elif is_successor:
                (likely if hook.boundary is None else unlikely).append(origin)
        return [*likely, Origin(lineage), *unlikely]

    def _is_gone(self, name: Name) -> bool:
        if name.codebase is None:
            return self.run.libraries.is_gone(dotted(name))
        return self.codebases.lacks(name.codebase, str(name))

    @cached_property
    def _words(self) -> set[str]:
        """Of the source as it was before the hooks."""
        return set().union(*(words_of(module.original or module.text) for module in self._source))

    @cached_property
    def _renamings(self) -> list[_Renaming]:
        """The built-in hooks that rename a class leave its tensors alone."""
        found: dict[tuple[Name, Name], _Renaming] = {}
        for hook in self.run.hooks:
            if hook.kind == "module" and not is_builtin(hook) and self.unit.is_due(hook):
                old = self.codebases.name_for(hook.name, None)
                for answer in (False, True):
                    if (new := self._successor(old, answer)) != old:
                        found.setdefault((old, new), _Renaming(old, new, hook))
        return list(found.values())

    def _successor(self, own: Name, answer: bool) -> Name:
        """What an instance becomes, if every test that hooks make of it has this answer."""

        def step(name: Name, match: Match, trail: AppliedHooks) -> Target:
            hook = match.hook
            if hook.kind != "module":
                return self.renamed(name, match, trail)
            if is_builtin(hook) or hook.function is None:
                return None
            unknown = Unknown(lambda test: answer)
            context = Context("", lambda boundary: answer)
            module = Module(context, hook.target, str(own), lambda part: unknown)
            with suppress(Exception, Refused):
                hook.function(module)
            with suppress(Exception):
                if target := self.target_of(module, hook):
                    self.targets[hook] = target
                    return target
            return None

        for _, name, new in successions(
            self.unit, self.codebases, self.codebases.lineage(own), step
        ):
            own = new if name == own else own
        return own

    def renamed(self, name: Name, match: Match, trail: AppliedHooks) -> Target:
        chain = Chain(self.unit, self.codebases.store(name.codebase), "", Form.MENTION)
        is_for_classes = match.hook.kind in ("rename", "adapter")
        return retargeted(chain, name, match, trail) if is_for_classes else None

    def target_of(self, module: Module, hook: Hook) -> Target:
        is_moved = not (isinstance(module.target, str) and module.target == hook.target)
        return target_of(module.target, hook, self.run.libraries) if is_moved else None


def _name_of(cls: type) -> Name:
    """An archived class's whole lineage is listed, so it needs no codebase to be looked up in."""
    module = class_name(cls).removesuffix(f".{cls.__qualname__}")
    return Name(module, cls.__qualname__)


def _is_beside(name: Name, other: str) -> bool:
    return top_level(str(name)) == top_level(other)
