"""A state dict without its values is warned of, and a model on the meta device is not."""

import io

import pytest
from torch import nn

import modelarchive


def warnings_of(obj):
    return modelarchive.save(obj, io.BytesIO()).warnings


@pytest.mark.parametrize("wrap", [lambda weights: weights, dict, lambda w: {"models": [w]}])
def test_a_state_dict_with_meta_tensors_is_warned_of(wrap):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, device="meta"))
    with pytest.warns(modelarchive.ArchiveWarning) as caught:
        [warning] = warnings_of(wrap(model.state_dict()))
    assert "2 tensors on the meta device, such as 1.weight" in warning
    assert [(str(each.message), each.filename) for each in caught] == [(warning, __file__)]


def test_a_model_on_the_meta_device_is_saved_without_a_word():
    assert warnings_of({"model": nn.Linear(2, 2, device="meta")}) == []
