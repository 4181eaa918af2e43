"""How the doubts of hooks are stored in a history, and how they are put to the user."""

from __future__ import annotations

import re
from collections.abc import Iterable

from modelarchive.report.doubts import ADVICE, Doubt, as_warnings

#: Ends every stored doubt that a hook caused, so that migrating afresh can withdraw it.
HOOK_TAG = re.compile(r" \[[^\[\]]+\]$")
#: Starts a doubt about a library's method that the model's forward path does not come to.
OFF_THE_PATH = "Off the forward path: "
_PLACED = re.compile(r"(\S+): (.*)", re.S)
_GUESSED = re.compile(
    r"(.* changed in (\S+) (\S+)), and the file does not say which \S+ wrote it\. "
    r"It was taken to be (older|not older) than that\.(.*)"
)


def guess_message(what: str, library: str, version: str, is_older: bool, *pins: str) -> str:
    """`pins` are the release that was taken, and one on the other side of `version`."""
    return (
        f"{what} changed in {library} {version}, and the file does not say which {library} wrote "
        f"it. It was taken to be {'older' if is_older else 'not older'} than that.{ADVICE}, pass "
        f'saved_with="{library}=={pins[0]}", or the true release, such as '
        f'saved_with="{library}=={pins[1]}".'
    )


def stored(doubt: Doubt, tag: str) -> str:
    return f"{doubt} [{tag}]"


def read(text: str) -> Doubt:
    if not HOOK_TAG.search(text):
        return Doubt("", text)
    text = HOOK_TAG.sub("", text)
    return Doubt(*placed.groups()) if (placed := _PLACED.fullmatch(text)) else Doubt("", text)


def warnings_of(doubts: Iterable[Doubt]) -> list[str]:
    """One for each cause. An unknown release is one cause, whatever it leaves open."""
    doubts = list(doubts)
    aside = [d for d in doubts if d.message.startswith(OFF_THE_PATH)]
    lines = as_warnings(d._replace(message=d.cause.removeprefix(OFF_THE_PATH)) for d in aside)
    heading = "Off the forward path, the carried libraries' methods may give other results:"
    warnings = _by_cause(doubt for doubt in doubts if doubt not in aside)
    return warnings + ["\n".join([heading, *sorted(lines)])] * bool(aside)


def _by_cause(doubts: Iterable[Doubt]) -> list[str]:
    warnings, guessed = [], dict[str, list[re.Match[str]]]()
    for warning in as_warnings(doubts):
        if match := _GUESSED.fullmatch(warning):
            guessed.setdefault(match[2], []).append(match)
        else:
            warnings.append(warning)
    for library, matches in guessed.items():
        first, *others = sorted(matches, key=lambda match: match[0])
        listed = "".join(f"\n{each[1]}. Taken to be {each[4]}." for each in [first, *others])
        joined = f"The file does not say which {library} wrote it, and that matters:{listed}"
        warnings.append(f"{joined}\n{first[5].strip()}" if others else first[0])
    return warnings
