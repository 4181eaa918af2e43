"""Runs the hooks on one layer's entries, under each thing that may have been true of it."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from modelarchive.graph.nodes import Name
from modelarchive.hooks.objects.succession import Target, successions
from modelarchive.hooks.registry import Boundary, Hook
from modelarchive.hooks.run.index import Match
from modelarchive.hooks.run.units import AppliedHooks
from modelarchive.hooks.subjects.calls import Context, Refused
from modelarchive.state_dicts.hooked.attributes import (
    Attributes,
    Inquiry,
    Question,
    Supposition,
    Unknown,
    is_equal,
    is_plain,
)
from modelarchive.state_dicts.hooked.classes import Classes, Origin, is_builtin
from modelarchive.state_dicts.hooked.entries import Entries, are_same, joined
from modelarchive.state_dicts.hooked.layers import Layer, NoSuchTensor, class_name

_ABSENT = object()


class Failure(NamedTuple):
    hook: Hook
    #: A clause, whose subject is the hook.
    reason: str
    #: It wanted a tensor that is not there, as it would of weights that have its new form.
    lacks_tensor: bool = False
    is_refusal: bool = False


class Setting(NamedTuple):
    """An attribute to which a hook gives another value than the constructor did."""

    hook: Hook
    value: Any
    #: The hook made it from the built value, which may have been converted already.
    is_derived: bool


@dataclass
class Reading:
    origin: Origin
    skipped: frozenset[Hook]
    inquiry: Inquiry
    entries: Entries
    #: The hooks that changed a tensor, each with the entries that it was given and that it left.
    edits: dict[Hook, tuple[Entries, Entries]] = field(default_factory=dict)
    #: By the path of a layer, from this one, and an attribute's name.
    settings: dict[tuple[str, str], Setting] = field(default_factory=dict)
    warnings: list[tuple[Hook, str]] = field(default_factory=list)
    #: The boundaries that a hook asked about, and that the file leaves open.
    guesses: list[tuple[Hook, Boundary]] = field(default_factory=list)
    failure: Failure | None = None
    #: The hooks that have run, with the questions that each asked.
    asked: dict[Hook, list[Question]] = field(default_factory=dict)
    #: What the hooks gave under other values of an attribute, each with its hook and name.
    rivals: list[tuple[Hook, str, Entries]] = field(default_factory=list)

    @property
    def active(self) -> list[Hook]:
        """The hooks that made a difference, in order."""
        setting = {each.hook for each in self.settings.values() if not is_builtin(each.hook)}
        failed = self.failure and self.failure.hook
        return [h for h in self.asked if h in self.edits or h in setting or h is failed]


class _Answer(enum.Enum):
    """Whether the old layer would have answered a question otherwise than the built one."""

    OLD = enum.auto()
    LIKELY_OLD = enum.auto()
    POSSIBLE = enum.auto()
    WRONG = enum.auto()


class _Stopped(Exception):
    pass


class Reader:
    def __init__(
        self, classes: Classes, layer: torch.nn.Module, place: str, entries: Entries
    ) -> None:
        self._classes, self._layer, self._place, self._entries = classes, layer, place, entries

    def readings(self, origin: Origin) -> Iterator[Reading]:
        """With every hook, and then without the first ones, the last ones and those that fail."""
        pending = [frozenset[Hook]()]
        for skipped in pending:
            yield (reading := self._settled(origin, skipped))
            for hook in reading.active[:1] + reading.active[-1:]:
                if skipped | {hook} not in pending:
                    pending.append(skipped | {hook})

    def _settled(self, origin: Origin, skipped: frozenset[Hook]) -> Reading:
        """A hook may tell an old layer by its attributes, and those of the built one are new.

        So each of its questions is also tried with the other answer. That answer is the old one
        if the hook then brings the attribute to what the built layer has.
        """
        reading = self._run(origin, skipped, frozenset())
        tried: set[Supposition] = set()
        rivals, unsettled = [], set[tuple[str, str]]()
        while found := next(self._open_questions(reading, tried), None):
            hook, question = found
            tried.add(question.key)
            other = self._run(origin, skipped, reading.inquiry.supposed | {question.key})
            answer = self._judge(hook, question, other)
            if answer in (_Answer.OLD, _Answer.LIKELY_OLD):
                reading, other = other, reading
            if answer in (_Answer.LIKELY_OLD, _Answer.POSSIBLE) and other.failure is None:
                rivals += [(hook, question.name, other.entries)] * (not is_builtin(hook))
            if answer is _Answer.POSSIBLE:
                unsettled |= _differing_settings(reading, other)
        reading.rivals = rivals
        # What follows from an unknown value is no better than what the constructor gave.
        reading.settings = {k: each for k, each in reading.settings.items() if k not in unsettled}
        return reading

    def _judge(self, hook: Hook, question: Question, other: Reading) -> _Answer:
        """What the run with the other answer to `question` shows of that answer."""
        asked = (each for each in other.inquiry.asked if each.key == question.key)
        after, name, about = next(asked, question)
        built, written = after.built.get(name, _ABSENT), after.written.get(name, _ABSENT)
        if about == "value":
            if not is_plain(built):
                return _Answer.POSSIBLE
            is_restored = is_plain(written) and is_equal(written, built)
            return _Answer.LIKELY_OLD if is_restored else _Answer.WRONG
        if built is _ABSENT:
            return _Answer.OLD if name in after.removed else _Answer.LIKELY_OLD
        if written is _ABSENT:
            return _Answer.WRONG
        if not after.was_passed(name):
            return _Answer.OLD
        # What old source passes, the old layer had.
        may_be_new = self._classes.is_ported(hook) and not is_builtin(hook)
        return _Answer.LIKELY_OLD if may_be_new else _Answer.WRONG

    def _open_questions(
        self, reading: Reading, tried: set[Supposition]
    ) -> Iterator[tuple[Hook, Question]]:
        """The built-in hooks have had the constructors' calls, unless the source is ported."""
        for hook, questions in reading.asked.items():
            for question in questions:
                is_open = not is_builtin(hook) or (
                    question.about == "presence" and self._classes.is_ported(hook)
                )
                if is_open and question.key not in tried:
                    yield hook, question

    def _run(
        self, origin: Origin, skipped: frozenset[Hook], supposed: frozenset[Supposition]
    ) -> Reading:
        classes, known = self._classes, dict[str, Attributes]()
        reading = Reading(origin, skipped, Inquiry(supposed), self._entries)

        def step(name: Name, match: Match, trail: AppliedHooks) -> Target:
            if match.hook.kind != "module":
                return classes.renamed(name, match, trail) if origin.former else None
            if match.hook in skipped:
                return classes.targets.get(match.hook) if origin.former else None
            return self._give(match.hook, reading, known)

        try:
            moves = list(successions(classes.unit, classes.codebases, origin.lineage, step))
        except _Stopped:
            return reading
        lineage, moved = classes.lineage(type(self._layer)), {name for _, name, _ in moves}
        for hook, _, new in moves:
            if hook in reading.asked and new not in moved and not classes.among(new, lineage):
                built = class_name(type(self._layer))
                reading.failure = Failure(hook, f"makes it a {new}, and the source makes a {built}")
        return reading

    def _give(self, hook: Hook, reading: Reading, known: dict[str, Attributes]) -> Target:
        assert hook.function is not None
        inquiry, before = reading.inquiry, reading.entries
        asked = len(inquiry.asked)
        earlier = {(p, n): v for p, each in known.items() for n, v in each.outcome().items()}
        context = Context(self._place, lambda text: self._predates(text, hook, reading))
        module = Layer(context, self._layer, before, dict(known), inquiry)
        module.target, module.class_name = hook.target, str(reading.origin.lineage[0])
        try:
            hook.function(module)
            after = module.outcome(known)
            target = None if is_builtin(hook) else self._classes.target_of(module, hook)
        except (Exception, Refused) as error:
            reading.failure = self._failure(hook, error, inquiry.asked[asked:])
            raise _Stopped from None
        finally:
            reading.asked[hook] = inquiry.asked[asked:]
        if not are_same(before, after):
            reading.entries, reading.edits[hook] = after, (before, after)
        reading.warnings += [(hook, message) for message, _ in context.warnings]
        self._note_settings(hook, reading, known, earlier)
        return target

    def _note_settings(
        self,
        hook: Hook,
        reading: Reading,
        known: dict[str, Attributes],
        earlier: dict[tuple[str, str], Any],
    ) -> None:
        layers = dict(self._layer.named_modules(remove_duplicate=False)) if any(known) else {}
        for path, attributes in known.items():
            layer = layers.get(path) if path else self._layer
            for name, value in attributes.outcome().items() if layer is not None else ():
                if earlier.get((path, name), _ABSENT) is value:
                    continue
                reading.settings.pop((path, name), None)
                built = vars(layer).get(name, _ABSENT)
                if not (value is built or _holds_unknown(value) or _is_alike(value, built)):
                    reading.settings[path, name] = Setting(hook, value, name in attributes.read)
        for path, name in list(reading.settings):
            if path in known and name in known[path].removed - known[path].written.keys():
                del reading.settings[path, name]

    def _predates(self, text: str, hook: Hook, reading: Reading) -> bool:
        boundary = Boundary.parse(text)
        release = self._classes.unit.release(boundary.library)
        if release is not None and release.straddles(boundary.version):
            reading.guesses.append((hook, boundary))
        return release is not None and release.precedes(boundary.version)

    def _failure(self, hook: Hook, error: BaseException, asked: list[Question]) -> Failure:
        if isinstance(error, Refused):
            return Failure(hook, f"refuses it: {error}", is_refusal=True)
        if isinstance(error, NoSuchTensor):
            # Under weight_norm the layer has a weight, and the state dict has what it is made of.
            is_derived = error.args[0] in vars(self._layer)
            return Failure(hook, f"needs the tensor {error.args[0]}", lacks_tensor=not is_derived)
        unknown = [
            joined(each.attributes.path, each.name)
            for each in asked
            if each.about == "value" and not is_plain(each.attributes.built.get(each.name, _ABSENT))
        ]
        if unknown:
            names = ", ".join(dict.fromkeys(unknown))
            return Failure(hook, f"needs the old value of {names}, which no state dict holds")
        return Failure(hook, f"raised {type(error).__name__}: {error}")


def _differing_settings(first: Reading, second: Reading) -> set[tuple[str, str]]:
    return {
        key
        for key, setting in first.settings.items()
        if key not in second.settings or not _is_alike(setting.value, second.settings[key].value)
    }


def _holds_unknown(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_holds_unknown, value))
    return isinstance(value, Unknown)


def _is_alike(value: Any, built: Any) -> bool:
    if is_plain(value) or is_plain(built):
        return is_plain(value) and is_plain(built) and is_equal(value, built)
    return type(value) is type(built) and repr(value) == repr(built)
