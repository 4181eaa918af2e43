"""Whether the code that is going to run fits the file, once the hooks have had their part."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any

from modelarchive.contents import MAIN_CODEBASE, Contents
from modelarchive.environment.installed import is_platform
from modelarchive.environment.well_known import can_be_fetched, fetch_argument
from modelarchive.fit.check import Check
from modelarchive.fit.misfits import Kind, Misfit
from modelarchive.fit.saved import Instances, instances_in, stated_versions
from modelarchive.graph.places import places
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.engine import moves
from modelarchive.hooks.run import doubts
from modelarchive.hooks.run.claims import Selective
from modelarchive.hooks.run.libraries import installed_source
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.targets import top_level
from modelarchive.hooks.uses.codebases import Codebases
from modelarchive.releases import library_name, public
from modelarchive.report import add_once
from modelarchive.report.doubts import ADVICE, Doubt
from modelarchive.syntax.imports import imports_of
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.scopes import Scopes

_UNKNOWN_RELEASE = "unknown release"
_MOST_LISTED = 20
_FOR_TRAINING = re.compile(r"(?i)loss|criteri|metric|^total_(ops|params)$")
#: What makes an object a model, or a step before one, although it is no `nn.Module`.
_COMPUTES = frozenset({"__call__", "forward", "predict", "fit"})


class Fit:
    def __init__(
        self, contents: Contents, run: Run, codebases: Codebases, entry_points: Collection[str]
    ) -> None:
        self._contents, self._run, self._codebases = contents, run, codebases
        self._entry_points, self._check = entry_points, cache(self._check_of)
        self._installed = cache(installed_source)
        #: By top-level module, the installed libraries that may not be what wrote the file.
        self._libraries = {
            top: name
            for name, tops in contents.requirements.items()
            for top in tops
            if not is_platform(top) and not self._is_as_written(name)
        }

    def _is_as_written(self, library: str) -> bool:
        installed = self._run.libraries.version(library)
        release = self._contents.history.written_for.get(library)
        return installed is None or bool(release and release.is_exactly(installed))

    @cached_property
    def _instances(self) -> list[Instances]:
        """An archive that was saved live has the very source that its objects were made by."""
        contents = self._contents
        if not (self._libraries or (contents.origin and contents.codebases)):
            return []
        return [
            alike
            for alike in self._all_instances
            if alike.cls.codebase or top_level(alike.cls.module) in self._libraries
        ]

    def _check_of(self, key: str) -> Check:
        def load(name: str) -> Scopes | None:
            if top_level(name) in self._libraries:
                return self._codebases.scopes(key, name) or self._installed(name)
            return self._codebases.scopes(key, name)

        return Check(load, partial(self._is_set_outside, key), self._entry_points)

    def _is_set_outside(self, key: str, attribute: str) -> bool:
        return key in self._contents.codebases and self._codebases.is_assigned(key, attribute)

    def store_unknown_releases(self) -> list[str]:
        """Keep a doubt for each library that the model runs, and whose old release is unknown."""
        history = self._contents.history
        history.doubts = [d for d in history.doubts if not d.endswith(f"[{_UNKNOWN_RELEASE}]")]
        unknown = {
            top: name
            for top, name in self._libraries.items()
            if self._contents.origin and name not in history.written_for
            if not self._is_guessed(name)
        }
        in_use = self._in_use() if unknown else set()
        messages = [m for top in sorted(in_use & unknown.keys()) if (m := self._unknown(top))]
        for message in messages:
            add_once(history.doubts, doubts.stored(Doubt("", message), _UNKNOWN_RELEASE))
        return messages

    def _is_guessed(self, library: str) -> bool:
        """Whether a hook that speaks for the whole library has said what release it took."""
        has_guess = any(guess.library == library for guess in self._run.guesses)
        return has_guess and not Selective.in_force().has_library(library)

    def _in_use(self) -> set[str]:
        """A table of metrics in a checkpoint makes no difference to its model's outputs."""
        contents = self._contents
        modules = [n for alike in self._all_instances if alike.are_modules for n in alike.nodes]
        tops = {top_level(node.name.module) for node in globals_in(list(modules))}
        for alike in self._instances:
            shape = self._check(alike.cls.codebase or MAIN_CODEBASE).shape(alike.cls)
            if shape and not _COMPUTES.isdisjoint(shape.methods()):
                tops.add(top_level(alike.cls.module))
        for key, codebase in contents.codebases.items():
            sources = self._codebases.all_scopes(key)
            imports = (entry for each in sources for entry in imports_of(each.tree, each.package))
            tops.update(
                i.top_level for i in imports if codebase.optional.isdisjoint(i.candidates())
            )
        return tops

    def _unknown(self, top: str) -> str:
        name = self._libraries[top]
        installed = public(self._run.libraries.version(name) or "")
        stated = self._stated.get(name) or self._stated.get(library_name(top))
        if stated and public(stated) == installed:
            return ""
        if moves.unclaimed(self._contents, self._run, name, self._entry_points) == []:
            return ""
        fetch = f"migrate with {fetch_argument([top])}, which finds the release that fits"
        stating = (a for a in self._instances if any(k.endswith("_version") for k in a.attributes))
        classes = sorted({a.cls.qualname for a in stating if top_level(a.cls.module) == top})
        stated = stated and stated + f" (in {', '.join(classes)})" * bool(classes)
        known = f"states {name} {stated}" if stated else f"does not say which {name} wrote it"
        return (
            f"The file {known}, and the model runs on the installed {name}, so outputs may differ."
            f"{ADVICE}, {fetch if can_be_fetched(top) else 'install that release'}, "
            f'or pass saved_with="{name}=={installed}" if you know that this one is right.'
        )

    @cached_property
    def _stated(self) -> dict[str, str]:
        return stated_versions(self._contents.graph)

    def report_misfits(self) -> list[str]:
        """One warning for each library, and one for the archived source. Returns them."""
        by_owner: dict[str, list[Misfit]] = {}
        for misfit in self._misfits():
            by_owner.setdefault(self._owner(misfit), []).append(misfit)
        warnings = [self._warning(top, found) for top, found in sorted(by_owner.items())]
        warnings += self._of_lost_modules()
        report = self._run.report
        for warning in warnings:
            add_once(report.warnings, warning)
        for top, found in by_owner.items():
            # Inside a model, a layer may have lost a part that its caller never comes to.
            is_sure = top not in self._run.libraries.carried
            fatal = (m for m in found if is_sure or self._contents.graph.root in m.nodes)
            if first := next((each for each in fatal if each.kind is Kind.NEEDED), None):
                add_once(report.problems, f"The model fails if it is run here, since {first}.")
        return warnings

    def _of_lost_modules(self) -> list[str]:
        """These are an error, except in a library that makes modules up as it is imported."""
        if not self._libraries:
            return []
        names = (node.name for node in globals_in(self._contents.graph))
        modules = {
            n.module for n in names if not n.codebase and top_level(n.module) in self._libraries
        }
        by_top: dict[str, list[str]] = {}
        for module in sorted(modules):
            if self._run.libraries.find(module).module != module and can_be_fetched(
                top_level(module)
            ):
                by_top.setdefault(top_level(module), []).append(module)
        return [
            f"The installed {self._libraries[top]} has no file for {', '.join(lost)}, so the model "
            f"may not load. Migrate with {fetch_argument([top])} to carry the release that fits."
            for top, lost in by_top.items()
        ]

    def _owner(self, misfit: Misfit) -> str:
        """The top-level module of a library. Empty for the user's own source."""
        top = top_level(misfit.module)
        return top * (top in self._libraries or top in self._run.libraries.carried)

    def _misfits(self) -> Iterator[Misfit]:
        for alike in self._instances:
            for misfit in self._check(alike.cls.codebase or MAIN_CODEBASE).of_instances(alike):
                owner = self._owner(misfit)
                if not misfit.is_felt or not (self._contents.origin or owner in self._libraries):
                    continue
                if misfit.kind is not Kind.UNUSED_MEMBER or not self._may_be_added(misfit.member):
                    yield misfit

    def _may_be_added(self, member: str) -> bool:
        """A training script often gives a model its loss, and a wrapper may use a layer's parts."""
        return bool(_FOR_TRAINING.search(member)) or member in self._own_words

    @cached_property
    def _own_words(self) -> set[str]:
        return words_of(" ".join(m.text for m in self._contents.modules() if not m.part))

    @cached_property
    def _all_instances(self) -> list[Instances]:
        return list(instances_in(self._contents.graph))

    def _warning(self, top: str, found: list[Misfit]) -> str:
        where = places(self._contents.graph)
        by_class: dict[str, list[Misfit]] = {}
        for misfit in sorted(found, key=lambda misfit: -misfit.kind.weight):
            by_class.setdefault(misfit.subject, []).append(misfit)
        lines = [_line(alike, where) for alike in list(by_class.values())[:_MOST_LISTED]]
        if more := len(by_class) - len(lines):
            lines.append(f"{more} more classes do not fit.")
        if not top:
            remedy = "Pass the code that wrote the file as source=, or its git clone"
            start = "The source"
        elif top not in self._libraries:
            remedy = (
                "Unless they were deleted on purpose, migrate the original file with the right "
                "release"
            )
            start = f"The carried {top}"
        else:
            name = self._libraries[top]
            start = f"The installed {name} {self._run.libraries.version(name)}"
            remedy = f"Migrate with {fetch_argument([top])} to carry the release that fits"
            remedy = remedy if can_be_fetched(top) else "Install the release that wrote the file"
        lines.append(f"{remedy}, or register a hook that fills them in.")
        return "\n".join([f"{start} does not fit the file:", *lines])


def _line(misfits: list[Misfit], where: Mapping[Any, str]) -> str:
    """All that does not fit about one class."""
    first, *others = dict.fromkeys(node for misfit in misfits for node in misfit.nodes)
    at = (where.get(first) or "(root)") + f" and {len(others)} more" * bool(others)
    unused = dict.fromkeys(m.member for m in misfits if m.kind is Kind.UNUSED_MEMBER)
    lacks = {
        m.member: f"{m.member} (read by {m.method})" for m in misfits if m.member not in unused
    }
    parts = [f"lacks {', '.join(lacks.values())}"] * bool(lacks)
    parts += [Kind.UNUSED_MEMBER.wording.format(", ".join(unused))] * bool(unused)
    return f"{misfits[0].subject} at {at} {', and '.join(parts)}."
