"""Chooses the state dict that fits a model, and loads it strictly."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from modelarchive.errors import MigrationError
from modelarchive.report import Report

State = Mapping[str, Any]

#: What DataParallel, DistributedDataParallel and torch.compile put in front of a module's keys.
_WRAPPERS = re.compile(r"(?<![^.])(?:module|_orig_mod)\.")
_USUAL_PLACES = ("state_dict", "model_state_dict", "model", "model_state", "net")
_REMEDY = "Give build= the class and the arguments that the weights were trained with."


class _Fit(NamedTuple):
    place: str
    state: State
    #: Each key in the file, without what was dropped.
    keys: dict[str, str]
    #: What was dropped from its keys.
    dropped: str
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


def _fit(place: str, state: State, own: State) -> _Fit:
    """The best of the keys as they are, without wrappers, and without a prefix that all share."""
    spellings = {"": None, "the prefix of a wrapper": _WRAPPERS}
    prefix = ""
    while len(heads := {key.removeprefix(prefix).partition(".")[:2] for key in state}) == 1:
        if not (head := heads.pop())[1]:
            break
        prefix += "".join(head)
        spellings[f"the prefix {prefix!r}"] = re.compile("^" + re.escape(prefix))
    fits = []
    for dropped, pattern in sorted(spellings.items(), key=lambda item: item[1] is _WRAPPERS):
        renamed = _renamed(state, pattern)
        shared = own.keys() & renamed.keys()
        alike = [
            k for k in shared if getattr(own[k], "shape", 0) == getattr(renamed[k], "shape", 0)
        ]
        score = 2 * len(shared) + len(alike) - len(renamed)
        fits.append(_Fit(place, renamed, dict(zip(state, renamed, strict=True)), dropped, score))
    return max(fits, key=lambda fit: (fit.score, not fit.dropped))


def _are_equal(first: State, second: State) -> bool:
    return first.keys() == second.keys() and all(
        torch.equal(value, second[key]) for key, value in first.items() if torch.is_tensor(value)
    )


def load_best(model: torch.nn.Module, candidates: Mapping[str, State], report: Report) -> _Fit:
    """Load the candidate that fits, and return it."""
    own = model.state_dict()
    fits = [_fit(place, state, own) for place, state in candidates.items()]
    # If none shares a key, the largest says most about what is wrong.
    rank = max((fit.score > 0, fit.score if fit.score > 0 else len(fit.state)) for fit in fits)
    tied = [f for f in fits if (f.score > 0, f.score if f.score > 0 else len(f.state)) == rank]
    best = min(
        tied,
        key=lambda fit: (
            "ema" in fit.place.lower(),
            fit.place not in _USUAL_PLACES,
        ),
    )
    _load(model, best)
    if best.dropped:
        report.notes.append(f"Dropped {best.dropped} from the state dict's keys.")
    if rivals := [fit.place for fit in tied if not _are_equal(fit.state, best.state)]:
        report.warnings.append(
            f"The weights are those at {best.place or 'the top'} of the checkpoint, but those at "
            f"{', '.join(rivals)} fit too. To use one of them, save it alone and migrate that."
        )
    return best


def _load(model: torch.nn.Module, fit: _Fit) -> None:
    """torch decides what fits, since a layer may convert the keys of an older release."""
    try:
        model.load_state_dict(fit.state, strict=True)
    except RuntimeError as error:
        lines = str(error).split("\n\t")
        raise MigrationError(
            f"The state dict{f' at {fit.place}' if fit.place else ''} does not fit the model.",
            [line.strip() for line in lines[1:] or lines],
            _REMEDY,
        ) from None
