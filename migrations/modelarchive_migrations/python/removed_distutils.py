"""The parts of `distutils` that models use. Python 3.12 removed it."""

import functools
import re
from typing import Any

from modelarchive.hooks import adapter


@adapter("distutils.version.LooseVersion", saved_with="python<3.12")
@functools.total_ordering
class LooseVersion:
    """A version that compares by its runs of digits and of letters."""

    def __init__(self, vstring: str = "") -> None:
        self.vstring = vstring
        runs = re.findall(r"\d+|[a-z]+|[^\da-z.]+", vstring)
        self.version = [int(run) if run.isdecimal() else run for run in runs]

    def __str__(self) -> str:
        return self.vstring

    def __eq__(self, other: Any) -> Any:
        other = type(self)(other) if isinstance(other, str) else other
        return self.version == other.version if hasattr(other, "vstring") else NotImplemented

    def __lt__(self, other: Any) -> Any:
        other = type(self)(other) if isinstance(other, str) else other
        return self.version < other.version if hasattr(other, "vstring") else NotImplemented


@adapter("distutils.util.strtobool", saved_with="python<3.12")
def strtobool(val: str) -> int:
    """1 for a word that means yes, and 0 for one that means no."""
    words = {"y": "n", "yes": "no", "t": "f", "true": "false", "on": "off", "1": "0"}
    if val.lower() not in (*words, *words.values()):
        raise ValueError(f"{val!r} means neither yes nor no.")
    return int(val.lower() in words)
