"""Reads the tensors and source of a .marz archive, following only the chapters beside this file.

It checks every digest, but is not hardened against files that were made to mislead it.
"""

from __future__ import annotations

import json
import math
import struct
import sys
import zipfile
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import zstandard
from blake3 import blake3

CHUNK = 1_048_576
#: A dtype that NumPy lacks is read as the integers that hold its bits; by default, as bytes.
BITS = {"bfloat16": "u2", "bits16": "u2", "qint8": "i1", "qint32": "i4"}
BITS |= {"complex32": "u4", "bcomplex32": "u4"}
NUMPY_DTYPES = {"bool", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def check(data: bytes, digest: str, what: str) -> bytes:
    if "blake3:" + blake3(data).hexdigest() != digest:
        raise ValueError(f"{what} does not match its digest")
    return data


def decode(piece: bytes, size: int, counterpart: bytes = b"") -> bytes:
    width, form = piece[:2]
    elements = np.empty((size // width, width), np.uint8)
    position = 2 + 4 * width
    for k, stored in enumerate(struct.unpack_from(f"<{width}I", piece, 2)):
        plane = piece[position : position + stored]
        position += stored
        if stored < len(elements):
            plane = zstandard.decompress(plane)
        elements[:, k] = np.frombuffer(plane, np.uint8)
    if form == 1:
        low, high = elements[:, -2:].T.astype(np.uint16)
        elements.view("<u2")[:, -1] = (low & 0x80) << 8 | high << 7 | (low & 0x7F)
    if form == 2:
        distances = elements.view(f"<u{width}").ravel()
        return add(distances, np.frombuffer(counterpart, distances.dtype, len(distances))).tobytes()
    return elements.tobytes()


def add(distances: np.ndarray, old: np.ndarray) -> np.ndarray:
    bits = 8 * old.itemsize
    all_but_the_top = old.dtype.type(2 ** (bits - 1) - 1)

    def ordered(x: np.ndarray) -> np.ndarray:
        return np.where(x > all_but_the_top, x ^ all_but_the_top, x)

    steps = np.empty_like(old)
    by_group = np.argsort((old * 2) >> (bits - 8), kind="stable")
    steps[by_group] = np.where(distances % 2, ~(distances // 2), distances // 2)
    return ordered(ordered(old) + steps).astype(old.dtype)


class Reader:
    def __init__(self, file: str | IO[bytes]) -> None:
        self.zip = zipfile.ZipFile(file)
        text = self.zip.read("manifest.json")
        self.manifest = json.loads(text)
        version, features = self.manifest["version"], self.manifest.get("required_features", [])
        # Reductions concern only the graph, which this reader does not build.
        if not version.startswith("1.") or set(features) - {"reductions", "base", "bcomplex32"}:
            raise ValueError(f"version {version} with the features {features} is unknown")
        check(text[82:], self.manifest["seal"], "manifest.json")

    @cached_property
    def base(self) -> Reader:
        entry, folder = self.manifest["base"], Path(self.zip.filename or "").parent
        for path in (folder / entry["path"], folder / Path(entry["path"]).name):
            if path.is_file() and (base := Reader(str(path))).manifest["seal"] == entry["seal"]:
                return base
        raise ValueError(f"the base {entry['path']} was not found")

    def pieces(self, name: str) -> list[bytes]:
        member = self.manifest["members"][name]
        if "pieces" not in member:
            return [check(self.zip.read(name), member["digest"], name)]
        first, count = member["pieces"]
        rows = self.zip.read("pieces.bin")[36 * first : 36 * (first + count)]
        with self.zip.open(name) as data:
            return [
                check(data.read(size), "blake3:" + digest.hex(), name)
                for size, digest in struct.iter_unpack("<I32s", check(rows, member["digest"], name))
            ]

    def storage(self, name: str) -> bytes:
        if borrowed := self.manifest.get("base", {}).get("blobs", {}).get(name):
            return self.base.storage(borrowed.get("blob", name))
        member, pieces = self.manifest["members"][name], self.pieces(name)
        nbytes = member["nbytes"]
        if member["codec"] == "npy":
            return b"".join(pieces)[member["size"] - nbytes :]
        old = self.base.storage(member["against"]) if member["codec"] == "delta" else b""
        return b"".join(
            decode(piece, min(CHUNK, nbytes - start), old[start : start + CHUNK])
            for piece, start in zip(pieces, range(0, nbytes or 1, CHUNK), strict=True)
        )

    def elements(self, tensor: dict[str, Any]) -> np.ndarray:
        """The stored elements of a strided tensor, before any of its options."""
        name, shape = tensor["dtype"], tensor["shape"]
        dtype = np.dtype(name if name in NUMPY_DTYPES else BITS.get(name, "u1")).newbyteorder("<")
        data = self.storage(tensor["storage"])
        if bits := {"quint4x2": 4, "quint2x4": 2}.get(name):
            shifted = np.frombuffer(data, np.uint8)[:, None] >> np.arange(0, 8, bits, np.uint8)
            data = (shifted & (2**bits - 1)).tobytes()
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = tensor.get("strides", [math.prod(shape[i + 1 :]) for i in range(len(shape))])
        offset = tensor.get("offset", 0) * dtype.itemsize
        return np.ndarray(shape, dtype, data, offset, [s * dtype.itemsize for s in strides])

    def tensors(self) -> dict[str, dict[str, Any]]:
        """The manifest's entry for each name and alias."""
        return {
            alias: tensor
            for name, tensor in self.manifest["tensors"].items()
            for alias in [name, *tensor.get("aliases", [])]
        }

    def sources(self, codebase: str = "src") -> dict[str, str]:
        modules = self.manifest.get("codebases", {}).get(codebase, {}).get("modules", {})
        return {
            name: b"".join(self.pieces(module["member"])).decode(module.get("encoding", "utf-8"))
            for name, module in modules.items()
        }


if __name__ == "__main__":
    reader = Reader(sys.argv[1])
    for name, tensor in reader.tensors().items():
        first = reader.elements(tensor).ravel()[:4] if "storage" in tensor else ""
        print(name, tensor["dtype"], tensor["shape"], first)
