"""What `torch.jit.save` writes, from torch 1.0 on, read as an eager module with Python source."""

from __future__ import annotations

from modelarchive.errors import UnsupportedFormatError
from modelarchive.formats.generated import keep_extra_files
from modelarchive.formats.reading import Format, Reading
from modelarchive.graph.nodes import Node

_FLATBUFFER = b"PTMF"


def _recognises(reading: Reading) -> bool:
    if reading.head[4:8] == _FLATBUFFER:
        return True
    zip = reading.zip
    if zip is None:
        return False
    # Other programs zip a model.json too.
    folder = zip.folder_of("model.json")
    return bool(zip.folder_of("constants.pkl") or (folder and folder + "version" in zip.members))


def _read(reading: Reading) -> Node:
    # Imported here, since other formats do not need it.
    from modelarchive.formats.torch.torchscript.archive import read_file, translated

    zip = reading.zip
    if zip is None:
        raise UnsupportedFormatError(
            f"{reading.input.name} is a TorchScript flatbuffer, which holds mobile bytecode.",
            remedy="Give the .pt or .ptl zip that it was made from. If it was saved with its "
            "source, torch.jit.save(torch.jit.load(file), new_file) writes one.",
        )
    reading.evidence.add("python", "its source is translated, not quoted", "3")
    root = translated(reading, *read_file(reading, zip))
    folder = zip.folder_of("model.json") or zip.folder_of("constants.pkl")
    keep_extra_files(reading, zip, f"{folder}extra/")
    return root


FORMAT = Format("torchscript", _recognises, _read)
