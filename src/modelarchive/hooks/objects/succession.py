"""The order in which an instance meets the hooks of its classes, which they may replace."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from modelarchive.graph.nodes import Name
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.run.index import Match
from modelarchive.hooks.run.units import AppliedHooks, MigrationUnit
from modelarchive.hooks.subjects.terms import AdapterSource, Invocation
from modelarchive.hooks.targets import normalised
from modelarchive.hooks.uses.chain import Chain
from modelarchive.hooks.uses.codebases import Codebases

Target = str | AdapterSource | None
#: Gives one of an instance's classes to one hook, and returns what that puts in its place.
Step = Callable[[Name, Match, AppliedHooks], Target]


def dotted(name: Name) -> str:
    return normalised(str(name))


def successions(
    unit: MigrationUnit, codebases: Codebases, lineage: Iterable[Name], step: Step
) -> Iterator[tuple[Hook, Name, Name]]:
    """Take the due hooks' steps, oldest first. Yields each that moves a class, and both names."""
    trails = dict.fromkeys(lineage, AppliedHooks())
    done: set[object] = set()
    while found := _next(unit, trails, done):
        name, match = found
        hook = match.hook
        done.add((hook.function, hook.boundary) if hook.kind == "module" else (hook, name))
        if (target := step(name, match, trails[name])) is None:
            continue
        new, trail = codebases.name_for(target, name), trails[name].moved_by(hook)
        # An adapter class is a subclass of what it inherits, whose later hooks still apply.
        ancestors = codebases.lineage(new)
        if name not in ancestors:
            del trails[name]
        trails |= {ancestor: trail for ancestor in ancestors if ancestor not in trails}
        yield hook, name, new


def retargeted(chain: Chain, name: Name, match: Match, trail: AppliedHooks) -> Target:
    """What a hook that is not a module hook makes of a class's name."""
    new = chain.attempt(match, Invocation(dotted(name)), trail, Facts())
    return new.target if isinstance(new, Invocation) else None


def _next(
    unit: MigrationUnit, trails: dict[Name, AppliedHooks], done: set[object]
) -> tuple[Name, Match] | None:
    steps = [
        (name, match)
        for name, trail in reversed(trails.items())
        for match in unit.run.index.matches(dotted(name))
        if (match.hook.function, match.hook.boundary) not in done
        and (match.hook, name) not in done
        and not match.hook.when
        and unit.is_due(match.hook)
        and trail.allows(match, unit.run.libraries)
    ]
    return min(steps, key=lambda step: step[1].hook.order, default=None)
