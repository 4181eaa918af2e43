"""NumPy's `.npy`: a header that is a Python literal, then the elements or a pickle of them."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from modelarchive.errors import UnsupportedFormatError
from modelarchive.files.inputs import InputStorage
from modelarchive.formats.pickles.numpy_arrays import array_node, byte_count, holds_objects
from modelarchive.formats.reading import NODE_ERRORS, Reading, Serial
from modelarchive.formats.wrappers.series import series_format
from modelarchive.graph.nodes import Node, Storage

MAGIC = b"\x93NUMPY"
#: The magic, the version and the header's length.
PREAMBLE = 12
_LONGEST_HEADER = 1 << 18


class Header(NamedTuple):
    descr: Node
    shape: tuple[int, ...]
    fortran: bool
    #: The size of the elements; None if they are pickled.
    nbytes: int | None

    def array(self, data: Storage) -> Node:
        return array_node(self.descr, self.shape, self.fortran, data)


def header_size(reading: Reading, preamble: bytes) -> int:
    """Where the elements start."""
    width = 2 if preamble[6:7] == b"\1" else 4
    length = int.from_bytes(preamble[8 : 8 + width], "little")
    if not preamble.startswith(MAGIC) or preamble[6:7] in (b"", b"\0"):
        raise reading.damaged("an array has no header that NumPy writes")
    if preamble[6] > 3 or length > _LONGEST_HEADER:
        raise UnsupportedFormatError(
            f"{reading.input.name} has an array whose header, of version {preamble[6]} and "
            f"{length:,} bytes, is newer or longer than modelarchive reads.",
            remedy="If numpy.load reads it, save its fields as arrays of their own.",
        )
    return 8 + width + length


def parse_header(reading: Reading, data: bytes) -> Header:
    try:
        text = data[data.index(b"{", 10) if data[6] == 1 else PREAMBLE :]
        # Python 2 on Windows wrote sizes as long integers.
        text = re.sub(rb"(?<=\d)L(?=[,)])", b"", text)
        fields = ast.literal_eval(text.decode("utf-8" if data[6] == 3 else "latin-1"))
        descr, shape = fields["descr"], fields["shape"]
        nbytes = None if holds_objects(descr) else byte_count(descr, shape)
        return Header(descr, shape, bool(fields["fortran_order"]), nbytes)
    except (*NODE_ERRORS, SyntaxError, MemoryError):
        raise reading.damaged("the header of an array cannot be read") from None


def _read_at(reading: Reading, start: int) -> tuple[Node, int]:
    input = reading.input
    size = header_size(reading, input.read(start, PREAMBLE))
    header = parse_header(reading, input.read(start, size))
    if header.nbytes is None:
        parsed = reading.unpickle(reading.buffer, start + size)
        return parsed.root, parsed.end
    data = InputStorage(input, start + size, header.nbytes)
    return header.array(data), data.offset + data.nbytes


SERIAL = Serial(lambda head: head.startswith(MAGIC), _read_at)
FORMAT = series_format("npy", SERIAL)
