"""The manifest's bytes: JSON that carries its own digest, and its format version."""

from __future__ import annotations

import json
import re
from typing import Any

from blake3 import blake3

from modelarchive.container.schema import faults_of
from modelarchive.container.zip_reader import damaged
from modelarchive.errors import UnsupportedFormatError
from modelarchive.files import Bytes
from modelarchive.files.inputs import Input
from modelarchive.tensors.dtypes import LATER_DTYPES

Manifest = dict[str, Any]

FORMAT = "modelarchive"
#: A writer states the oldest version that has all that the archive uses.
VERSION, VERSION_1_1 = "1.0", "1.1"
#: The feature of an archive that holds some objects both as pickles and as reducers give them.
REDUCTIONS = "reductions"
#: The feature of an archive that stores tensors against those of another.
BASE = "base"
SEAL_START = b'{"seal":"blake3:'

_SEAL_SIZE = len(SEAL_START) + 64 + len(b'",')
_UPGRADE = "Upgrade modelarchive to read it."


def digest_of(data: Bytes) -> str:
    return "blake3:" + blake3(data).hexdigest()


def to_json(value: Any) -> str:
    """Compact JSON with a line for each entry of a table. `indent` is ten times slower."""
    text = json.dumps(value, separators=(",\n", ":"), allow_nan=False)
    # No string holds a raw line end or NUL, so these touch only what lies between values.
    return text.replace("},\n", "}\0").replace(",\n", ",").replace("\0", ",\n")


def seal(fields: dict[str, str], padding: int = 0) -> bytes:
    """The manifest with these fields, each given as JSON."""
    lines = ",\n".join(f"{json.dumps(name)}:{value}" for name, value in fields.items())
    body = f"\n{lines}{' ' * padding}}}\n".encode()
    return SEAL_START + blake3(body).hexdigest().encode() + b'",' + body


def is_sealed(data: bytes) -> bool:
    digest = blake3(memoryview(data)[_SEAL_SIZE:]).hexdigest()
    return data.startswith(SEAL_START + digest.encode() + b'",')


def parse(input: Input, name: str, data: bytes) -> Manifest:
    """The manifest in `data`, which the ZIP's checksum has passed. Its shape is checked."""
    try:
        manifest = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise damaged(input, f"{name}: it is not JSON ({error})") from None
    if type(manifest) is not dict or manifest.get("format") != FORMAT:
        raise damaged(input, f"{name}: it does not name the format {FORMAT!r}")
    # A later version may be sealed in another way, so its number is read first.
    _require_support(input, manifest)
    if not is_sealed(data):
        raise damaged(input, f"{name}: it does not match its digest, so it has been altered")
    if faults := faults_of(manifest, input.limits):
        raise damaged(input, *(f"{name}: {fault}" for fault in faults))
    return manifest


def _require_support(input: Input, manifest: Manifest) -> None:
    version, features = manifest.get("version"), manifest.get("required_features")
    major = re.match(r"\d+", version) if type(version) is str else None
    if major and major[0] != VERSION.partition(".")[0]:
        raise UnsupportedFormatError(
            f"{input.name} has format version {version!r}, and this release reads version 1.",
            remedy=_UPGRADE,
        )
    listed = features if type(features) is list else []
    if lacking := [each for each in listed if each not in (REDUCTIONS, BASE, *LATER_DTYPES)]:
        raise UnsupportedFormatError(
            f"{input.name} needs features of the format that this release lacks.",
            map(repr, lacking),
            _UPGRADE,
        )
