"""Chooses the state dict that fits a model."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from modelarchive.report import Report
from modelarchive.state_dicts.hooked.classes import Classes
from modelarchive.state_dicts.hooked.conversion import Conversion
from modelarchive.state_dicts.hooked.entries import is_same, shape_of
from modelarchive.state_dicts.hooked.verdicts import Converted

State = Mapping[str, Any]

#: What DataParallel, DistributedDataParallel and torch.compile put in front of a module's keys.
_WRAPPERS = re.compile(r"(?<![^.])(?:module|_orig_mod)\.")
_USUAL_PLACES = ("state_dict", "model_state_dict", "model", "model_state", "net")


class Choice(NamedTuple):
    place: str
    #: Without what was dropped, and before any hook.
    state: State
    #: Each key in the file, without what was dropped.
    keys: dict[str, str]
    #: What was dropped from its keys.
    dropped: str
    #: What the hooks make of it at a first look.
    converted: Converted
    #: The keys that it shares with the model at the same shape, less those that it does not.
    score: int


def _renamed(state: State, dropped: re.Pattern[str] | None) -> State:
    def rename(key: str) -> str:
        return dropped.sub("", key) if dropped else key

    renamed: Any = OrderedDict(
        (rename(key), torch.tensor(value) if isinstance(value, np.ndarray) else value)
        for key, value in state.items()
    )
    # Layers read their version here, to convert the keys of older releases.
    versions = getattr(state, "_metadata", {})
    renamed._metadata = {rename(f"{key}.").rstrip("."): value for key, value in versions.items()}
    return renamed if len(renamed) == len(state) else state


def _spellings(state: State) -> Iterator[tuple[str, State]]:
    """The keys as they are, without a prefix that all share, and without wrappers."""
    yield "", (plain := _renamed(state, None))
    seen, prefix, patterns = [plain.keys()], "", {}
    while len(heads := {key.removeprefix(prefix).partition(".")[:2] for key in state}) == 1:
        if not (head := heads.pop())[1]:
            break
        prefix += "".join(head)
        patterns[f"the prefix {prefix!r}"] = re.compile("^" + re.escape(prefix))
    patterns["the prefix of a wrapper"] = _WRAPPERS
    for dropped, pattern in patterns.items():
        renamed = _renamed(plain, pattern)
        if renamed.keys() not in seen:
            seen.append(renamed.keys())
            yield dropped, renamed


def _score(state: State, own: State) -> int:
    shared = own.keys() & state.keys()
    alike = [k for k in shared if state[k] is None or shape_of(own[k]) == shape_of(state[k])]
    return 2 * len(shared) + len(alike) - len(state)


def _are_equal(first: State, second: State) -> bool:
    return first.keys() == second.keys() and all(
        is_same(value, second[key]) for key, value in first.items() if torch.is_tensor(value)
    )


def choose(
    model: torch.nn.Module, candidates: Mapping[str, State], classes: Classes, report: Report
) -> Choice:
    """The candidate that fits best, once the hooks have had it."""
    own = model.state_dict()

    def fits(place: str, state: State) -> Iterator[Choice]:
        for dropped, renamed in _spellings(state):
            converted = Conversion(classes, model).run(renamed)
            keys = dict(zip(state, renamed, strict=True))
            yield Choice(place, renamed, keys, dropped, converted, _score(converted.state, own))

    def rank(fit: Choice) -> tuple[bool, int]:
        """If none shares a key, the largest says most about what is wrong."""
        return fit.score > 0, fit.score if fit.score > 0 else len(fit.state)

    found = [max(fits(*each), key=lambda fit: fit.score) for each in candidates.items()]
    highest = max(map(rank, found))
    tied = [fit for fit in found if rank(fit) == highest]
    best = min(tied, key=lambda fit: ("ema" in fit.place.lower(), fit.place not in _USUAL_PLACES))
    if best.dropped:
        report.notes.append(f"Dropped {best.dropped} from the state dict's keys.")
    if rivals := [fit.place for fit in tied if not _are_equal(fit.state, best.state)]:
        report.warnings.append(
            f"The weights are those at {best.place or 'the top'} of the checkpoint, but those at "
            f"{', '.join(rivals)} fit too. To use one of them, save it alone and migrate that."
        )
    return best
