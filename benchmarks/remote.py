"""Prints the bytes that each verb fetches from a server on loopback, as in docs/remote.md."""

import io
import sys
from pathlib import Path

import safetensors.torch
import torch

import modelarchive

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.site import Site

WEIGHTS = {f"layer{n}": torch.randn(1_000_000) for n in range(24)}
WRITERS = {
    "archive": lambda file: modelarchive.save(WEIGHTS, file),
    "uncompressed archive": lambda file: modelarchive.save(WEIGHTS, file, compression=None),
    "safetensors": lambda file: file.write(safetensors.torch.save(WEIGHTS)),
    "torch.save": lambda file: torch.save(WEIGHTS, file),
    "legacy torch.save": lambda f: torch.save(WEIGHTS, f, _use_new_zipfile_serialization=False),
}


def one_tensor(url, storage_options):
    with modelarchive.open(url, storage_options=storage_options) as archive:
        return archive.tensors["layer5"]


def costs(site, protocol):
    url, options = site.access(protocol, "net")
    size = len(site.files["net"])
    for verb, needed in (
        (modelarchive.load, size),
        (modelarchive.verify, size),
        (one_tensor, size / len(WEIGHTS)),
    ):
        site.sent, site.requests = 0, []
        verb(url, storage_options=options)
        yield f"{verb.__name__} {site.sent / needed:.3f}x in {len(site.requests)} requests"


if __name__ == "__main__":
    for kind, write in WRITERS.items():
        write(file := io.BytesIO())
        with Site() as site:
            site.files["net"] = file.getvalue()
            for protocol in ("http", "s3", "hf"):
                print(kind, protocol, *costs(site, protocol), sep="; ")
