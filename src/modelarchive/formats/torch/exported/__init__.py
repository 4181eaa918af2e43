"""What `torch.export.save` writes, from torch 2.1 on, read as fx graphs with Python source."""

from __future__ import annotations

import re

from modelarchive.formats.reading import Format, Reading
from modelarchive.graph.nodes import Node

#: Before torch 2.8, a program's JSON. Since then, a mark beside any number of programs.
_MARK = re.compile(r"(.*/)?(serialized_exported_program\.json|archive_format)")
#: Until torch 2.7, AOTInductor's packages had no other mark.
COMPILED = re.compile(r"([^/]*/)?data/(aotinductor|executorch)/.+")


def folder_of(reading: Reading) -> str | None:
    """Where the records are. A zip that was unpacked and packed again may have moved them."""
    members = reading.zip.members if reading.zip is not None else {}
    for pattern in (_MARK, COMPILED):
        if folders := {found[1] or "" for found in map(pattern.fullmatch, members) if found}:
            folder = min(folders, key=len)
            # The mark may be another format's extra file, or one of several in a user's own zip.
            is_extra = re.fullmatch(r"[^/]+/extra/", folder)
            is_alone = all(other.startswith(folder) for other in folders)
            return folder if is_alone and not is_extra else None
    return None


def _read(reading: Reading) -> Node:
    # Imported here, since other formats do not need it.
    from modelarchive.formats.torch.exported.archive import read_file

    return read_file(reading, folder_of(reading) or "")


FORMAT = Format("torch-export", lambda reading: folder_of(reading) is not None, _read)
