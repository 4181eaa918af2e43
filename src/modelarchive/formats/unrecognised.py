"""Error messages for unsupported files."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

from modelarchive.errors import ArchiveError, CorruptArchiveError, UnsupportedFormatError
from modelarchive.files import CHECKPOINT_INDEX, TORCH_INDEX
from modelarchive.files.inputs import Input
from modelarchive.files.tars import tar_members
from modelarchive.files.zips import MEMBER_MAGIC, directory_of
from modelarchive.formats.reading import Reading
from modelarchive.util.urls import is_url

_DOWNLOAD = "The download failed, or saved a page about the file. Fetch the file itself."
_EXPORT = "Load it with {} and export its weights as .npz or safetensors."
_TENSORFLOW = _EXPORT.format("TensorFlow")
_UNPACK = "Unpack it, and pass the model's file."
_ORIGINAL = "Pass the checkpoint that it was made from."
_TEXT_START = rb"(?i)(?:\xef\xbb\xbf)?\s*"
_VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"

#: How each kind of file begins, what it is, and the remedy.
_KINDS: tuple[tuple[bytes, str, str], ...] = (
    (rb"(?:\.\./)*(?:\.git)?/annex/objects/", "a git-annex pointer", "Run `git annex get`."),
    (rb"(?:.*\n)*?outs:\s+- .*", "a DVC pointer", "Run `dvc pull`."),
    (
        _TEXT_START + rb"(?:<\?xml[^>]*>\s*|<!--[\s\S]*?-->\s*){0,9}"
        rb"<(?:!doctype html|html|head|body|meta|title|script|div|h1|a href)",
        "an HTML page",
        _DOWNLOAD,
    ),
    (_TEXT_START + rb"(?:<\?xml[^>]*>\s*)?<Error>", "a server's error message", _DOWNLOAD),
    (
        rb"[\x03\x04]\0\0\0\x01\0\0\0|[34]\r?\n1\r?\n\d",
        "a Lua Torch (Torch7) file",
        "Read it with the torchfile package, or convert it to PyTorch first.",
    ),
    (
        rb"(?:[\s\S]{512}|[\s\S]{1024}|[\s\S]{2048})?\x89HDF\r\n\x1a\n",
        "an HDF5 file, as Keras and MATLAB write",
        _EXPORT.format("h5py"),
    ),
    (rb"MATLAB \d", "a MATLAB file", _EXPORT.format("scipy.io.loadmat")),
    (rb"GGUF", "a GGUF file, for llama.cpp", _ORIGINAL),
    (rb"lmgg|tjgg|fmgg", "a GGML file, for llama.cpp or whisper.cpp", _ORIGINAL),
    (rb"[\s\S]{4}TFL3", "a TensorFlow Lite model", _TENSORFLOW),
    (rb"[\s\S]{4}(?:PTMF|ET\d\d)", "a flatbuffer for PyTorch's mobile runtimes", _ORIGINAL),
    (rb"\x08\x01\x12" + _VARINT + rb"\x0a", "a TensorFlow SavedModel", _TENSORFLOW),
    (
        rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",
        "an ONNX model",
        "Run it with ONNX Runtime, or pass the checkpoint that it was exported from.",
    ),
    (
        rb"\x0a" + _VARINT + rb"\x0a[\s\S]{1,200}?\x12[\x02-\x20](?:Placeholder|Const|NoOp|Var)",
        "a TensorFlow graph",
        _TENSORFLOW,
    ),
    (
        rb"\x0a" + _VARINT + rb"\x0a[\s\S]*?tensorflow|model_checkpoint_path:",
        "part of a TensorFlow checkpoint",
        _TENSORFLOW,
    ),
    (rb"\x0a[\x01-\x7f][ -~]{1,127}(?:\xa2\x06|\x12)", "a Caffe model", _EXPORT.format("Caffe")),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"\x04\x22\x4d\x18", "compressed with LZ4", "Unpack it with `lz4 -d`, and pass the result."),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", "Pass the model's file."),
    (rb"%PDF-", "a PDF document", "Pass the model's file."),
    (
        rb"(?:\xef\xbf\xbd|\xc2\x80)[\x02-\x05]",
        "a pickle that was re-encoded as text, which ruins it",
        "Copy it again in binary mode.",
    ),
)
_TENSORFLOW_INDEX_END = bytes.fromhex("57fb808b247547db")
#: Members that mark another program's zip.
_ZIP_KINDS = (
    ("model.weights.h5", "a Keras model", _EXPORT.format("Keras")),
    ("saved_model.pb", "a packed TensorFlow SavedModel", _TENSORFLOW),
    ("graph.pkl", "a modelarchive file inside a wrapper", "Unpack it, and pass the result."),
)
_CHECKPOINT_NAME = re.compile(
    r"\.(pth?|ptl|pkl|pickle|p|bin|ckpt|model|t7|marz|safetensors|np[yz]|joblib|dill|mge)"
    r"(\.(tar|gz|bz2|xz))?$|\.index\.json$"
)
_CHECKPOINT_START = re.compile(rb"\x80[\x02-\x05]|PK\x03\x04|\x93NUMPY|[\s\S]{4}\0{4}\{")
_MOST_LISTED = 10
_MOST_OPENED = 1000


def not_a_model(reading: Reading) -> ArchiveError:
    input, head = reading.input, reading.head
    name = input.name
    if not input.size:
        return input.corrupt("is empty: it has 0 bytes")
    if (zip := reading.zip) is not None:
        heads = ((member, zip.head(member, 16)) for member in list(zip.members)[:_MOST_OPENED])
        return _bundle(input, "zip", {n: m.file_size for n, m in zip.members.items()}, heads)
    if (members := tar_members(input)) is not None:
        heads = ((m.name, input.read(m.offset_data, min(m.size, 16))) for m in members.values())
        return _bundle(input, "tar", {n: m.size for n, m in members.items()}, heads)
    if re.match(_TEXT_START + rb"version https://(?:git-lfs|hawser)\.", head):
        size = re.search(rb"\nsize (\d{1,20})", head)
        of = f"a file of {int(size[1]):,} bytes" if size else "a file"
        return UnsupportedFormatError(
            f"{name} is a Git LFS pointer to {of}, not the file itself.",
            remedy="Run `git lfs install` and `git lfs pull` in its repository, or download it.",
        )
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, head):
            return _stranger(name, kind + _title(head), remedy)
    tail = input.read(input.size - len(head), len(head))
    if tail.endswith(_TENSORFLOW_INDEX_END) or re.search(r"\.data-\d{5}-of-\d{5}$", name):
        return _stranger(name, "part of a TensorFlow checkpoint", _TENSORFLOW)
    if not head.strip(b"\0"):
        return input.corrupt("starts with nothing but zeros, as an unfinished download does")
    if any(magic.startswith(head) for magic in (b"PK\3\4", b"\x80", b"\x93NUMPY", b"\x1f\x8b")):
        return input.corrupt(f"is truncated: it has {len(head)} bytes")
    if b"PK\5\6" in tail:
        if start := _start_of_zip(input):
            return UnsupportedFormatError(
                f"{name} has {start:,} bytes in no known format, and then a zip.",
                remedy=f"Cut them off, as with `tail -c +{start + 1}`, and pass the rest.",
            )
        return input.corrupt("is damaged: it ends as a zip does, but does not start as one")
    if not re.search(rb"[\0-\x08\x0e-\x1a]", head):
        words = " ".join(head.decode("utf-8-sig", "replace").split())
        return _stranger(name, f"text that starts {words[:80]!r}", _DOWNLOAD)
    return UnsupportedFormatError(
        f"{name} is in no format that modelarchive reads. It starts with {head[:16].hex(' ')}.",
        remedy="If another framework wrote it, export its weights as .npz or safetensors.",
    )


def newer_than_this(reading: Reading, what: str) -> ArchiveError:
    return UnsupportedFormatError(
        f"{reading.input.name} has {what}, which this release of modelarchive does not know.",
        remedy="If torch.load reads it, upgrade modelarchive. Otherwise fetch or copy it again.",
    )


def _start_of_zip(input: Input) -> int:
    """Zero unless a whole zip ends the file."""
    try:
        start = directory_of(input).start
    except CorruptArchiveError:
        return 0
    return start if start > 0 and input.read(start, len(MEMBER_MAGIC)) == MEMBER_MAGIC else 0


def _stranger(name: str, kind: str, remedy: str) -> ArchiveError:
    return UnsupportedFormatError(
        f"{name} is {kind}, not a model that modelarchive reads.", remedy=remedy
    )


def _title(head: bytes) -> str:
    """What a page or a server's error says of itself."""
    found = re.search(rb"(?i)<(?:title|Message)[^>]*>\s*([^<]{1,120}?)\s*<", head)
    return f" ({found[1].decode('utf-8', 'replace')!r})" if found else ""


def _is_index(member: str) -> bool:
    name = member.rpartition("/")[2]
    return name in (CHECKPOINT_INDEX, TORCH_INDEX) or name.endswith(".index.json")


def _how_to_name(input: Input, kind: str, member: str) -> str:
    """The command that reads `member` in place, where a URL can name it."""
    outer = input.name
    # What was unpacked from gzip keeps only the name, by which a compressed tar is opened too.
    is_at_hand = input.location or (kind == "tar" and re.search(r"\.tar\.(gz|bz2|xz)$", outer))
    splits_the_url = "::" in member or ("::" in outer and not is_url(outer))
    if not (is_at_hand and (outer + member).isprintable()) or splits_the_url:
        return _UNPACK
    if outer.isalpha():
        outer = f"./{outer}"  # A bare word would be taken for a protocol.
    # An index stands for its folder.
    named = (member.rpartition("/")[0] or "model") + ".index" if _is_index(member) else member
    # A file name cannot be taken for an option, nor hold anything that a shell would run.
    stem = re.sub(r"[^\w.]+", "-", os.path.splitext(named.rpartition("/")[2])[0]).strip("-.")
    url = f"{kind}://{member}::{outer}"
    command = shlex.join(["modelarchive", "migrate", url, f"{stem or 'model'}.marz"])
    return (
        f"Name the member that you want, with no unpacking. `load` takes the same URL.\n  {command}"
    )


def _bundle(
    input: Input, kind: str, sizes: dict[str, int], heads: Iterable[tuple[str, bytes]]
) -> ArchiveError:
    name, members = input.name, list(sizes)
    leaves = {member.rpartition("/")[2] for member in members}
    for marker, other, remedy in _ZIP_KINDS:
        if marker in leaves:
            return _stranger(name, other, remedy)
    by_content = {member for member, head in heads if _CHECKPOINT_START.match(head)}
    models = [
        member
        for member in members
        if (member in by_content or _CHECKPOINT_NAME.search(member)) and "/._" not in f"/{member}"
    ]
    listed = (models or members)[:_MOST_LISTED]
    if more := len(models or members) - len(listed):
        listed.append(f"and {more:,} more")
    if models:
        # Of several, as stable-baselines3 writes, the model is likelier than its optimizer. A
        # shard is only a part of what its index gives.
        member = min(models, key=lambda m: ("optim" in m.lower(), not _is_index(m), -sizes[m]))
        return UnsupportedFormatError(
            f"{name} is a {kind} that merely holds a checkpoint:",
            listed,
            _how_to_name(input, kind, member),
        )
    return UnsupportedFormatError(
        f"{name} is a {kind} with no checkpoint in it" + (". It holds:" if members else "."),
        listed,
        "Pass the model's file.",
    )
