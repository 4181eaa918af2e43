"""A bare pickle, of any protocol, from either Python."""

from __future__ import annotations

import re
from functools import partial

from modelarchive.errors import ArchiveError, UnsupportedFormatError
from modelarchive.formats.pickles.joblib_arrays import JoblibArrays
from modelarchive.formats.pickles.long_bytes import long_bytes
from modelarchive.formats.reading import Reading, Serial
from modelarchive.formats.wrappers.series import series_format
from modelarchive.graph.nodes import Node
from modelarchive.graph.reader import read_pickle

#: Protocols 0 and 1 have no header, so these are the ways in which their containers begin.
_START = re.compile(
    rb"""\x80[\x02-\x05] | \x80[\x06-\x09]\x95
    | \(* (?: \([dl]p\d+\r?\n | [}\]]q[\0\1] | [ci][\w.]+\r?\n[\w.]+\r?\n[pqr(] )
    | \(+ (?: [dl]\(*[SVIFLc] | [}\]]\( | [IFL]-?\d | S['"] | V.*\np\d | [KMJGUX][\s\S]{0,8}[\0qK] )
    """,
    re.VERBOSE,
)


def starts_pickle(head: bytes) -> bool:
    if _START.match(head):
        return True
    try:
        parsed = read_pickle(head)
    except ArchiveError:
        return False
    # Text can begin as a pickle does by chance, but hardly goes on as one.
    return not head[parsed.end :].strip() or starts_pickle(head[parsed.end : parsed.end + 64])


def _read_at(reading: Reading, start: int) -> tuple[Node, int]:
    def outside(identifier: Node) -> Node:
        torch = type(identifier) is tuple and identifier[:1] == ("storage",)
        raise UnsupportedFormatError(
            f"{reading.input.name} is a pickle whose data is kept somewhere else.",
            remedy="It is the data.pkl of an unpacked torch.save file. Pass that file, as it was."
            if torch
            else "Only the program that wrote it knows where. Load it there, and save it again.",
        )

    arrays = JoblibArrays(reading)
    parsed = reading.unpickle(
        reading.buffer,
        start,
        persistent=outside,
        after_build=arrays.read,
        large=partial(long_bytes, reading.input),
    )
    return arrays.placed_in(parsed.root), parsed.end


SERIAL = Serial(starts_pickle, _read_at)
FORMAT = series_format("pickle", SERIAL)
