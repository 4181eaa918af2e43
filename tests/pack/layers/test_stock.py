"""A sample of stock layers that old releases saved, most of which today's torch gets wrong."""

import io
import zipfile

import numpy as np
import pytest
import torch

import modelarchive
from support.layers import DATA, assert_gives, flatten, numbered

SAMPLE = zipfile.ZipFile(io.BytesIO((DATA / "stock.zip").read_bytes()))
CASES = [name.removesuffix(".pt") for name in SAMPLE.namelist() if name.endswith(".pt")]


@pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore::FutureWarning:torch")
@pytest.mark.parametrize("case", CASES)
def test_runs_prints_trains_and_saves_again_without_trust(case, tmp_path):
    arrays = np.load(io.BytesIO(SAMPLE.read(f"{case}.npz")))
    inputs, outputs = numbered(arrays, "in"), numbered(arrays, "out")
    old = io.BytesIO(SAMPLE.read(f"{case}.pt"))
    modelarchive.migrate(old, tmp_path / "old.marz", saved_with=f"torch=={case.split('/')[0]}")
    layer = modelarchive.load(tmp_path / "old.marz")
    assert_gives(layer, inputs, outputs)
    assert type(layer).__name__ in repr(layer)
    layer.load_state_dict(layer.state_dict())

    modelarchive.save(layer, tmp_path / "again.marz")
    assert_gives(modelarchive.load(tmp_path / "again.marz"), inputs, outputs)

    first, *others = map(torch.tensor, inputs)
    first.requires_grad_(first.is_floating_point())
    flatten(layer.train()(first.clone(), *others))[0].sum().backward()
    assert any(tensor.grad is not None for tensor in (first, *layer.parameters()))
