"""Records the reading that was chosen for a layer, and says what is left in doubt."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from modelarchive.hooks.registry import Boundary, Hook
from modelarchive.hooks.run.units import Applicability
from modelarchive.report import Change
from modelarchive.report.doubts import ADVICE, Doubt
from modelarchive.state_dicts.hooked.attributes import defaults_of, is_plain
from modelarchive.state_dicts.hooked.classes import Classes, is_builtin
from modelarchive.state_dicts.hooked.entries import (
    COUNT,
    METADATA,
    Entries,
    are_same,
    is_same,
    joined,
)
from modelarchive.state_dicts.hooked.readings import Reading, Setting
from modelarchive.syntax.imports import lineage

_CONVERT = f"{ADVICE}, convert the state dict yourself and migrate that without the hook."


@dataclass
class Converted:
    """A state dict in today's form, and what else the hooks had to say of the model."""

    #: A value of None empties its parameter or buffer.
    state: Mapping[str, Any] = field(default_factory=dict)
    #: By the path of a layer and an attribute's name.
    attributes: dict[tuple[str, str], Any] = field(default_factory=dict)
    #: The paths of the layers that hooks have converted, with all that is under them.
    edited: set[str] = field(default_factory=set)
    #: The hooks of users and other packs that have had their turn.
    hooks: dict[Hook, None] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[Doubt] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    #: The boundaries whose side was guessed and made a difference, each with its hook and place.
    guesses: list[tuple[Boundary, Hook, str]] = field(default_factory=list)
    #: For each hook, whether a layer's keys and shapes showed its old form, its new form or both.
    is_old: dict[Hook, set[bool]] = field(default_factory=dict)

    def has_edited(self, key: str) -> bool:
        return not self.edited.isdisjoint(["", *lineage(key)])


def agree(first: Reading, second: Reading) -> bool:
    def settings(reading: Reading) -> set[tuple[str, str]]:
        return {key for key, each in reading.settings.items() if not is_builtin(each.hook)}

    def weights(reading: Reading) -> Entries:
        return {key: value for key, value in reading.entries.items() if not key.endswith(COUNT)}

    return are_same(weights(first), weights(second)) and settings(first) == settings(second)


@dataclass
class Verdict:
    result: Converted
    classes: Classes
    layer: torch.nn.Module
    path: str
    chosen: Reading

    @property
    def place(self) -> str:
        return self.path or "(root)"

    def _doubt(self, message: str) -> None:
        self.result.doubts.append(Doubt(self.place, message))

    def _is_guessed(self, hook: Hook) -> bool:
        return self.classes.unit.applicability(hook, hook.name) is not Applicability.APPLY

    def tell_of_failure(self, likeliest: Reading) -> None:
        failure = likeliest.failure
        if failure is None or is_builtin(failure.hook) or failure.hook in self.chosen.edits:
            return
        hook = failure.hook
        if self.classes.unit.applicability(hook, hook.name) is Applicability.ASSUME_NEW:
            return
        if failure.is_refusal and likeliest.origin == self.chosen.origin:
            self.result.refusals.append(f"{self.place}: the hook {hook.id} {failure.reason}")
        elif not failure.lacks_tensor:
            self._doubt(f"The hook {hook.id} was left out, since it {failure.reason}.{_CONVERT}")

    def tell_of_guess(self, hook: Hook) -> None:
        if hook.boundary and self._is_guessed(hook):
            self.result.guesses.append((hook.boundary, hook, self.place))

    def tell_of_form(self, hook: Hook) -> None:
        """The entries fit only with the hook, or only without it."""
        is_old = hook not in self.chosen.skipped
        self.result.is_old.setdefault(hook, set()).add(is_old)
        if is_old or is_builtin(hook):
            return
        message = (
            f"The weights fit without the hook {hook.id}, and not with it, so it was left out."
        )
        if hook.boundary is None or self._is_guessed(hook):
            self.result.notes.append(Doubt(self.place, message))
        else:
            library = hook.boundary.library
            advice = f"{ADVICE}, pass saved_with= with the {library} that last wrote them."
            self._doubt(f"{message} So they may be newer than other hooks assume.{advice}")

    def tell_of_origin(self, other: Reading) -> None:
        if not agree(other, self.chosen):
            former = self.chosen if self.chosen.origin.former else other
            self._doubt(
                f"The file does not say whether this was a {former.origin.former}, whose weights "
                f"a hook converts, and they fit either way. It was taken "
                f"{'' if former is self.chosen else 'not '}to be one.{_CONVERT}",
            )

    def tell_of_attribute(self, hook: Hook, name: str) -> None:
        self._doubt(
            f"What the hook {hook.id} makes of the weights depends on the old value of {name}, "
            f"which no state dict holds, and they fit either way.{_CONVERT}",
        )

    def accept(self) -> None:
        chosen = self.chosen
        summaries = {hook: _summary(*pair) for hook, pair in chosen.edits.items()}
        for (path, name), setting in chosen.settings.items():
            if self._takes(path, name, setting):
                self.result.attributes[joined(self.path, path), name] = setting.value
                said = f"set {joined(path, name)} to {reprlib.repr(setting.value)}"
                summaries.setdefault(setting.hook, []).append(said)
        for hook, summary in summaries.items():
            description = "; ".join(summary)
            self.result.changes.append(
                Change(hook=hook.id, file=self.place, description=description)
            )
        if chosen.edits:
            self.result.edited.add(self.path)
        # A built-in hook has said the rest where the source makes the layer.
        for hook, message in chosen.warnings:
            if hook in chosen.edits or not is_builtin(hook):
                self._doubt(message)
        for hook, boundary in chosen.guesses:
            if hook in chosen.edits or not is_builtin(hook):
                self.result.guesses.append((boundary, hook, self.place))

    def _takes(self, path: str, name: str, setting: Setting) -> bool:
        """Whether the hook's value replaces the constructor's. If they may be at odds, says so."""
        hook, value = setting.hook, setting.value
        is_ported, layer = self.classes.is_ported(hook), self.layer.get_submodule(path)
        is_sound = is_plain(value) and not setting.is_derived
        if is_sound and (hook in self.chosen.edits or not (is_ported or is_builtin(hook))):
            return True
        is_new = self.classes.unit.applicability(hook, hook.name) is Applicability.ASSUME_NEW
        is_option = name in defaults_of(type(layer)) or not is_builtin(hook)
        if is_ported and is_sound and is_option and name in vars(layer) and not is_new:
            self._doubt(
                f"The source gives it {joined(path, name)}={reprlib.repr(vars(layer)[name])}, and "
                "the release that wrote the weights behaved as if it were "
                f"{reprlib.repr(value)}.{ADVICE}, give it that in the source, unless the port "
                "makes up for it.",
            )
        elif not is_builtin(hook) and not is_ported and not is_sound:
            self._doubt(
                f"The hook {hook.id} changes {joined(path, name)} in a saved layer, and this one "
                f"keeps what its constructor gave it.{ADVICE}, check that value.",
            )
        return False


def _summary(before: Entries, after: Entries) -> list[str]:
    verbs = {
        "set": [key for key in after if key not in before and after[key] is not None],
        "changed": [
            key
            for key in before
            if after.get(key) is not None and not is_same(before[key], after[key])
        ],
        "removed": [key for key in before | after if after.get(key) is None],
    }
    listed = {verb: [k for k in keys if not k.endswith(METADATA)] for verb, keys in verbs.items()}
    return [f"{verb} {', '.join(keys)}" for verb, keys in listed.items() if keys]
