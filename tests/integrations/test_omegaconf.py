"""A config loads without trust only if reading it can call no resolver."""

import argparse
import collections
import functools
import io
import os
import pathlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from torch import nn

import modelarchive
from modelarchive import UntrustedArchiveError
from support.objects import saved

pytestmark = pytest.mark.slow

ORDINARY = {
    "width": 3,
    "data": {"root": pathlib.Path("/data"), "sizes": [1, 2.5, None, True, "${width}"]},
    "name": "run-${data.sizes[0]}",
    "later": "???",
    "betas": (0.9, 0.99),
}
LIGHTNING = """
import warnings, lightning, modelarchive, pytest, torch
from omegaconf import DictConfig, OmegaConf
from modelarchive.lightning import ArchiveCheckpointIO, load_from_checkpoint

warnings.simplefilter("error", modelarchive.ArchiveWarning)

class Net(lightning.LightningModule):
    def __init__(self, cfg):
        super().__init__()
        self.save_hyperparameters(cfg)
        self.layer = torch.nn.Linear(cfg.width, cfg.head.width)

def write(plugins, **more):
    model = Net(OmegaConf.create({"width": 3, "head": {"width": "${width}", **more}}))
    trainer = lightning.Trainer(accelerator="cpu", plugins=plugins, logger=False)
    trainer.strategy.connect(model)
    trainer.save_checkpoint("net.ckpt")
    return model

for plugins in ([], [ArchiveCheckpointIO()]):
    model = write(plugins)
    loaded = load_from_checkpoint(Net, "net.ckpt")
    assert type(loaded.hparams) is DictConfig and loaded.hparams == model.hparams
    assert torch.equal(loaded.layer.weight, model.layer.weight)
for key, value in {"home": "${oc.env:HOME}", "_target_": "torch.nn.ReLU"}.items():
    model = write([ArchiveCheckpointIO()], **{key: value})
    with pytest.raises(modelarchive.UntrustedArchiveError, match=value[2:8]):
        load_from_checkpoint(Net, "net.ckpt")
    assert load_from_checkpoint(Net, "net.ckpt", trust=True).hparams == model.hparams
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--target", folder]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "omegaconf==2.4.0"], check=True
    )
    return folder


@pytest.fixture(scope="module")
def create(site):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        from omegaconf import OmegaConf

        yield OmegaConf.create
        for name in [name for name in sys.modules if name.startswith("omegaconf")]:
            del sys.modules[name]


def from_a_pickle(value, **options):
    return modelarchive.load(io.BytesIO(pickle.dumps(value)), **options)


@pytest.mark.parametrize("values", [ORDINARY, {"pattern": "^a$", "out": "$HOME/runs"}, []])
def test_plain_values_and_references_need_no_trust(create, values):
    config = create(values)
    held = {"args": argparse.Namespace(cfg=config)}
    for loaded in (from_a_pickle(held), modelarchive.load(saved(held, carry=False))):
        assert (type(loaded["args"].cfg), loaded["args"].cfg) == (type(config), config)


@pytest.mark.parametrize(
    "values",
    [
        {"a": "${oc.env:HOME}"},
        {"a": [{"b": "in ${ oc.env : HOME }"}]},
        {"kind": "env", "a": "${oc.${kind}:HOME}"},
        {"a": "\\${oc.env:HOME}"},
        {"sign": "$", "a": "${sign}{oc.env:HOME}"},
        {"rest": "{oc.env:HOME}", "a": "$${rest}"},
        {"path": pathlib.Path("${oc.env:HOME}"), "a": "in ${path}"},
        {"data": b"${oc.env:HOME}", "a": "in ${data}"},
        {"keys": {"${oc.env:HOME}": 1}, "a": "in ${keys}"},
    ],
)
def test_whatever_could_become_a_resolver_needs_trust(create, values):
    with pytest.raises(UntrustedArchiveError, match="the OmegaConf value"):
        from_a_pickle(create(values))
    assert repr(from_a_pickle(create(values), trust=True)) == repr(create(values))


def test_a_resolver_in_the_config_that_a_part_was_taken_from_counts(create):
    part = create({"home": "${oc.env:HOME}", "model": {"root": "${home}"}}).model
    with pytest.raises(UntrustedArchiveError, match="the OmegaConf value"):
        from_a_pickle(part)


def test_no_other_object_may_make_or_edit_a_config(create):
    config, layer = create({"a": 1}), nn.Linear(1, 1)
    checkpoint = {"hyper_parameters": config, "hparams_type": type(config)}
    assert from_a_pickle(checkpoint) == checkpoint
    hidden = create({"a": 1})
    vars(hidden._get_node("a"))["_val"] = collections.OrderedDict(a="${oc.env:HOME}")
    layer._buffers = config
    for value in (
        functools.partial(type(config), {"a": "${oc.env:HOME}"}),
        checkpoint | {"hyper_parameters": {"a": "${oc.env:HOME}"}},
        checkpoint | {"hparams": {"a": "${oc.env:HOME}"}},
        checkpoint | {np.str_("hparams"): {"a": "${oc.env:HOME}"}},
        checkpoint | {"again": type(config)},
        hidden,
        layer,
    ):
        with pytest.raises(UntrustedArchiveError):
            from_a_pickle(value)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@pytest.mark.parametrize("key", ["loops", "callbacks", np.str_("loops")])
def test_a_config_is_kept_out_of_what_lightning_rewrites(create, kind, key):
    config = create({"completed": 1})
    checkpoint = kind({"pytorch-lightning_version": "1.5.0", "global_step": "${oc.env:HOME}"})
    assert from_a_pickle(checkpoint | {"cfg": config})["cfg"] == config
    for part in (config, vars(config)["_content"]):
        with pytest.raises(UntrustedArchiveError, match="could change it"):
            from_a_pickle(checkpoint | {"cfg": config, key: {"total": part}})
    assert from_a_pickle({"loops": config})["loops"] == config


def test_an_example_may_not_hand_a_config_to_a_layer(create):
    example = modelarchive.Example((create({"a": 1}),), outputs=1)
    file = saved(nn.Identity(), examples=[example], check=False, carry=False)
    with pytest.raises(UntrustedArchiveError, match="could change it"):
        modelarchive.load(file, check=True)


def test_omegaconf_is_not_carried_for_a_checkpoint_that_holds_no_code(create):
    checkpoint, file = {"cfg": create(ORDINARY), "step": 3}, io.BytesIO()
    report = modelarchive.save(checkpoint, file)
    assert (report.libraries, report.warnings) == ({"omegaconf": "installed"}, [])
    assert modelarchive.load(io.BytesIO(file.getvalue())) == checkpoint


def test_a_lightning_module_comes_back_with_its_config(site, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, "-c", LIGHTNING]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
