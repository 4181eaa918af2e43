"""NumPy's `.npz`: a zip of `.npy` members, read as a dictionary."""

from __future__ import annotations

from modelarchive.files.zips import Zip
from modelarchive.formats.arrays.npy import PREAMBLE, header_size, parse_header
from modelarchive.formats.reading import Format, Reading
from modelarchive.graph.nodes import Node


def member_array(reading: Reading, zip: Zip, name: str, skip: int = 0) -> Node:
    """The array in a member that is a `.npy` file after its first `skip` bytes."""
    size = skip + header_size(reading, zip.head(name, skip + PREAMBLE)[skip:])
    header = parse_header(reading, zip.head(name, size)[skip:])
    if header.nbytes is None:
        return reading.unpickle(zip.read(name), size).root
    data = zip.storage(name, skip=size)
    if data.nbytes != header.nbytes:
        raise zip.damaged(name, f"has {data.nbytes:,} bytes for an array of {header.nbytes:,}")
    return header.array(data)


def _recognises(reading: Reading) -> bool:
    names = reading.zip.members if reading.zip else {}
    return bool(names) and all(name.endswith(".npy") for name in names)


def _read(reading: Reading) -> Node:
    zip = reading.zip
    assert zip is not None
    return {name.removesuffix(".npy"): member_array(reading, zip, name) for name in zip.members}


FORMAT = Format("npz", _recognises, _read)
