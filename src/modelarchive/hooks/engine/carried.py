"""Chooses between the installed release of each carried library and the archive's own copy."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from modelarchive.carried import switching
from modelarchive.carried.choice import Choice, Libraries
from modelarchive.carried.comparison import Comparison, installed_version
from modelarchive.carried.uncovered import reached_past
from modelarchive.contents import Codebase, Contents, Library, SourceModule
from modelarchive.errors import MigrationError
from modelarchive.graph.walk import copy_graph
from modelarchive.hooks.engine import moves
from modelarchive.hooks.engine.rehearsal import meets_objection
from modelarchive.hooks.engine.usage import names_used
from modelarchive.hooks.registry import Hook, Review, registered
from modelarchive.hooks.run.claims import Claims
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.targets import is_under, last_part, top_level
from modelarchive.releases import Release, public, release_numbers
from modelarchive.report import add_once


class Chooser:
    """Hooks do not see the copies that are put aside, from its making until `finish`."""

    def __init__(
        self, contents: Contents, wish: Libraries, entry_points: Collection[str] = ()
    ) -> None:
        self._contents, self._wish, self._entry_points = contents, wish, entry_points
        self.choice = Choice(is_forced=wish == "installed")
        #: By library that `move` has left, its copy's modules; and the doubts about those moves.
        self.left: dict[str, list[SourceModule]] = {}
        self.unproved: list[str] = []
        keys = [
            key
            for key, codebase in contents.codebases.items()
            if any(library.replaced_by for library in codebase.libraries.values())
        ]
        self._aside = {key: contents.codebases.pop(key) for key in keys}

    def wanted_back(self) -> dict[str, Library]:
        """The copies that were put aside for a release which is not the one to use now."""
        return {
            name: library
            for codebase in self._aside.values()
            for name, library in codebase.libraries.items()
            if self._wish == "archived"
            or (
                self._wish == "auto"
                and _replacement(installed_version(codebase, name)) != library.replaced_by
            )
        }

    def put_back(self) -> list[SourceModule]:
        """Returns the modules, which are as they were before any hook."""
        modules = [module for code in self._aside.values() for module in code.modules.values()]
        for module in modules:
            module.text, module.original = module.original or module.text, None
            module.history.applied, module.history.doubts = {}, []
        switching.put_back(self._contents, self._aside)
        return modules

    def move(self, run: Run, keep_original: bool) -> None:
        """Go over to each installed release that has changed, if asked to or led by hooks."""
        contents, carried = self._contents, switching.carried_in(self._contents)
        if self._wish == "archived" or not carried:
            return
        if self._wish == "installed":
            self._require_installed()
            names = set(carried) - switching.closed(contents, self._unchanged(carried))
        else:
            names = {name for name in carried if self._is_led_to(run, name)}
        names = self._with_their_imports(run, names)
        if names and keep_original and contents.original_graph is None:
            contents.original_graph = copy_graph(contents.graph)
        for name in sorted(names):
            library, version = self._library(name), self._version(name)
            self.left[name] = [m for code in self._codebases(name) for m in code.modules_of(name)]
            if doubtful := self._unchecked(name):
                listed = moves.a_few(doubtful)
                self.unproved.append(
                    f"It runs on {name} {version}, and no hook covers the unchecked change to "
                    f'{listed}. Replay examples to check the outputs, or pass libraries="archived".'
                )
            taken = switching.use_installed(contents, name, reduced=True)
            if version is None:
                del contents.requirements[name]
            if keep_original:
                switching.put_aside(self._aside, taken, _replacement(version))
            if library.altered:
                doubt = (
                    f"It was saved with other values of {', '.join(library.altered)}, which are "
                    f'not applied to the installed {name}. Pass libraries="archived" to use them.'
                )
                add_once(run.report.warnings, doubt)
            self.choice.moved += [name] * (version is not None)

    def hooks_for_the_rest(self, hooks: list[Hook]) -> list[Hook]:
        """Less those that lead to another release of a library whose copy stays in use."""
        carried = switching.carried_in(self._contents)
        tops = {top for name in carried for top in self._library(name).modules}
        return [
            hook
            for hook in hooks
            if not (hook.boundary and hook.boundary.library in carried)
            and not {top_level(hook.name), top_level(hook.destination)} <= tops
        ]

    def finish(self, keep_original: bool) -> Choice:
        """The hooks for torch have run by now, and the installed code must match what they made."""
        contents, choice = self._contents, self.choice
        carried = switching.carried_in(contents)
        reasons = {name: self._reason_against(name) for name in carried}
        same = switching.closed(contents, [name for name in carried if not reasons[name]])
        choice.unchanged = sorted(carried if choice.is_forced else same)
        for name in carried.keys() - choice.unchanged:
            others = sorted(switching.imported_by(contents, name) - same)
            choice.archived[name] = reasons[name] or f"it imports the archived {', '.join(others)}"
        for codebase in self._aside.values():
            choice.moved += [n for n in codebase.libraries if n in contents.requirements]
        choice.moved = sorted(set(choice.moved))
        contents.codebases |= self._aside if keep_original else {}
        return choice

    def _library(self, name: str) -> Library:
        return self._codebases(name)[0].libraries[name]

    def _codebases(self, name: str) -> list[Codebase]:
        return [self._contents.codebases[k] for k in switching.carried_in(self._contents)[name]]

    def _reached(self, name: str) -> set[str]:
        return {
            f"{module.name}.{each}"
            for codebase in self._codebases(name)
            for module in codebase.modules_of(name)
            for each in (module.part.reached if module.part else ())
        }

    def _version(self, name: str) -> str | None:
        return installed_version(self._codebases(name)[0], name)

    def _differences(self, name: str) -> Iterator[str]:
        for codebase in self._codebases(name):
            yield from Comparison(self._contents, codebase, name).differences()

    def _unchanged(self, names: dict[str, list[str]]) -> list[str]:
        return [name for name in names if next(self._differences(name), None) is None]

    def _reason_against(self, name: str) -> str:
        if self._wish != "auto":
            return "that was asked for" * (self._wish == "archived")
        version = self._version(name)
        if version is None:
            return "it is not installed"
        different = next(self._differences(name), None)
        return (
            f"{different} is not the same in the installed {version}".strip() if different else ""
        )

    def _require_installed(self) -> None:
        carried = sorted(switching.carried_in(self._contents))
        if lacking := [name for name in carried if self._version(name) is None]:
            pins = " ".join(f"{name}=={public(self._library(name).version)}" for name in lacking)
            raise MigrationError(
                f'libraries="installed" needs {", ".join(lacking)}, which cannot be found.',
                remedy=f"Leave it out to run the archive's own copy, or: pip install {pins}",
            )

    def _hooks_on(self, run: Run, name: str) -> list[Hook]:
        """Those that lead from the carried release of a library towards the installed one."""
        return self._leading(run.hooks, run, name)

    def _leading(self, hooks: list[Hook], run: Run, name: str) -> list[Hook]:
        library = self._library(name)
        return [
            hook
            for hook in hooks
            if (
                top_level(hook.name) in library.modules
                if hook.boundary is None
                else hook.boundary.library == name
                and release_numbers(library.version) < hook.boundary.numbers
                and run.has_passed(hook.boundary)
            )
        ]

    def _reviews(self, name: str) -> list[Review]:
        return moves.reviews_between(name, self._library(name).version, self._version(name) or "")

    def _unchecked(self, name: str) -> list[str]:
        """The changes that the model reaches, and that a pack says it does not cover."""
        marked = {each.name for each in self._reviews(name) if not each.is_checked}
        return sorted(marked & self._reached(name)) if marked else []

    def _claims(self, name: str) -> Claims | None:
        """A pack was proved on published releases, and not on edited or patched ones."""
        library, version = self._library(name), self._version(name)
        if not version or library.provenance or library.altered:
            return None
        claims = Claims(name, Release(library.version), version)
        return claims if claims and not self._unchecked(name) else None

    def _is_claimed(self, run: Run, name: str) -> bool:
        """Whether a pack was proved on all that the model uses of a library, which imports."""
        if (claims := self._claims(name)) is None:
            return False
        tops = self._library(name).modules
        used = names_used(self._contents, run, tops, self._entry_points)
        if not used or claims.lacking(used):
            return False
        if not all(map(run.libraries.can_import, tops)):
            return False
        hooks = [hook for hook in registered() if hook.kind == "module"]
        return not meets_objection(self._contents, run, self._leading(hooks, run, name))

    def _is_led_to(self, run: Run, name: str) -> bool:
        if self._is_claimed(run, name) and not self._unchanged({name: []}):
            return True
        return self._is_hooked_to(run, name)

    def _is_hooked_to(self, run: Run, name: str) -> bool:
        """Whether hooks or a reducer account for all that has changed where the model goes."""
        contents, library = self._contents, self._library(name)
        hooks, version = self._hooks_on(run, name), self._version(name)
        is_reduced = bool(switching.reduced_objects(contents, contents.graph, name))
        declared = moves.declared_limit(name)
        checks = [each for each in self._reviews(name) if each.is_checked]
        if version is None or not (hooks or checks or is_reduced or declared):
            return False
        if self._unchecked(name) and not is_reduced:
            return False
        reached = self._reached(name)
        hooks = [
            hook
            for hook in hooks
            if hook.kind in _ON_EFFECTS or any(_names(hook, each) for each in reached)
        ]
        # Such a hook is written for whatever is installed.
        if any(hook.boundary is None for hook in hooks):
            return True
        if not hooks and next(self._differences(name), None) is None:
            return False
        if version != library.version and moves.is_within(declared, library.version, version):
            return True
        limit = moves.known_limit(run, contents, name, library.version)
        limit = max([limit, *(moves.as_written(each.boundary.version) for each in checks)])
        if not moves.is_within(limit, library.version, version):
            hooks, checks = [], []
        is_covered = bool(hooks or checks or is_reduced)
        return is_covered and not self._has_uncovered_changes(name, hooks, checks)

    def _has_uncovered_changes(
        self, name: str, hooks: list[Hook], checks: Sequence[Review] = ()
    ) -> bool:
        claims = list(filter(None, map(self._claims, switching.carried_in(self._contents))))

        def is_hooked(dotted: str) -> bool:
            is_claimed = any(each.covers(dotted) for each in claims)
            return is_claimed or any(_names(hook, dotted) for hook in hooks)

        def is_checked(dotted: str) -> bool:
            return any(
                is_under(each.name, dotted) or is_under(dotted, each.name) for each in checks
            )

        reached = reached_past(self._contents, is_hooked)
        tops = self._library(name).modules
        if not any(top_level(each) in tops for each in reached):
            return False
        known = self._reached(name)
        # What is no definition is a data file or a statement, which anything may depend on.
        has_effects = not any(hook.kind in _ON_EFFECTS for hook in hooks)
        return any(
            each in reached or (has_effects and each not in known)
            for each in self._differences(name)
            if not is_checked(each)
        )

    def _with_their_imports(self, run: Run, names: set[str]) -> set[str]:
        """An installed library imports installed ones, so those must go over as well, or it not."""
        hooks = [hook for name in names for hook in self._hooks_on(run, name)]
        pending, all_moved = sorted(names), set(names)
        for name in pending:
            for other in sorted(switching.imported_by(self._contents, name) - all_moved):
                if self._wish == "installed" or not self._has_uncovered_changes(other, hooks):
                    all_moved.add(other)
                    pending.append(other)
        kept = switching.closed(self._contents, all_moved)
        return kept if kept & names else set()


#: The kinds of hook for what a library adds to torch, which have no name in the library itself.
_ON_EFFECTS = ("op", "tensor-method")


def _replacement(version: str | None) -> str:
    """An installed version as `replaced_by` records it."""
    return "none" if version is None else version or "unknown"


def _names(hook: Hook, dotted: str) -> bool:
    """Whether a hook is about a definition, by its own name or one that its library gives it."""
    return bool(hook.name) and (
        is_under(dotted, hook.name)
        or is_under(hook.name, dotted)
        or (top_level(hook.name), last_part(hook.name)) == (top_level(dotted), last_part(dotted))
    )
