"""Lets archived code silence its own warnings, and not ours."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from modelarchive.errors import ArchiveWarning

#: What old scripts replace with a function that does nothing.
REPLACEABLE = ("warn", "warn_explicit", "showwarning", "formatwarning")


def _filters_of_ours() -> list[tuple[Any, ...]]:
    """The filters that apply to an `ArchiveWarning`, in order, as arguments that narrow them."""
    found = []
    for action, message, category, module, line in list(warnings.filters):
        patterns = [getattr(part, "pattern", part or "") for part in (message, module)]
        # Any other is `without_warnings` at work in some thread.
        if issubclass(ArchiveWarning, category) and all(type(p) is str for p in patterns):
            found.append((action, patterns[0], ArchiveWarning, patterns[1], line))
    return found


@contextmanager
def _filters_kept() -> Iterator[None]:
    """Undoing the new filters would also undo those of the libraries that were imported."""
    before = _filters_of_ours()
    try:
        yield
    finally:
        if _filters_of_ours() != before:
            for arguments in reversed([*before, ("default", "", ArchiveWarning)]):
                warnings.filterwarnings(*arguments)


def keeping_our_filters(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        with _filters_kept():
            return function(*args, **kwargs)

    return stand_in


@contextmanager
def our_warnings_kept() -> Iterator[None]:
    """For a step that runs archived code, which may in turn import a careless library."""
    functions, stderr = {name: getattr(warnings, name) for name in REPLACEABLE}, sys.stderr
    with _filters_kept():
        try:
            yield
        finally:
            vars(warnings).update(functions)
            # A library may wrap the stream, as colorama does. Only a lost one is taken back.
            if getattr(sys.stderr, "name", os.devnull) == os.devnull:
                sys.stderr = stderr
