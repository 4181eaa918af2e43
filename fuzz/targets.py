"""What the fuzzer feeds each parser, and the project's own files that it starts from.

A target may return or raise an `ArchiveError`. Anything else is a fault.
"""

import bz2
import contextlib
import gzip
import io
import itertools
import json
import lzma
import re
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from blake3 import blake3

import modelarchive
from modelarchive import Report, container, formats
from modelarchive.container.recovery import salvage
from modelarchive.files.inputs import Input, open_input
from modelarchive.formats.pretrained.layout import layout_of
from modelarchive.report.summary import summarise
from modelarchive.repos.hints import Hints
from modelarchive.util.paths import stays_inside

PROJECT = Path(__file__).parents[1]
LARGEST_SEED = 24_000
_NOT_MODELS = {".py", ".pyc", ".json", ".txt", ".tsv", ".md"}
_MEMBER_START = re.compile(rb"\n<<([^\n>]*)>>\n")
_SEAL_BYTES = 82
_LEGACY_TORCH = b"\x80\x02\x8a\nl\xfc"
#: Each is the base of the next.
_RUN = sorted((PROJECT / "spec/reference").glob("step-*.marz"))


def _files() -> Iterator[bytes]:
    for folder in ("tests/data", "spec/reference"):
        for path in sorted((PROJECT / folder).rglob("*")):
            is_model = path.is_file() and path.suffix not in _NOT_MODELS and path.name != "io.npz"
            if is_model and path.stat().st_size <= LARGEST_SEED:
                yield path.read_bytes()


def _kind(data: bytes) -> str:
    if data.startswith(b"PK"):
        return "archive" if b"modelarchive.outline" in data[:64] else "zip"
    is_legacy_torch = data.startswith(_LEGACY_TORCH)
    return "pickle" if data[:1] in b"\x80(c]}" and not is_legacy_torch else "file"


def _seeds(kind: str) -> list[bytes]:
    return [data for data in _files() if _kind(data) == kind]


def _series() -> list[bytes]:
    smallest = [min(_seeds(kind), key=len) for kind in ("zip", "pickle", "archive")]
    smallest.append(min((d for d in _seeds("file") if d.startswith(_LEGACY_TORCH)), key=len))
    packers = (gzip.compress, bz2.compress, lzma.compress, zlib.compress, zstandard.compress)
    parts = smallest + [compress(smallest[1]) for compress in packers]
    return [first + second for first, second in itertools.product(parts, repeat=2)]


def _unzipped(data: bytes) -> bytes:
    """The members end to end, so that a mutation is not stopped by a checksum."""
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        return b"".join(b"\n<<%s>>\n%s" % (n.encode(), zipped.read(n)) for n in zipped.namelist())


def _members(unzipped: bytes) -> dict[str, bytes]:
    parts = _MEMBER_START.split(unzipped)[1:]
    names = [name.decode(errors="replace") or "_" for name in parts[::2]]
    return dict(zip(names, parts[1::2], strict=True))


def _zipped(members: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        for name, data in members.items():
            zipped.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def _sealed(members: dict[str, bytes]) -> dict[str, bytes]:
    """Make the digests true again, as someone who crafts an archive would."""
    body = members.get("manifest.json", b"")[_SEAL_BYTES:]
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        manifest = json.loads(b"{" + body)
        for name, entry in manifest["members"].items():
            if name in members and "pieces" not in entry:
                digest = "blake3:" + blake3(members[name]).hexdigest()
                entry.update(size=len(members[name]), digest=digest)
        body = json.dumps(manifest).encode()[1:]
    seal = b'{"seal":"blake3:%s",' % blake3(body).hexdigest().encode()
    return members | {"manifest.json": seal + body}


def _look_inside(data: bytes) -> None:
    with modelarchive.open(io.BytesIO(data)) as archive:
        summarise("fuzzed", archive.manifest)
        dict(archive.sources), dict(archive.tensors), archive.code_digest


def _load(data: bytes) -> None:
    _look_inside(data)
    modelarchive.load(io.BytesIO(data))


def _check_and_salvage(data: bytes) -> None:
    with contextlib.suppress(modelarchive.ArchiveError):
        _look_inside(data)
    with contextlib.suppress(modelarchive.ArchiveError):
        container.find_damage(Input(io.BytesIO(data), "fuzzed"), False)
    salvage([Input(io.BytesIO(data), "fuzzed")], io.BytesIO())


def _load_on_a_base(data: bytes) -> None:
    archive = _zipped(_sealed(_members(data)))
    with contextlib.suppress(modelarchive.ArchiveError):
        modelarchive.load(io.BytesIO(archive), base=_RUN)
    with contextlib.suppress(modelarchive.ArchiveError):
        modelarchive.verify(io.BytesIO(archive), base=_RUN)
    salvage([Input(io.BytesIO(archive), "fuzzed")], io.BytesIO())


def _bundles() -> list[bytes]:
    module = (
        b"from torch import nn\nclass Gain(nn.Module):\n    def forward(self, x): return self.k"
    )
    metadata = b"Name: acme\nVersion: 1.0\nRequires-Dist: torch (>=1.4) ; python_version>'3'\n"
    layouts = [
        {"acme/__init__.py": module, "acme-1.0.dist-info/METADATA": metadata},
        {"acme-1.0/src/acme.py": module, "acme-1.0/PKG-INFO": metadata},
        {"repo-main/acme.py": module},
    ]
    return [_unzipped(_zipped(members)) for members in layouts]


def _take_as_source(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "code.zip")
        bundle.write_bytes(_zipped(_members(data)))
        old = io.BytesIO(b"\x80\x02cacme\nGain\n)\x81.")
        modelarchive.migrate(old, io.BytesIO(), source=bundle)


def _model_folders() -> list[bytes]:
    table = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    weights = len(table).to_bytes(8, "little") + table + b"1"
    remote = b'"auto_map": {"AutoModel": "m.Net", "AutoTokenizer": [null, "a/b--m.Net"]}'
    layouts = [
        {
            "config.json": b'{"architectures": ["Net"], "transformers_version": "4.4", %s}'
            % remote,
            "m.py": b"from . import n\nclass Net: ...",
            "model.safetensors.index.json": b'{"weight_map": {"w": "shard"}}',
            "shard": weights,
            "tokenizer_config.json": b"{}",
            "optimizer.pt": b"\x80\x02}.",
        },
        {
            "modules.json": b'[{"path": "1", "type": "sentence_transformers.Dense"}]',
            "config_sentence_transformers.json": b'{"__version__": {"sentence_transformers": "3"}}',
            "1/model.safetensors": weights,
        },
        {"model_index.json": b'{"_class_name": "P", "unet": []}', "unet/model.bin": weights},
        {"adapter_config.json": b'{"peft_type": "LORA"}', "adapter_model.bin": weights},
    ]
    return [_unzipped(_zipped(members)) for members in layouts]


def _take_as_a_folder(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in _members(data).items():
            with contextlib.suppress(OSError, ValueError):
                if stays_inside(name):
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).write_bytes(content)
        with open_input(folder) as input:
            layout_of(formats.read(input, Hints(), Report()).graph)


def _programs() -> list[bytes]:
    programs = []
    for path in sorted((PROJECT / "tests/data/traced").glob("exported-*.zip")):
        with zipfile.ZipFile(path) as cases:
            programs += [_unzipped(cases.read(n)) for n in cases.namelist() if n.endswith(".pt")]
    return [program for program in programs if len(program) <= LARGEST_SEED]


def _checkpoint_folders() -> list[bytes]:
    folders = sorted((PROJECT / "tests/data/formats/distributed").iterdir())
    return [
        _unzipped(_zipped({f.name: f.read_bytes() for f in sorted(d.iterdir())})) for d in folders
    ]


def _load_checkpoint_folder(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in _members(data).items():
            if re.fullmatch(r"\.metadata|\w{1,20}\.distcp", name):
                Path(folder, name).write_bytes(content)
        modelarchive.load(folder)


class Target(NamedTuple):
    seeds: Callable[[], list[bytes]]
    read: Callable[[bytes], None]

    def check(self, data: bytes) -> None:
        with contextlib.suppress(modelarchive.ArchiveError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.read(data)


TARGETS = {
    # The pickle machine, what each library's pickles are turned into, and an untrusted load.
    "pickle": Target(lambda: _seeds("pickle"), _load),
    # torch.save's legacy and tar containers, .npy, safetensors, and compressed files.
    "file": Target(lambda: _seeds("file"), _look_inside),
    # Several objects in one file, each of any kind.
    "series": Target(_series, _look_inside),
    # The members of torch.save, TorchScript, torch.package, Theano and .npz zips.
    "zip": Target(
        lambda: [_unzipped(data) for data in _seeds("zip")],
        lambda data: _look_inside(_zipped(_members(data))),
    ),
    # The members of a .pt2 file, and the source that is written for its program.
    "exported": Target(_programs, lambda data: _look_inside(_zipped(_members(data)))),
    # The index and the ranks' files of a checkpoint that torch.distributed wrote.
    "distributed": Target(_checkpoint_folders, _load_checkpoint_folder),
    # The ZIP structure, of archives and of other formats, and salvage.
    "container": Target(lambda: _seeds("archive") + _seeds("zip")[:4], _check_and_salvage),
    # A wheel, an sdist or a zip as source=, with the fit check of its code.
    "bundle": Target(_bundles, _take_as_source),
    # A Hugging Face model's folder, and the one that an export would make of it.
    "folder": Target(_model_folders, _take_as_a_folder),
    # An archive's manifest, graph and chunks, behind true digests.
    "members": Target(
        lambda: [_unzipped(data) for data in _seeds("archive")],
        lambda data: _load(_zipped(_sealed(_members(data)))),
    ),
    # The same, for an archive with borrowed blobs and differences, whose base is at hand.
    "base": Target(lambda: [_unzipped(path.read_bytes()) for path in _RUN], _load_on_a_base),
}
