"""What a member's ZIP header says of it, for when the manifest and the outline are both lost."""

from __future__ import annotations

import re

from modelarchive.container.entries import TensorEntry
from modelarchive.container.plan import Member
from modelarchive.tensors.dtypes import QUANTIZED
from modelarchive.tensors.layouts import contiguous_strides

_SIZE = r"\d{1,18}"
_SIZES = rf"\[((?:{_SIZE},)*(?:{_SIZE})?)\]"
_LABEL = re.compile(
    rf"file ({_SIZE})|(npy|zstd|delta) ({_SIZE})(?: (\w+){_SIZES}(?: {_SIZES}\+({_SIZE}))?)?",
    re.ASCII,
)


def label_of(member: Member) -> bytes:
    """As `file 120`, `zstd 24 float32[2,3]`, or with strides and offset, `... [1,2]+0`."""
    label, tensor = f"{member.codec or 'file'} {member.storage.nbytes}", member.tensor
    # Without its options a tensor would have other values, so only its bytes are vouched for.
    if tensor and (tensor.kind == "array" or not (tensor.options or tensor.dtype in QUANTIZED)):
        label += f" {tensor.dtype}[{','.join(map(str, tensor.shape))}]"
        if tensor.offset or tensor.strides != contiguous_strides(tensor.shape):
            label += f" [{','.join(map(str, tensor.strides))}]+{tensor.offset}"
    return label.encode()


def read_label(name: str, label: bytes) -> tuple[TensorEntry, TensorEntry | None] | None:
    """The manifest's entries for the member and, if it is a blob, for a tensor in it."""
    match = _LABEL.fullmatch(label.decode("latin-1"))
    if match is None:
        return None
    size, codec, nbytes, dtype, shape, strides, offset = match.groups()
    if size:
        return {"size": int(size)}, None
    tensor: TensorEntry = {"storage": name, "dtype": "uint8", "shape": [int(nbytes)]}
    if dtype:
        tensor.update(dtype=dtype, shape=_sizes(shape))
    if offset:
        tensor.update(strides=_sizes(strides), offset=int(offset))
    return {"codec": codec, "nbytes": int(nbytes)}, tensor


def _sizes(text: str) -> list[int]:
    return [int(size) for size in text.split(",") if size]
