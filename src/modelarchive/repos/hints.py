"""What the user and the file say about where a model's source is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from modelarchive.releases import Stack


@dataclass(frozen=True)
class Hints:
    """What the user knows that the file does not say."""

    #: Folders, scripts, notebooks and bundles that hold the code which the file only names.
    source: tuple[Path, ...] = ()
    saved_with: Stack = field(default_factory=dict)
    source_for: Stack = field(default_factory=dict)
    #: The attributes on the way to what the examples call.
    entry_points: frozenset[str] = frozenset()
    #: The distributions that may be downloaded. True for the installed and the well-known ones.
    fetch: bool | frozenset[str] = False
    progress: bool = False
    #: Whether a hook of the user's or of a library's pack is about a dotted name.
    is_hooked: Callable[[str], bool] = lambda name: False
    #: Whether a pack knows this text of a class as a released one, which it has been proved on.
    is_released: Callable[[str, str], bool] = lambda name, text: False


class ClassText(NamedTuple):
    """One class statement, as a file quotes it, and the path that it had."""

    file: str
    text: str
