"""Size and speed on real weights, beside torch, safetensors and ZipNN."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import safetensors.torch
import torch
from harness import Row, in_new_process, interleaved, ratio, timed, timed_save, touched
from huggingface_hub import hf_hub_download
from slow_store import downloading, serving
from zipnn import ZipNN

import modelarchive

MODELS = {
    "GPT-2, fp32": "openai-community/gpt2",
    "SmolLM2, bf16": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "Whisper, fp16 in fp32": "openai/whisper-base",
}
Weights = dict[str, torch.Tensor]


def zipnn_save(weights: Weights, path: Path) -> None:
    """ZipNN has no file of tensors of its own, and overwrites the tensor that it is given."""
    with open(path, "wb") as file:
        for name, tensor in weights.items():
            pickle.dump((name, ZipNN(input_format="torch").compress(tensor.clone())), file)


def zipnn_load(path: Path) -> Weights:
    with open(path, "rb") as file:
        return zipnn_read(file)


def zipnn_read(file: IO[bytes]) -> Weights:
    weights = {}
    with suppress(EOFError):
        while True:
            name, data = pickle.load(file)
            weights[name] = ZipNN(input_format="torch").decompress(data)
    return weights


FORMATS: dict[str, tuple[Callable[[Weights, Path], Any], Callable[[Path], Weights]]] = {
    "modelarchive": (modelarchive.save, modelarchive.load),
    "uncompressed": (partial(modelarchive.save, compression=None), modelarchive.load),
    "torch": (torch.save, torch.load),
    "safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
    "ZipNN": (zipnn_save, zipnn_load),
}
FROM_A_URL = {
    "modelarchive": modelarchive.load,
    "torch": downloading(torch.load),
    "safetensors": downloading(lambda file: safetensors.torch.load(file.getvalue())),
    "ZipNN": downloading(zipnn_read),
}


class Figures(NamedTuple):
    """Each is by format."""

    #: As a share of the tensors' bytes.
    size: dict[str, float]
    save: dict[str, float]
    load: dict[str, float]
    first_load: dict[str, float]
    cold_load: dict[str, float]
    slow_load: dict[str, float]
    #: Until the call returns, with no sync.
    stall: dict[str, float]


def weights_of(repository: str) -> Weights:
    mapped = safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
    return {name: tensor.clone() for name, tensor in mapped.items()}


def stall(save: Callable[[Weights, Path], Any], weights: Weights, path: Path) -> float:
    path.unlink(missing_ok=True)
    os.sync()
    returned = []
    seconds = timed(lambda: returned.append(save(weights, path)))
    if isinstance(future := returned[0], Future):
        future.result()
    path.unlink()
    return seconds


def measure(repository: str, folder: Path, rounds: int) -> Figures:
    weights = weights_of(repository)

    def load(name: str) -> float:
        return timed(lambda: touched(FORMATS[name][1](folder / name).values()))

    def cold_load(name: str) -> float:
        with open(folder / name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return load(name)

    saves = {n: partial(timed_save, save, weights, folder / n) for n, (save, _) in FORMATS.items()}
    save_seconds = interleaved(saves, rounds)
    for name, (_, loader) in FORMATS.items():
        torch.testing.assert_close(loader(folder / name), weights, rtol=0, atol=0)
    raw = sum(tensor.nbytes for tensor in weights.values())
    firsts = {
        name: partial(in_new_process, "first_load", name, folder / name)
        for name in ("modelarchive", "torch")
    }
    with serving(folder) as url:
        gets = {n: partial(timed, partial(get, f"{url}/{n}")) for n, get in FROM_A_URL.items()}
        # The wire sets the pace, so few rounds agree.
        slow = interleaved(gets, min(rounds, 3))
    stalls = {"modelarchive": modelarchive.async_save, "torch": torch.save}
    return Figures(
        {name: (folder / name).stat().st_size / raw for name in FORMATS},
        save_seconds,
        interleaved({name: partial(load, name) for name in FORMATS}, rounds),
        interleaved(firsts, rounds),
        interleaved({name: partial(cold_load, name) for name in firsts}, rounds),
        slow,
        interleaved(
            {n: partial(stall, s, weights, folder / "a") for n, s in stalls.items()}, rounds
        ),
    )


def rows(figures: dict[str, Figures]) -> Iterator[Row]:
    for model, (size, *_) in figures.items():
        ours, theirs = size["modelarchive"], size["ZipNN"]
        detail = f"{ours:.4f} / {theirs:.4f} of raw"
        yield Row("file size, against ZipNN", model, ours / theirs, 1.005, detail)
    for title, field, ours, theirs, goal in [
        ("save, against `torch.save`", "save", "modelarchive", "torch", 1.0),
        ("wait for `async_save`, against `torch.save`", "stall", "modelarchive", "torch", 0.5),
        ("uncompressed save, against safetensors", "save", "uncompressed", "safetensors", 1.25),
        ("load in a new process, against `torch.load`", "first_load", "modelarchive", "torch", 1.0),
        ("load from a cold disk, against `torch.load`", "cold_load", "modelarchive", "torch", 1.0),
        ("repeated load, against `torch.load`", "load", "modelarchive", "torch", 1.0),
    ]:
        for model, found in figures.items():
            seconds = getattr(found, field)
            yield ratio(title, model, seconds[ours], seconds[theirs], goal)
    for model, found in figures.items():
        peers = dict(found.slow_load)
        ours, best = peers.pop("modelarchive"), min(peers, key=peers.__getitem__)
        row = ratio("load at 200 MB/s, against the fastest peer", model, ours, peers[best], 1.0)
        yield row._replace(detail=f"{row.detail}, {best}")
