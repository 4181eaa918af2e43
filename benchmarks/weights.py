"""Size and speed on real weights, beside torch, safetensors and ZipNN."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import safetensors.torch
import torch
from contenders import FORMATS, Weights, zipnn_read
from harness import Row, Times, interleaved, loads_in_new_processes, ratio, timed, timed_save
from huggingface_hub import hf_hub_download
from slow_store import downloading, serving

import modelarchive

MODELS = {
    "GPT-2, fp32": "openai-community/gpt2",
    "SmolLM2, bf16": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "Whisper, fp16 in fp32": "openai/whisper-base",
}
FROM_A_URL = {
    "modelarchive": modelarchive.load,
    "torch": downloading(torch.load),
    "safetensors": downloading(lambda file: safetensors.torch.load(file.getvalue())),
    "ZipNN": downloading(zipnn_read),
}


#: Enough for the picture, and for a load whose pace the wire sets.
FEW_ROUNDS = 5


class Figures(NamedTuple):
    """Each is by format."""

    #: As a share of the tensors' bytes.
    size: dict[str, float]
    save: dict[str, Times]
    first_load: dict[str, Times]
    repeated_load: dict[str, Times]
    cold_load: dict[str, Times]
    slow_load: dict[str, Times]


def weights_of(repository: str) -> Weights:
    mapped = safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
    return {name: tensor.clone() for name, tensor in mapped.items()}


def measure(repository: str, folder: Path, rounds: int) -> Figures:
    weights, few = weights_of(repository), min(rounds, FEW_ROUNDS)

    def saves(names: list[str], rounds: int) -> dict[str, Times]:
        jobs = {n: partial(timed_save, FORMATS[n][0], weights, folder / n) for n in names}
        return interleaved(jobs, rounds)

    def loads(names: list[str], rounds: int) -> list[dict[str, Times]]:
        return loads_in_new_processes({folder / name: name for name in names}, rounds)

    save = saves(["modelarchive", "torch"], rounds) | saves(["uncompressed", "safetensors"], rounds)
    save |= saves(["ZipNN"], few)
    for name, (_, loader) in FORMATS.items():
        torch.testing.assert_close(loader(folder / name), weights, rtol=0, atol=0)
    first, repeated, cold = loads(["modelarchive", "torch"], rounds)
    first |= loads(["uncompressed", "safetensors", "ZipNN"], few)[0]
    with serving(folder / name for name in FROM_A_URL) as url:
        # The first read of a URL imports the web client.
        modelarchive.open(f"{url}/modelarchive").close()
        gets = {n: partial(timed, partial(get, f"{url}/{n}")) for n, get in FROM_A_URL.items()}
        slow = interleaved(gets, few)
    raw = sum(tensor.nbytes for tensor in weights.values())
    sizes = {name: (folder / name).stat().st_size / raw for name in FORMATS}
    return Figures(sizes, save, first, repeated, cold, slow)


def rows(figures: dict[str, Figures]) -> Iterator[Row]:
    for model, (size, *_) in figures.items():
        ours, theirs = size["modelarchive"], size["ZipNN"]
        detail = f"{ours:.4f} / {theirs:.4f} of raw"
        yield Row("file size, against ZipNN", model, ours / theirs, 1.005, detail)
    for title, field, ours, theirs, goal in [
        ("save, against `torch.save`", "save", "modelarchive", "torch", 1.0),
        ("uncompressed save, against safetensors", "save", "uncompressed", "safetensors", 1.25),
        ("load in a new process, against `torch.load`", "first_load", "modelarchive", "torch", 1.0),
        ("load from a cold disk, against `torch.load`", "cold_load", "modelarchive", "torch", 1.0),
        ("repeated load, against `torch.load`", "repeated_load", "modelarchive", "torch", 1.0),
    ]:
        for model, found in figures.items():
            seconds = getattr(found, field)
            yield ratio(title, model, seconds[ours], seconds[theirs], goal)
    for model, found in figures.items():
        peers = dict(found.slow_load)
        ours, best = peers.pop("modelarchive"), min(peers, key=lambda name: median(peers[name]))
        row = ratio("load at 200 MB/s, against the fastest peer", model, ours, peers[best], 1.0)
        yield row._replace(detail=f"{row.detail}, {best}")
