"""A checkpoint in several files, with a JSON index that gives the file of each tensor."""

from __future__ import annotations

import json
import re

from modelarchive.errors import ArchiveError, CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.reading import Format, Reading
from modelarchive.formats.wrappers.compressed import decompressed
from modelarchive.graph.nodes import Graph, Node, mapping_of
from modelarchive.util.text import counted

_LARGEST_INDEX = 1 << 27


def _recognises(reading: Reading) -> bool:
    # Zeros are dropped for the sake of UTF-16, which some Windows programs save text as.
    if reading.input.size > _LARGEST_INDEX or not re.match(
        rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*\{", reading.head.replace(b"\0", b"")
    ):
        return False
    return b'"weight_map"' in reading.input.read(0, reading.input.size).replace(b"\0", b"")


def weight_map(reading: Reading) -> dict[str, str]:
    try:
        index = json.loads(reading.input.read(0, reading.input.size))
    except (ValueError, RecursionError) as error:
        raise reading.damaged(f"it is an index of shards that is not JSON ({error})") from None
    files = index.get("weight_map")
    if type(files) is not dict or not all(type(file) is str for file in files.values()):
        raise reading.damaged("its weight_map does not give a file for each tensor")
    return files


def _shard(reading: Reading, file: str, opened: Input) -> dict[Node, Node]:
    input = decompressed(opened)
    if _recognises(reading.inside(input)):
        raise reading.damaged(f"its shard {file} is an index itself")
    return mapping_of(read_nested(reading, input)) or {}


def warn_of_lone_shard(graph: Graph, reading: Reading) -> None:
    numbered = re.search(r"-\d{5}-of-0*(\d+)\.\w+$", reading.input.name)
    if numbered and numbered[1] != "1":
        reading.report.warnings.append(
            f"{reading.input.name} is named as one of {numbered[1]} shards. For the whole "
            "checkpoint, pass the .index.json beside it."
        )


def _read(reading: Reading) -> Node:
    files = weight_map(reading)
    shards: dict[str, dict[Node, Node]] = {}
    problems, opened = [], [reading.input]
    for file in dict.fromkeys(files.values()):
        try:
            opened.append(reading.beside(file))
            shard = _shard(reading, file, opened[-1])
        except FileNotFoundError:
            problems.append(f"{file} is missing")
        except ArchiveError as error:
            problems.append(str(error))
        else:
            shards[file] = shard
    # Each is now held to one version. This shows that there was a moment when all were current.
    for input in opened:
        input.confirm()
    problems += [
        f"{file} does not hold {name}"
        for name, file in files.items()
        if file in shards and name not in shards[file]
    ]
    if problems:
        raise CorruptArchiveError(
            f"The shards that {reading.input.name} lists cannot all be read.",
            problems,
            "Fetch or copy every shard into the folder of the index.",
        )
    tensors = {name: shards[file][name] for name, file in files.items()}
    unlisted = {k: v for shard in shards.values() for k, v in shard.items() if k not in files}
    if unlisted:
        reading.report.notes.append(
            f"Kept {counted(len(unlisted), 'tensor')} that the shards hold and the index omits."
        )
    return tensors | unlisted


FORMAT = Format("sharded", _recognises, _read)
