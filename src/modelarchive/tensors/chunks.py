"""How a storage is cut into chunks, and how a coded chunk starts. This needs no NumPy."""

from __future__ import annotations

import struct

#: The bytes of a storage that are coded, checked and read as one.
CHUNK = 1 << 20
#: The width and the form, then the sizes of at most eight planes.
LONGEST_HEADER = 2 + 4 * 8
#: The forms of a coded chunk, besides 0 for its plain bytes.
SIGN_MOVED, DIFFERENCES = 1, 2


class MalformedChunk(ValueError):
    pass


def chunk_count(nbytes: int) -> int:
    """An empty storage has one empty chunk."""
    return max(-(-nbytes // CHUNK), 1)


def read_layout(
    piece: bytes | memoryview, nbytes: int, has_base: bool = False
) -> tuple[int, int, tuple[int, ...]]:
    """For a coded chunk of `nbytes`: its form, and the start and the sizes of its planes."""
    width, form = piece[:2] if len(piece) >= 2 else (0, 0)
    start = 2 + 4 * width
    is_known = form == 0 or (form == SIGN_MOVED and width > 1) or (form == DIFFERENCES and has_base)
    if width in (1, 2, 4, 8) and is_known and len(piece) >= start:
        sizes = struct.unpack_from(f"<{width}I", piece, 2)
        if nbytes % width == 0 and max(sizes) <= nbytes // width and (nbytes or width == 1):
            return form, start, sizes
    raise MalformedChunk("a chunk's header is unreadable")
