"""Source as a reviewer must see it: each line where Python sees one, and nothing that hides one."""

from __future__ import annotations

import re

from modelarchive.contents import SourceModule

#: What moves a cursor, ends a line for a viewer but not for Python, or reorders text.
_MISLEADING = re.compile(
    r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
    r"|\r(?!\n)|(?<=[^\n])\f"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


def with_plain_line_ends(text: str) -> str:
    """Python ends a line at a lone carriage return too."""
    return re.sub(r"\r\n?", "\n", text)


def faithful_bytes(module: SourceModule, text: str) -> bytes | None:
    """The bytes of the module's file, if a pager would show in them the code that runs."""
    try:
        data = module.encode(text)
    except (UnicodeError, LookupError):
        return None
    seen = data.decode("utf-8", "replace")
    # An encoding such as UTF-7 can spell a line end, or any other syntax, with letters.
    has_same_syntax = _NOT_ASCII.sub("", seen) == _NOT_ASCII.sub("", text)
    return data if has_same_syntax and not _MISLEADING.search(seen) else None
