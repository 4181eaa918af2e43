"""The members of a tar."""

from __future__ import annotations

import tarfile

from modelarchive.files.inputs import Input
from modelarchive.files.streams import stream_of

_MAGIC, _MAGIC_AT = b"ustar", 257


def starts_tar(head: bytes) -> bool:
    return head.startswith(_MAGIC, _MAGIC_AT)


def tar_members(input: Input) -> dict[str, tarfile.TarInfo] | None:
    """Its files by name; None if `input` does not start as a tar does."""
    return read_tar(input)[0] if starts_tar(input.head(_MAGIC_AT + len(_MAGIC))) else None


def read_tar(input: Input) -> tuple[dict[str, tarfile.TarInfo], int]:
    """Its files by name, and the end of the first block of zeros after them."""
    members: dict[str, tarfile.TarInfo] = {}
    end = 0
    try:
        with tarfile.open(fileobj=stream_of(input), mode="r:") as tar:
            for count, member in enumerate(tar, 1):
                input.limits.require("members", count, f"The member count of {input.name}")
                input.require(member.offset_data, member.size)
                end = tar.offset
                if member.isfile():
                    members[member.name] = member
    except (tarfile.TarError, ValueError, OSError, OverflowError, MemoryError) as error:
        input.raise_failed_transfer()
        input.require(end, 4 * tarfile.BLOCKSIZE)
        raise input.corrupt(f"is damaged: it is a tar that cannot be read ({error})") from None
    input.require(end, tarfile.BLOCKSIZE)
    return members, end + tarfile.BLOCKSIZE
