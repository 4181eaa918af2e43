"""Files that were written by several `dump` or `save` calls, one after another."""

from __future__ import annotations

from typing import Any

from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.inputs import PADDING, Input
from modelarchive.files.streams import CHUNK
from modelarchive.formats.nesting import read_root
from modelarchive.formats.reading import Format, ReadAt, Reading, Serial
from modelarchive.graph.nodes import Node
from modelarchive.util.text import counted

_HEAD = 512


def after_padding(input: Input, position: int) -> tuple[int, bytes]:
    """Where the next thing starts, and its first bytes: none if only padding is left."""
    size = _HEAD
    while position < input.size:
        data = input.read(position, min(size, input.size - position))
        rest = data.lstrip(PADDING)
        if len(rest) == len(data):
            return position, data[:_HEAD]
        position += len(data) - len(rest)
        size = _HEAD if rest else min(size * 2, CHUNK)
    return position, b""


def read_series(reading: Reading, read_first: ReadAt) -> Node:
    """The one object in a file, or a list if there are several, so that none is lost."""
    input = reading.input
    reading.inner_format, root, end = _read_one(reading, read_first, 0)
    roots = [root]
    while (following := after_padding(input, end))[1]:
        start, head = following
        carried = _carried(reading)
        try:
            serial = next((each for each in reading.catalogue.serials if each.starts(head)), None)
            if serial is None:
                raise UnsupportedFormatError("")
            _, root, end = _read_one(reading, serial.read_at, start)
        except UnsupportedFormatError:
            warn_of_loss(reading, "last", input.size - start)
            break
        except CorruptArchiveError as error:
            remedy = f"{error.remedy} Its first {start:,} bytes can be read as a file of their own."
            raise CorruptArchiveError(error.summary, error.problems, remedy) from None
        if not carried.items() <= _carried(reading).items():
            raise UnsupportedFormatError(
                f"{input.name} holds several objects, which give different code the same name.",
                remedy=f"Split it at byte {start:,}, and pass each part.",
            )
        roots.append(root)
    if len(roots) > 1:
        reading.report.warnings.append(
            f"{input.name} holds {len(roots):,} objects, written one after another. "
            "They are read as one list."
        )
    return roots if len(roots) > 1 else roots[0]


def series_format(name: str, serial: Serial) -> Format:
    """The format of a file that starts with an object of this kind."""
    return Format(name, lambda r: serial.starts(r.head), lambda r: read_series(r, serial.read_at))


def warn_of_loss(reading: Reading, side: str, size: int) -> None:
    reading.report.warnings.append(
        f"The {side} {counted(size, 'byte')} of {reading.input.name} belong to no object that "
        "could be read, and are left out. Keep the file if they matter."
    )


def _read_one(reading: Reading, read_at: ReadAt, start: int) -> tuple[str | None, Node, int]:
    root, end = read_at(reading, start)
    return (*read_root(reading.inside(root)), end) if isinstance(root, Input) else (None, root, end)


def _carried(reading: Reading) -> dict[Any, str | bytes]:
    """The code that has been read, which the objects of one file have to share."""
    return {
        **{name: quoted.text for name, quoted in reading.class_texts.items()},
        **{module.path: module.text for module in reading.codebase.modules.values()},
        **reading.codebase.files,
    }
