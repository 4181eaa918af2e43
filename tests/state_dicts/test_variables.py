"""`build=` names a variable that holds the model, as converters from Lua Torch write them."""

import pytest
import torch

import modelarchive
from support.hooks import installed
from support.state_dicts import built, model_of

CONVERTED = """
import torch
from torch import nn

class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)

encoder = nn.Sequential(nn.Linear(2, 1, bias=False), Lambda(lambda x: x * 2))
"""
TRAINING = "for step in range(9):\n    encoder.train()\n    encoder(None).backward()\n"
STATE = {"0.weight": torch.tensor([[1.0, 2.0]])}


def output(report):
    return model_of(report)(torch.tensor([1.0, 10.0])).item()


@pytest.mark.parametrize(
    ("more", "call"),
    [
        ("", "net:encoder"),
        ("", "zoo:net.encoder"),
        ("NETS = {}\nNETS['a'] = encoder", "net:NETS['a']"),
        ("def get():\n    return encoder", "net:get"),
        ("def get():\n    return encoder\nMAKERS = [get]", "net:MAKERS[0]"),
        ("def get():\n    return encoder, None", "net:get()[0]"),
        ("encoder.load_state_dict(torch.load('gone.pth'))", "net:encoder"),
        ("encoder.fixed = torch.ones(2)", "net:encoder"),
        ("if __name__ == '__main__':\n    model = encoder", "net:model"),
        (TRAINING, "net:encoder"),
    ],
)
def test_the_model_is_found(tmp_path, more, call):
    report = built(tmp_path, STATE, call, {"net.py": CONVERTED + more, "zoo.py": "import net"})
    assert output(report) == 42
    assert not report.warnings


def test_what_the_module_does_to_it_is_kept(tmp_path):
    more = "def extend(net):\n    net.append(Lambda(lambda x: x + 1))\nextend(encoder)"
    assert output(built(tmp_path, STATE, "net:encoder", {"net.py": CONVERTED + more})) == 43


@pytest.mark.parametrize(
    ("edit", "line"),
    [
        ("def extend(net):\n    net.append(nn.Tanh())\nextend(encoder)\n", 16),
        ("last = encoder[1]\nlast.function = abs\n", 15),
        ("for layer in encoder:\n    layer.function = abs\n", 14),
        (TRAINING + "    encoder.step = step\n", 14),
    ],
)
def test_an_edit_that_is_left_out_with_the_training_is_a_warning(tmp_path, edit, line):
    report = built(tmp_path, STATE, "net:encoder", {"net.py": CONVERTED + edit + TRAINING})
    [warning] = report.warnings
    assert f"net.py:{line}" in warning


@pytest.mark.parametrize(
    ("more", "call"),
    [
        ("encoder.noise = torch.randn(2)", "net:encoder"),
        ("encoder.noise = torch.randn(2)\ndef get():\n    return encoder", "net:get()"),
        (
            "NOISE = torch.randn(2)\ndef make():\n"
            "    made = nn.Sequential(nn.Linear(2, 1, False))\n"
            "    made.noise = NOISE\n    return made",
            "net:make()",
        ),
    ],
)
def test_what_the_import_draws_is_a_warning(tmp_path, more, call):
    before = torch.get_rng_state()
    [warning] = built(tmp_path, STATE, call, {"net.py": CONVERTED + more}).warnings
    assert "draws noise at random" in warning
    assert torch.equal(before, torch.get_rng_state())


def test_an_installed_variable_keeps_its_weights_and_cannot_be_tested_for_draws(tmp_path):
    files = {"acme/__init__.py": CONVERTED + "encoder.fixed = torch.ones(2)"}
    with installed(tmp_path, "1.0", files) as load:
        before = load("acme").encoder[0].weight.clone()
        for call in ("acme:encoder", "net:acme.encoder"):
            report = built(tmp_path, STATE, call, {"net.py": "import acme"}, saved_with="acme==1.0")
            assert output(report) == 42
            assert torch.equal(load("acme").encoder[0].weight, before)
            assert "No state dict holds fixed" in report.warnings[0]


@pytest.mark.parametrize(
    ("call", "message"), [("net:decoder", "'decoder' is not defined"), ("net:SIZE", "SIZE is a")]
)
def test_refusals(tmp_path, call, message):
    with pytest.raises(modelarchive.MigrationError, match=message):
        built(tmp_path, STATE, call, {"net.py": CONVERTED + "SIZE = 3"})
