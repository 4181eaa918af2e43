"""Weights in a whole file that an object keeps as bytes."""

import argparse
import io
import pickle
import random

import numpy as np
import pytest
import safetensors.torch
import torch

import modelarchive
from support.formats import DATA, torch_saved
from support.objects import saved

WEIGHTS = {"weight": torch.arange(6.0).reshape(2, 3)}


def npz(arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


INNER = {
    "zip": torch_saved(WEIGHTS),
    "legacy": torch_saved(WEIGHTS, _use_new_zipfile_serialization=False),
    "pickle": pickle.dumps(WEIGHTS),
    "safetensors": safetensors.torch.save(WEIGHTS),
    "npz": npz(WEIGHTS),
    "archive": saved(WEIGHTS).getvalue(),
    "bytearray": bytearray(torch_saved(WEIGHTS)),
}
OUTER = {"zip": torch_saved, "pickle": pickle.dumps, "archive": lambda x: saved(x).getvalue()}


def tensors_of(data, **options):
    with modelarchive.open(io.BytesIO(data), **options) as archive:
        return {name: tensor.tolist() for name, tensor in archive.tensors.items()}


@pytest.mark.parametrize("outer", OUTER.values(), ids=OUTER)
@pytest.mark.parametrize("inner", INNER.values(), ids=INNER)
def test_they_are_shown_and_the_bytes_are_kept(inner, outer, run, tmp_path):
    data = outer({"net": argparse.Namespace(module=inner), "own": torch.ones(1)})
    assert tensors_of(data) == {"own": [1], "net.module.weight": WEIGHTS["weight"].tolist()}
    (tmp_path / "old").write_bytes(data)
    assert "weight  float32[2, 3]" in run("inspect", "old").stdout
    modelarchive.migrate("old", "new.marz")
    assert modelarchive.load("new.marz")["net"].module == inner


@pytest.mark.parametrize("release", ["0.9.0", "1.4.0"])
def test_skorch(release, run):
    file = DATA.parent / "skorch" / f"skorch{release}.pkl"
    wanted = {"module_.0.weight": [[1, 2, 3]], "module_.0.bias": [4]}
    assert tensors_of(file.read_bytes()) == wanted
    assert list(run("inspect", file, "--json")["tensors"]) == list(wanted)


def test_names():
    lone = torch_saved(torch.ones(1))
    assert list(tensors_of(pickle.dumps(lone))) == ["tensor"]
    assert list(tensors_of(pickle.dumps(INNER["zip"]))) == ["weight"]
    assert list(tensors_of(pickle.dumps({"a": [lone]}))) == ["a.0"]
    clash = {"__packed__": INNER["zip"], "weight": torch.ones(1)}
    assert tensors_of(pickle.dumps(clash)) == {"weight": [1], "weight_2": [[0, 1, 2], [3, 4, 5]]}


def test_files_in_files_are_followed_as_far_as_the_limit():
    data = torch_saved({"a": torch_saved({"b": torch_saved({"c": INNER["zip"]})})})
    assert list(tensors_of(data)) == ["a.b.c.weight"]
    assert tensors_of(data, limits=modelarchive.Limits(nesting=2)) == {}


def test_what_expands_past_the_limit_is_just_bytes():
    np.savez_compressed(file := io.BytesIO(), zeros=np.zeros(1 << 16))
    data = pickle.dumps({"packed": file.getvalue()})
    assert list(tensors_of(data)) == ["packed.zeros"]
    assert tensors_of(data, limits=modelarchive.Limits(expansion=10)) == {}


@pytest.mark.parametrize("inner", INNER.values(), ids=INNER)
def test_bytes_that_only_look_like_a_file_are_not_refused(inner):
    draw = random.Random(0)
    for _ in range(20):
        cut = bytes(inner[: draw.randrange(8, len(inner))])
        for blob in (cut, cut + draw.randbytes(100)):
            data = pickle.dumps({"own": np.ones(1), "blob": blob})
            with modelarchive.open(io.BytesIO(data)) as archive:
                assert "own" in archive.tensors


def test_the_code_digest_is_still_that_of_the_bytes():
    data = pickle.dumps({"module": INNER["zip"]})
    with modelarchive.open(io.BytesIO(data)) as archive:
        assert list(archive.tensors) == ["module.weight"]
        digest = archive.code_digest
    with modelarchive.open(saved({"module": INNER["zip"]})) as archive:
        assert archive.code_digest == digest
