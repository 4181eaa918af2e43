"""Which release of each library something was written for, and how that is known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from packaging.utils import canonicalize_name

Basis = Literal["recorded", "given", "inferred"]


def _dates(table: str) -> dict[str, int]:
    """Months since year 0, by version, from `version:year-month` entries."""
    entries = (entry.replace("-", ":").split(":") for entry in table.split())
    return {version: 12 * int(year) + int(month) for version, year, month in entries}


#: When each release came out. It only ranks the releases that the evidence allows.
RELEASED = {
    "torch": _dates(
        """0.1.6:2017-01 0.1.12:2017-05
        0.2:2017-08 0.3:2017-12 0.4:2018-04 0.4.1:2018-07 1.0:2018-12 1.1:2019-05
        1.2:2019-08 1.3:2019-10 1.4:2020-01 1.5:2020-04 1.6:2020-07 1.7:2020-10 1.8:2021-03
        1.9:2021-06 1.10:2021-10 1.11:2022-03 1.12:2022-06 1.13:2022-10 2.0:2023-03 2.1:2023-10
        2.2:2024-01 2.3:2024-04 2.4:2024-07 2.5:2024-10 2.6:2025-01 2.7:2025-04 2.8:2025-08
        2.9:2025-10"""
    ),
    "python": _dates(
        """2.7:2010-07 3.5:2015-09 3.6:2016-12 3.7:2018-06 3.8:2019-10 3.9:2020-10 3.10:2021-10
        3.11:2022-10 3.12:2023-10 3.13:2024-10"""
    ),
    "numpy": _dates(
        """1.11:2016-03 1.12:2017-01 1.13:2017-06 1.14:2018-01 1.15:2018-07 1.16:2019-01
        1.17:2019-07 1.18:2019-12 1.19:2020-06 1.20:2021-01 1.21:2021-06 1.22:2021-12 1.23:2022-06
        1.24:2022-12 1.25:2023-06 1.26:2023-09 2.0:2024-06 2.1:2024-08 2.2:2024-12 2.3:2025-06"""
    ),
}


@lru_cache(maxsize=1024)
def release_numbers(version: str) -> tuple[int, ...]:
    """The numbers by which versions compare: `1.13.0a0+git` and `1.13` both give (1, 13)."""
    match = re.match(r"\s*v?(?:\d+!)?(\d{1,20}(?:\.\d{1,20})*)", version)
    numbers = [int(part) for part in match[1].split(".")] if match else []
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return tuple(numbers)


def public(version: str) -> str:
    """As an index knows it: without the label of its build."""
    return version.partition("+")[0]


@dataclass(frozen=True)
class Release:
    """One library's version. An inferred one is the likeliest of a range."""

    version: str
    basis: Basis = "recorded"
    #: An inferred range holds `earliest` and stops short of `before`; None leaves a side open.
    earliest: str | None = None
    before: str | None = None
    evidence: tuple[str, ...] = ()

    def is_exactly(self, version: str) -> bool:
        """Whether it was recorded as this very release. A build's label, as `+cpu`, is no part."""
        return self.basis == "recorded" and public(self.version) == public(version)

    def precedes(self, boundary: str) -> bool:
        return release_numbers(self.version) < release_numbers(boundary)

    def straddles(self, boundary: str) -> bool:
        """Whether the evidence allows releases on both sides of `boundary`."""
        at = release_numbers(boundary)
        return (
            self.basis == "inferred"
            and (self.earliest is None or release_numbers(self.earliest) < at)
            and (self.before is None or at < release_numbers(self.before))
        )


#: Releases by canonical distribution name. Python itself is "python".
Stack = dict[str, Release]

#: As pip, conda, a README and `torch.__version__` spell a release.
_PIN = re.compile(
    r"""
    (?:-\s+)? (?:[\w-]+::)?                  # an entry of environment.yml, and its channel
    (?:
        (?P<name>\d*[a-z][\w.-]*?) (?:\[[\w-]*\])? (?:\s+version)? \s*(?:={1,3}|:|\s)\s*
      | (?P<joined>[a-z][a-z_-]*?) -? (?=v?\d+\.\d)                           # python3.6
    )?
    (?P<version>v?\d[\w.+!-]*?) (?:\.\*)?
    (?:=[\w.*]+ | \s+[\w.]+_(?:\d+|cpython)(?:\s+[a-z][a-z/-]*)?$)?   # conda's build and channel
    (?=\s|$) \s*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BUILD = re.compile(r"(-(cpu|gpu|base|nightly|cuda\d+))+$")


def library_name(spelling: str) -> str:
    """The name in a `Stack`. conda has its own for torch, and one for each build."""
    name = canonicalize_name(spelling)
    plain = _BUILD.sub("", name)
    if plain in ("pytorch", "torch"):
        return "torch"
    return plain if plain in ("numpy", "torchvision", "torchaudio") else name


def parse_stack(pins: str | Iterable[str] | None, argument: str = "saved_with") -> Stack:
    """Read what a user says of a stack: `"torch==1.1.0"`, or several such pins."""
    stack: Stack = {}
    for text in pins if isinstance(pins, Iterable) and not isinstance(pins, str) else [pins]:
        if text is None:
            continue
        if not isinstance(text, str):
            raise TypeError(f'{argument} takes text, as "torch==1.10", not {text!r}.')
        for entry in re.split(r"[,;\n]", re.sub(r"(^|\s)#.*", "", text)):
            for name, version in _pins_in(entry.strip(), argument):
                if stack.setdefault(name, Release(version, "given")).version != version:
                    raise ValueError(f"{argument} names two releases of {name}. Give one.")
    return stack


def _pins_in(entry: str, argument: str) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(entry):
        match = _PIN.match(entry, at)
        name = match and (match["name"] or match["joined"])
        # A number with no name is torch's, but only when it stands alone.
        if match is None or not (name or (match[0] == entry and "." in entry)):
            raise ValueError(
                f"{argument}={entry!r} does not name one release. "
                'Write it as "torch==1.1.0", or give a list of such pins.'
            )
        yield library_name(name or "torch"), match["version"]
        at = match.end()
