"""What `torch.save` has written since 1.6: a zip of one pickle and a member for each storage."""

from __future__ import annotations

from collections.abc import Callable

from modelarchive.files.zips import Zip
from modelarchive.formats.reading import Format, Reading
from modelarchive.formats.storages import from_big_endian, storage_node
from modelarchive.graph.nodes import Node, Storage, Tensor
from modelarchive.graph.reader import MalformedPickle

#: The first release that wrote each record. Only `byteorder` is in torch's other zips too.
_RECORDS = {
    "byteorder": "2.1",
    ".data/serialization_id": "2.1",
    ".format_version": "2.7",
    ".storage_alignment": "2.7",
}


def storage_loader(zip: Zip, folder: str, member: str = "data/{}") -> Callable[[Node], Node]:
    """Resolves the ids of storages, whose bytes are in `folder` under `member.format(key)`."""
    big_endian = folder + "byteorder" in zip.members and zip.read(folder + "byteorder") == b"big"
    storages: dict[str, Storage] = {}
    nodes: dict[tuple[str, str, str], Tensor] = {}

    def load(identifier: Node) -> Node:
        match identifier:
            case ("storage", storage_class, str() | int() as key, location, count):
                node = storage_node(storage_class, location, count)
            case _:
                raise MalformedPickle("it refers to something outside itself that is not a storage")
        name = folder + member.format(key)
        if name not in storages:
            storage = zip.storage(name)
            storages[name] = from_big_endian(storage, node.dtype) if big_endian else storage
        node.storage = storages[name]
        if big_endian and node.kind == "untyped_storage":
            node.options = {"big_endian": True}
        return nodes.setdefault((name, node.dtype, node.kind), node)

    return load


def note_record(reading: Reading, zip: Zip, folder: str, record: str) -> None:
    """Date one of torch's zips by whether it has this record."""
    is_present = folder + record in zip.members
    reading.evidence.add_trait("the zip", f"a {record} record", is_present, _RECORDS[record])


def _folder(zip: Zip) -> str | None:
    """Where torch's records are. A zip that was unpacked and packed again may have moved them."""
    folders = [
        folder
        for folder in (name.removesuffix("data.pkl") for name in zip.members)
        if folder not in zip.members and folder + "constants.pkl" not in zip.members
        if folder + "version" in zip.members or folder + ".data/version" in zip.members
    ]
    return folders[0] if len(folders) == 1 else None


def _recognises(reading: Reading) -> bool:
    return reading.zip is not None and _folder(reading.zip) is not None


def _note_layout(reading: Reading, zip: Zip, folder: str) -> None:
    evidence = reading.evidence
    evidence.add("torch", "torch.save wrote a zip", "1.4")
    evidence.suggest("torch", "zips are the default from 1.6", "1.6")
    data = folder + "data/"
    keys = [name.removeprefix(data) for name in zip.members if name.startswith(data)]
    if "0" in keys:
        evidence.add("torch", "its storages are numbered from 0", "1.9")
    elif keys:
        evidence.add("torch", "its storages are named by their addresses", before="1.9")
    # From 1.6 to 1.12 the folder was always "archive". It still is when a file object is written.
    if folder == "archive/":
        evidence.suggest("torch", "its folder is not named after the file", before="1.13")
    elif "0" in keys and next(iter(zip.members.values())).create_version == 0:
        evidence.add("torch", "its folder is named after the file", "1.13")


def _read(reading: Reading) -> Node:
    zip = reading.zip
    assert zip is not None
    folder = _folder(zip) or ""
    for record in _RECORDS:
        note_record(reading, zip, folder, record)
    _note_layout(reading, zip, folder)
    persistent = storage_loader(zip, folder)
    return reading.unpickle(zip.read(folder + "data.pkl"), persistent=persistent).root


FORMAT = Format("torch-zip", _recognises, _read)
