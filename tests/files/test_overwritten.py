"""A local file that is written over while it is read never gives weights of two versions."""

import json
import os
from functools import partial

import pytest
import safetensors.torch
import torch

import modelarchive
from modelarchive.files.inputs import Input
from support.formats import torch_saved

WRITERS = [
    safetensors.torch.save,
    torch_saved,
    partial(torch_saved, _use_new_zipfile_serialization=False),
]


def weights(value):
    return {f"w{n}": torch.full((10_000,), value) for n in range(3)}


def write_long_ago(path, data):
    path.write_bytes(data)
    os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("is_finished", [True, False])
def test_writing_in_place_is_told_from_damage(tmp_path, write, is_finished):
    write_long_ago(path := tmp_path / "last.pt", write(weights(1.0)))
    with modelarchive.open(path) as archive:
        assert archive.tensors["w0"][0] == 1
        path.write_bytes(write(weights(2.0))[: None if is_finished else 100])
        with pytest.raises(OSError, match="was replaced"):
            archive.tensors["w2"]


@pytest.mark.skipif(os.name == "nt", reason="an open file cannot be replaced")
@pytest.mark.parametrize("write", WRITERS)
def test_a_rename_leaves_the_reader_its_version(tmp_path, write):
    write_long_ago(path := tmp_path / "last.pt", write(weights(1.0)))
    with modelarchive.open(path) as archive:
        modelarchive.save(weights(2.0), path)
        assert archive.tensors["w2"][0] == 1


def test_shards_that_are_replaced_as_they_are_opened(tmp_path, monkeypatch):
    def publish(value, write):
        for name, tensor in weights(value).items():
            write(tmp_path / name, safetensors.torch.save({name: tensor}))

    def open_beside(self, name, real=Input.open_beside):
        if name == "w1":
            publish(2.0, lambda path, data: path.write_bytes(data))
        return real(self, name)

    publish(1.0, write_long_ago)
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": {n: n for n in weights(0)}}))
    monkeypatch.setattr(Input, "open_beside", open_beside)
    with pytest.raises(OSError, match="w0 was replaced"):
        modelarchive.open(tmp_path / "index.json")


def test_an_archive_that_is_written_over_is_not_called_damaged(tmp_path):
    for name, value in (("last", 1.0), ("next", 2.0)):
        modelarchive.save(weights(value), tmp_path / name)
    os.utime(tmp_path / "last", (1e9, 1e9))
    with modelarchive.open(tmp_path / "last") as archive:
        assert archive.tensors["w0"][0] == 1
        (tmp_path / "last").write_bytes((tmp_path / "next").read_bytes())
        with pytest.raises(OSError, match="was replaced"):
            archive.tensors["w2"]
