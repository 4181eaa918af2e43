"""`build=`: a state dict beside an old repo."""

import argparse

import numpy as np
import pytest
import torch

import modelarchive
from modelarchive import Example
from support.formats import DATA
from support.libraries import library
from support.state_dicts import built

NET = """
import torch
from torch import nn
import visdom

class Net(nn.Module):
    def __init__(self, width, drawn=False):
        super().__init__()
        self.fc = nn.Linear(width, 1, bias=False)
        self.drop = nn.Dropout()
        self.shift = torch.randn(1) if drawn else torch.zeros(1)

    def forward(self, x):
        return self.drop(self.fc(x)) + self.shift
"""
STATE = {"fc.weight": torch.tensor([[1.0, 2.0]])}


@pytest.fixture
def build(tmp_path):
    def build(checkpoint, call="models.net:Net(2)", files=None, **options):
        return built(tmp_path, checkpoint, call, files or {"models/net.py": NET}, **options)

    return build


def output(report):
    return modelarchive.load(report.path, trust=True)(torch.tensor([1.0, 10.0])).item()


@pytest.mark.parametrize(
    "checkpoint",
    [
        STATE,
        {"module.fc.weight": STATE["fc.weight"]},
        {"state_dict": {"model._orig_mod.fc.weight": STATE["fc.weight"]}},
        {"fc.weight": np.array([[1, 2]], "f4")},
        {"critic": {"w": torch.ones(1)}, "net": STATE, "loss": torch.ones(())},
        [argparse.Namespace(epoch=3), {"runs": [STATE]}],
    ],
    ids=["bare", "parallel", "prefixed", "arrays", "checkpoint", "nested"],
)
def test_the_state_dict_is_found(build, checkpoint):
    report = build(checkpoint)
    assert output(report) == 21
    assert not report.warnings


def test_the_source_behaves_as_it_did(build):
    net = """
    from torch import nn
    class Net(nn.Sequential):
        def __init__(self):
            nn.Sequential.__init__(self, nn.Conv1d(1, 1, 1))
        def forward(self, x):
            return x.long().sum() / 2
    """
    old = (DATA / "releases/checkpoint-1.4.0.pt").read_bytes()
    report = build(old, "net.py:Net", {"net.py": net}, saved_with="torch==1.4.0")
    assert output(report) == 5
    with modelarchive.open(report.path) as archive:
        assert archive.sources["net"] != net


def test_keys_that_do_not_fit_are_listed(build):
    with pytest.raises(modelarchive.MigrationError, match=r"(?s)fc\.weight.*fc\.bias"):
        build({"fc.bias": torch.ones(1)})
    with pytest.raises(modelarchive.MigrationError, match=r"size mismatch for fc\.weight"):
        build(STATE, "models.net:Net(3)")


def test_a_second_state_dict_that_fits_is_reported(build):
    report = build({"ema": {"fc.weight": torch.zeros(1, 2)}, "model": STATE})
    assert output(report) == 21
    assert "those at ema fit too" in report.warnings[0]


def test_what_the_constructor_draws_is_reported_on_every_load(build):
    before = torch.get_rng_state()
    report = build(STATE, "models.net:Net(2, drawn=True)")
    assert torch.equal(before, torch.get_rng_state())
    assert "draws shift at random" in report.warnings[0]
    with pytest.warns(modelarchive.ArchiveWarning, match="draws shift"):
        output(report)


def test_a_script_does_not_train(build):
    script = (
        NET + "WIDTH = 2\nmodel = Net(WIDTH)\nfor step in range(9):\n    model(None).backward()\n"
    )
    assert output(build(STATE, "train:Net(WIDTH)", {"train.py": script})) == 21


def test_a_factory_that_reads_a_registry(build):
    files = {
        "zoo/__init__.py": "from . import net\nfrom .registry import create",
        "zoo/registry.py": "KNOWN = {}\ndef register(c):\n    KNOWN[c.__name__] = c\n    return c\n"
        "def create(name):\n    return KNOWN[name](2)\n",
        "zoo/net.py": NET.replace("class", "from .registry import register\n@register\nclass"),
    }
    assert output(build(STATE, "zoo:create('Net')", files)) == 21


@pytest.mark.parametrize(
    ("checkpoint", "call", "error", "message"),
    [
        (STATE, "Net(2)", ValueError, "not a module and a call"),
        (STATE, "absent:Net(2)", modelarchive.MigrationError, "module absent"),
        (STATE, "models.net:Net()", modelarchive.MigrationError, "width"),
        (STATE, "models.net:torch.ones(1)", modelarchive.MigrationError, "makes a Tensor"),
        (torch.nn.Linear(1, 1), "models.net:Net(2)", modelarchive.MigrationError, "holds none"),
    ],
)
def test_refusals(build, checkpoint, call, error, message):
    with pytest.raises(error, match=message):
        build(checkpoint, call)


def test_it_needs_trust(build):
    with pytest.raises(modelarchive.UntrustedArchiveError):
        build(STATE, trust=False)


ON_A_LIBRARY = "import acme\ndef make(name='Gain'):\n    return acme.__dict__[name]()\n"


def test_every_load_says_that_the_constructor_ran_on_another_release(build, tmp_path):
    x, state = torch.ones(4), {"weight": torch.ones(4)}
    options = {"files": {"net.py": ON_A_LIBRARY}, "saved_with": "acme==1.0"}
    with library(tmp_path / "site", version="2.0"):
        report = build(state, "net:make()", **options)
        with pytest.warns(modelarchive.ArchiveWarning, match="written with acme 1.0, 2.0 is"):
            modelarchive.load(report.path, trust=True)
        report = build(state, "net:make()", examples=[Example(x, outputs=2 * x)], **options)
        assert torch.equal(modelarchive.load(report.path, trust=True)(x), 2 * x)
