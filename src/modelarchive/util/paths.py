"""Paths that a file spells."""

import re

_ESCAPES = re.compile(r"(\A|[/\\])(\.\.?)?([/\\]|\Z)|\A[A-Za-z]:|\x00")


def stays_inside(path: str) -> bool:
    """Whether joining `path` to a folder gives something in that folder, on any system."""
    return _ESCAPES.search(path) is None


def is_relative(path: str) -> bool:
    """Whether `path` is one that stays inside a folder, after any number of `../`."""
    return stays_inside(re.sub(r"\A(\.\./)+", "", path))
