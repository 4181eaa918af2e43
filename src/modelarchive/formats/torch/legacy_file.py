"""What `torch.save` wrote from 0.1.10 to 1.5, and still can: five pickles, then the storages."""

from __future__ import annotations

from collections import defaultdict

from modelarchive.errors import ArchiveError, UnsupportedFormatError
from modelarchive.files.inputs import InputStorage
from modelarchive.formats.pickles.strings import text_of
from modelarchive.formats.reading import Reading, Serial
from modelarchive.formats.storages import storage_node
from modelarchive.formats.wrappers.series import series_format
from modelarchive.graph.nodes import Global, Node, Tensor, expect, expect_items
from modelarchive.graph.reader import MalformedPickle, read_pickle
from modelarchive.repos.hints import ClassText
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.util.text import FETCH_AGAIN

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001


def quoted_class(reading: Reading, cls: Node, file: Node, text: Node) -> Node:
    """Keep the text that torch stored with a module's class, and return the class."""
    if type(cls) is Global and isinstance(file, str) and isinstance(text, str):
        reading.class_texts[cls.name] = ClassText(text_of(file), text_of(text))
    elif type(cls) is Global and cls.name.module.startswith("torch.") and file is not None:
        reading.evidence.suggest("torch", "it fails to quote torch's own classes", "1.3", "1.4")
    return cls


def counted_storage(reading: Reading, position: int, dtype: str) -> InputStorage:
    """The storage at `position`: a count of elements, then the elements, always little-endian."""
    count = int.from_bytes(reading.input.read(position, 8), "little")
    return InputStorage(reading.input, position + 8, count * DTYPES[dtype].itemsize)


class _References:
    """The persistent ids of one file. A storage's bytes are found after the pickle has ended."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._nodes: dict[Node, dict[Node, Tensor]] = defaultdict(dict)

    def load(self, identifier: Node) -> Node:
        match identifier:
            case ("module", cls, file, text):
                return quoted_class(self._reading, cls, file, text)
            case ("storage", storage_class, str() | int() as key, location, count, view):
                node = storage_node(storage_class, location, count)
            case _:
                raise MalformedPickle("it refers to something outside itself that is not a storage")
        if view is not None:
            _, offset, size = expect_items(view)
            node.offset, node.shape = expect(offset, int), (expect(size, int),)
            self._reading.evidence.add("torch", "a storage is a view of another", before="0.4.1")
        return self._nodes[key].setdefault((node.dtype, node.kind, node.offset, node.shape), node)

    def attach(self, keys: Node, position: int) -> int:
        """Returns where the last storage ends."""
        if not (
            type(keys) is list
            and all(type(key) in (str, int) for key in keys)
            and set(keys) == self._nodes.keys()
        ):
            raise self._reading.damaged("its list of storages is not that of its tensors")
        for key in keys:
            nodes = list(self._nodes[key].values())
            storage = counted_storage(self._reading, position, nodes[0].dtype)
            position = storage.offset + storage.nbytes
            for node in nodes:
                node.storage = storage
        return position

    def least_bytes(self) -> int:
        firsts = (next(iter(nodes.values())) for nodes in self._nodes.values())
        return sum(8 + node.shape[0] * DTYPES[node.dtype].itemsize for node in firsts)


def _starts(head: bytes) -> bool:
    try:
        root = read_pickle(head[:64]).root
    except ArchiveError:
        return False
    return type(root) is int and root == _MAGIC


def _ends_in_head(reading: Reading) -> bool:
    """Whether all five pickles do, as a bare storage's do. Then nothing more need be mapped."""
    end = 0
    try:
        for _ in range(5):
            end = read_pickle(reading.head, end, persistent=lambda _: None).end
    except ArchiveError:
        return False
    return True


def _read_at(reading: Reading, start: int) -> tuple[Node, int]:
    data = reading.head if not start and _ends_in_head(reading) else reading.buffer
    version = reading.unpickle(data, reading.unpickle(data, start).end)
    if version.root != _VERSION:
        raise UnsupportedFormatError(
            f"{reading.input.name} is a torch.save file of a version that torch never wrote.",
            remedy=FETCH_AGAIN,
        )
    system = reading.unpickle(data, version.end)
    references = _References(reading)
    body = reading.unpickle(data, system.end, persistent=references.load)
    keys = reading.unpickle(data, body.end)
    # Asked first, so that a truncated file's message gives the size that it should have.
    reading.input.require(keys.end, references.least_bytes())
    end = references.attach(keys.root, keys.end)
    reading.evidence.add("torch", "torch.save wrote no tar", "0.1.10")
    # A bare storage is how `pickle` gets a tensor's bytes, from every release.
    if type(body.root) is not Tensor:
        reading.evidence.suggest("torch", "its container was the default until 1.6", before="1.6")
    return body.root, end


SERIAL = Serial(_starts, _read_at)
FORMAT = series_format("torch-legacy", SERIAL)
