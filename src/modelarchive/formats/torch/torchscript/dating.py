"""What a TorchScript zip shows of the release that wrote it. No record states it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from modelarchive.errors import UnsupportedFormatError
from modelarchive.files.zips import Zip
from modelarchive.formats.evidence import Evidence
from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import Node
from modelarchive.graph.reader import read_pickle
from modelarchive.releases import release_numbers

#: Since torch 1.6 a file has the lowest version that keeps the meaning of the operators it uses.
#: So a file that divides tensors always shows on which side of that change it is.
_VERSIONS = {
    1: ("1.3", "1.5"),
    2: ("1.5", "1.6"),
    **dict.fromkeys([3, 4, 5, 6, 7], ("1.6", None)),
    **dict.fromkeys([8, 9, 10], ("1.11", None)),
}
_STRING_TABLE = b"FORMAT_WITH_STRING_TABLE"
#: A trace quotes the Python stack. These ranges hold the line of `Module._slow_forward`'s call,
#: which some Pythons give as that of the `try` above it.
_TRACED_FROM = re.compile(rb"torch[/\\]nn[/\\]modules[/\\]module\.py\((\d{1,5})\): _slow_forward")
_SLOW_FORWARD = {
    range(704, 705): ("1.6", "1.7"),
    range(709, 710): ("1.7", "1.8"),
    range(1112, 1119): ("1.12", "1.13"),
    range(1172, 1183): ("1.13", "2.0"),
    range(1482, 1489): ("2.0", "2.1"),
}
#: A script quotes each layer's `forward`. Of torch 1.12, 1.13 and 2.0, whose files are otherwise
#: alike and between which `//` changed, only 1.12 has one at these lines.
_LAYERS_OF_1_12 = {
    "activation.py": (97, 289, 353, 390, 680, 771, 1375),
    "batchnorm.py": (134,),
    "container.py": (137,),
    "conv.py": (306, 456, 606, 938),
    "dropout.py": (57,),
    "normalization.py": (188, 271),
    "pooling.py": (161, 621, 1178),
    "sparse.py": (157,),
}


def note_version(reading: Reading, zip: Zip, folder: str) -> None:
    record = folder + (".data/version" if folder + ".data/version" in zip.members else "version")
    text = zip.read(record).strip()
    if not text.isdigit() or len(text) > 9:
        raise reading.damaged("its version record is not a number")
    if int(text) not in _VERSIONS:
        raise UnsupportedFormatError(
            f"{reading.input.name} is TorchScript of version {int(text)}, and the meaning of "
            f"operators is known only up to version {max(_VERSIONS)}.",
            remedy="Upgrade modelarchive.",
        )
    reading.evidence.add(
        "torch", f"its TorchScript is of version {int(text)}", *_VERSIONS[int(text)]
    )


def note_code(reading: Reading, zip: Zip, folder: str) -> None:
    """Weigh the code in `folder`, and the debugging records beside it."""
    evidence = reading.evidence
    members = [name for name in zip.members if name.startswith(folder)]
    code = b"".join(zip.read(name) for name in members if name.endswith(".py"))
    if b"\nimport __torch__" in code:
        evidence.add("torch", "its code has imports", before="1.4")
    if b" _is_full_backward_hook :" in code:
        evidence.add("torch", "a module has _is_full_backward_hook", "1.8")
    else:
        evidence.suggest("torch", "no module has _is_full_backward_hook", before="1.8")
    for name in members:
        if name.endswith(".debug_pkl"):
            _note_debugging_record(evidence, zip.read(name))


def _note_debugging_record(evidence: Evidence, record: bytes) -> None:
    if _STRING_TABLE in record[:64]:
        evidence.add("torch", "its debugging records have a string table", "1.12")
        for file, line in _quoted_sources(record):
            folder, _, name = file.replace("\\", "/").rpartition("/")
            if folder.endswith("torch/nn/modules") and line in _LAYERS_OF_1_12.get(name, ()):
                evidence.suggest("torch", f"it quotes line {line} of {name}", "1.12", "1.13")
    elif record:
        evidence.add("torch", "its debugging records have no string table", before="1.12")
    if frame := _TRACED_FROM.search(record):
        for lines, releases in _SLOW_FORWARD.items():
            if int(frame[1]) in lines:
                evidence.add("torch", f"it was traced at line {int(frame[1])} of Module", *releases)


def _quoted_sources(record: bytes) -> Iterator[tuple[str, int]]:
    """The file and first line of each function that a scripted module's record quotes."""
    if _TRACED_FROM.search(record) or b"modules" not in record:
        return
    root: Node = read_pickle(record, what="A debugging record").root
    match root:
        case (_, tuple() as strings, tuple() as ranges):
            for entry in ranges:
                match entry:
                    case (_, ((_, int() as file, int() as line), *_), *_) if (
                        0 <= file < len(strings)
                    ):
                        yield str(strings[file]), line


def release_of(reading: Reading) -> tuple[tuple[int, ...], bool]:
    """The release whose built-ins the code means, and whether that is certain enough.

    They last changed in torch 1.7, which a scripted file does not tell from 1.6.
    """
    if given := reading.hints.saved_with.get("torch"):
        return (*release_numbers(given.version), 0)[:2], True
    signs = reading.evidence.signs.get("torch", [])
    versions = [f"1.{minor}" for minor in range(9)]
    allowed = [minor for minor, v in enumerate(versions) if all(sign.allows(v) for sign in signs)]
    return (1, min(max(allowed, default=7), 7)), not {6, 7} <= set(allowed)
