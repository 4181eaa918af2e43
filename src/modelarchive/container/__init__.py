"""The `.marz` file: `Contents` to and from a checked ZIP. `spec/` defines it."""

from modelarchive.container.damage import find_damage
from modelarchive.container.plan import describe
from modelarchive.container.reader import (
    bases_of,
    compression_of,
    is_archive,
    read_contents,
    read_manifest,
    read_manifest_and_graph,
)
from modelarchive.container.writer import write_archive
from modelarchive.container.zip_reader import bytes_after, shares_its_file

__all__ = [
    "bases_of",
    "bytes_after",
    "compression_of",
    "describe",
    "find_damage",
    "is_archive",
    "read_contents",
    "read_manifest",
    "read_manifest_and_graph",
    "shares_its_file",
    "write_archive",
]
