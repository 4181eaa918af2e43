"""Converts a whole state dict, by choosing a reading for each layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from modelarchive.hooks.registry import Hook
from modelarchive.hooks.run.units import Applicability
from modelarchive.state_dicts.hooked.classes import Classes, Origin, is_builtin
from modelarchive.state_dicts.hooked.entries import (
    METADATA,
    Entries,
    are_same,
    count_misfits,
    entries_of,
    joined,
    split,
    state_dict_of,
)
from modelarchive.state_dicts.hooked.readings import Reader, Reading
from modelarchive.state_dicts.hooked.verdicts import Converted, Verdict, agree

_CONTAINERS = torch.nn.Sequential.__module__


class Conversion:
    """`evidence` is a first conversion's. Without it, layers that have no entries are passed by."""

    def __init__(
        self, classes: Classes, model: torch.nn.Module, evidence: Converted | None = None
    ) -> None:
        self._classes, self._model, self._is_final = classes, model, evidence is not None
        shown = evidence.is_old if evidence else {}
        self._is_old = {hook: min(forms) for hook, forms in shown.items() if len(forms) == 1}
        self._result = Converted()

    def run(self, state: Mapping[str, Any]) -> Converted:
        self._result.state = state_dict_of(self._convert(self._model, "", entries_of(state), ()))
        return self._result

    def _convert(
        self, layer: torch.nn.Module, path: str, entries: Entries, above: tuple[type, ...]
    ) -> Entries:
        """A parent's hooks come first, as they do for a saved model."""
        maker = next((cls for cls in reversed(above) if cls.__module__ != _CONTAINERS), None)
        origins = self._classes.origins(layer, maker)
        if any(map(self._classes.has_hooks, origins)):
            entries = self._choose(layer, path, entries, origins)
        own, children = split(entries)
        for name, child in layer._modules.items():
            if child is not None and (name in children or self._is_final):
                saved, below = children.get(name, {}), (*above, type(layer))
                children[name] = self._convert(child, joined(path, name), saved, below)
        return own | {f"{n}.{key}": v for n, each in children.items() for key, v in each.items()}

    def _choose(
        self, layer: torch.nn.Module, path: str, entries: Entries, origins: list[Origin]
    ) -> Entries:
        reader = Reader(self._classes, layer, path or "(root)", entries)
        readings = [reading for origin in origins for reading in reader.readings(origin)]
        readings.sort(key=lambda each: (origins.index(each.origin), self._deviations(each)))
        expected = layer.state_dict() if len(readings) > 1 or readings[0].rivals else {}
        scored = [(count_misfits(r.entries, expected), r) for r in readings if r.failure is None]
        least = min(score for score, _ in scored)
        chosen, *tied = (reading for score, reading in scored if score == least)
        verdict = Verdict(self._result, self._classes, layer, path, chosen)
        verdict.tell_of_failure(readings[0])
        for hook in dict.fromkeys(
            h for r in readings if r.origin == chosen.origin for h in r.active
        ):
            others = [r for r in tied if r.origin == chosen.origin]
            if contrary := [r for r in others if (hook in r.skipped) != (hook in chosen.skipped)]:
                if hook not in self._is_old and not any(agree(r, chosen) for r in contrary):
                    verdict.tell_of_guess(hook)
            elif hook in chosen.active or not self._has_failed(hook, readings):
                verdict.tell_of_form(hook)
        for other in tied:
            if other.origin != chosen.origin and not self._deviations(other):
                verdict.tell_of_origin(other)
        for hook, name, rival in chosen.rivals:
            if count_misfits(rival, expected) == least and not are_same(rival, chosen.entries):
                verdict.tell_of_attribute(hook, name)
        verdict.accept()
        self._result.hooks |= {h: None for r in readings for h in r.asked if not is_builtin(h)}
        return self._versioned(layer, chosen, expected)

    def _deviations(self, reading: Reading) -> int:
        """How many hooks it runs or skips against what is known of the release."""
        unwanted = sum(not self._is_wanted(hook) for hook in reading.active)
        return unwanted + sum(map(self._is_wanted, reading.skipped))

    def _is_wanted(self, hook: Hook) -> bool:
        applies = self._classes.unit.applicability(hook, hook.name)
        return self._is_old.get(hook, applies is not Applicability.ASSUME_NEW)

    def _has_failed(self, hook: Hook, readings: list[Reading]) -> bool:
        """Whether it was left out for a fault, which says nothing about the form of the weights."""
        failures = [r.failure for r in readings if r.failure and r.failure.hook is hook]
        return any(not failure.lacks_tensor for failure in failures)

    def _versioned(
        self, layer: torch.nn.Module, reading: Reading, expected: Mapping[str, Any]
    ) -> Entries:
        """A layer converts entries of an older version itself, and must not do so again."""
        own, wanted = split(reading.entries)[0], split(dict(expected))[0]
        is_edited = any(not are_same(*(split(e)[0] for e in p)) for p in reading.edits.values())
        if not is_edited or count_misfits(own, wanted):
            return reading.entries
        versions = {**own.get(METADATA, {}), "version": layer._version}
        return reading.entries | {METADATA: versions}
