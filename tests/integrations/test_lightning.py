"""The `CheckpointIO`, under a real `Trainer`, and `load_from_checkpoint`."""

import functools
from argparse import Namespace
from collections import OrderedDict
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.fabric.utilities.data import AttributeDict
from lightning.pytorch.callbacks import ModelCheckpoint

import modelarchive
from modelarchive.lightning import ArchiveCheckpointIO, load_from_checkpoint
from support.objects import assert_same, saved


class Regression(lightning.LightningModule):
    def __init__(self, width=3):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(width, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


def fit(folder, epochs, resume=None):
    keeper, model = ModelCheckpoint(folder), Regression()
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        plugins=[ArchiveCheckpointIO()],
        callbacks=[keeper],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, torch.utils.data.DataLoader(torch.eye(3), batch_size=2), ckpt_path=resume)
    return model.state_dict(), keeper.best_model_path


@pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning")
def test_training_resumes_from_an_archive(tmp_path):
    _, halfway = fit(tmp_path / "first", 2)
    assert len(list((tmp_path / "first").iterdir())) == 1
    with modelarchive.open(halfway) as archive:
        assert "seal" in archive.manifest
    assert_same(fit(tmp_path / "second", 4, halfway)[0], fit(tmp_path / "straight", 4)[0])


class Tuned(lightning.LightningModule):
    def __init__(self, width, options=None, folder=None, more=None):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.LazyLinear(width)

    def on_load_checkpoint(self, checkpoint):
        self.saved_at = checkpoint["epoch"]


class Data(lightning.LightningDataModule):
    def __init__(self, batch):
        super().__init__()
        self.save_hyperparameters()


def checkpoint_of(model, path, as_archive=True):
    plugins = [ArchiveCheckpointIO()] if as_archive else []
    trainer = lightning.Trainer(accelerator="cpu", plugins=plugins, logger=False)
    trainer.strategy.connect(model)
    trainer.datamodule = Data(7)
    trainer.save_checkpoint(path)
    return path


@pytest.mark.parametrize("as_archive", [True, False])
def test_a_module_with_ordinary_hyperparameters_loads_without_trust(tmp_path, as_archive):
    model = Tuned(2, Namespace(rate=0.1), Path("/data"), AttributeDict(depth=2))
    model.layer(torch.ones(3))
    path = checkpoint_of(model, tmp_path / "net.ckpt", as_archive)
    loaded = load_from_checkpoint(Tuned, path)
    assert (loaded.hparams, loaded.hparams.more.depth, loaded.saved_at) == (model.hparams, 2, 0)
    assert_same(loaded.state_dict(), model.state_dict())
    assert load_from_checkpoint(Tuned, path, folder="other").hparams.folder == "other"
    assert load_from_checkpoint(Data, path).hparams == {"batch": 7}


def test_lightnings_options_work(tmp_path):
    path = checkpoint_of(Regression(), tmp_path / "net.ckpt")
    (tmp_path / "hparams.yaml").write_text("width: 1\nfolder: there")
    loaded = load_from_checkpoint(Tuned, path, hparams_file=tmp_path / "hparams.yaml")
    assert loaded.hparams.folder == "there"

    class Wider(Regression):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(1, 1)

    with pytest.raises(RuntimeError, match=r"head\.weight"):
        load_from_checkpoint(Wider, path)
    with pytest.warns(UserWarning, match=r"head\.weight"):
        load_from_checkpoint(Wider, path, strict=False)


def with_methods(table, **methods):
    table = OrderedDict(table)
    vars(table).update(methods)
    return table


HIDDEN = functools.partial(list, [("_target_", "os.system")])
NAMES_CODE = {
    "jsonargparse's": {"hyper_parameters": {"width": 1, "more": {"class_path": "os.system"}}},
    "behind a method": {"hyper_parameters": {"width": 1, "more": with_methods({}, keys=HIDDEN)}},
    "made by an empty layer": {"hparams_type": torch.nn.Sequential()},
    "Hydra's": {"hyper_parameters": {"width": 1, "more": [{"_target_": "os.system"}]}},
    "LightningCLI's": {"hyper_parameters": {"_instantiator": "os.system"}},
    "under an old key": {"hparams": {np.str_("_instantiator"): "os.system"}},
    "in pairs": {"hparams": [("_instantiator", "os.system")]},
    "made by a call": {"hparams_type": functools.partial(dict, _instantiator="os.system")},
}


@pytest.mark.parametrize("entries", NAMES_CODE.values(), ids=NAMES_CODE)
def test_hyperparameters_that_name_code_need_trust(entries):
    file = saved({"pytorch-lightning_version": lightning.__version__, **entries})
    with pytest.raises(modelarchive.UntrustedArchiveError, match="would run code that it names"):
        load_from_checkpoint(Tuned, file)


def test_a_checkpoint_may_not_bring_methods_of_its_own():
    checkpoint = with_methods({"pytorch-lightning_version": "2.0.0"}, setdefault=HIDDEN)
    with pytest.raises(modelarchive.UntrustedArchiveError, match="would run code that it names"):
        load_from_checkpoint(Tuned, saved(checkpoint))


@pytest.mark.filterwarnings("ignore:Found keys")
def test_lightnings_upgrade_cannot_move_a_value_into_the_hyperparameters():
    more = {}
    progress = {"optimizer": {"step": {"total": more}}}
    checkpoint = {
        "pytorch-lightning_version": "1.5.0",
        "epoch": 0,
        "global_step": {"_target_": "os.system"},
        "loops": {"fit_loop": {"epoch_loop.batch_loop.optimizer_loop.optim_progress": progress}},
        "hyper_parameters": {"width": 1, "more": more},
        "state_dict": {},
    }
    checkpoint["loops"]["fit_loop"] |= {
        "epoch_loop.batch_loop.manual_loop.optim_step_progress": {"total": {}},
        "epoch_loop.state_dict": {},
        "epoch_progress": {"current": {}},
    }
    assert load_from_checkpoint(Tuned, saved(checkpoint), strict=False).hparams.more == {}
    upgraded = load_from_checkpoint(Tuned, saved(checkpoint), strict=False, trust=True)
    assert list(upgraded.hparams.more) == ["completed"]


def test_a_file_of_hyperparameters_replaces_those_that_name_code(tmp_path):
    path = checkpoint_of(Tuned(1, more={"_target_": "os.system"}), tmp_path / "net.ckpt")
    (tmp_path / "hparams.yaml").write_text("width: 1\nmore: {_target_: torch.nn.ReLU}")
    loaded = load_from_checkpoint(Tuned, path, hparams_file=tmp_path / "hparams.yaml")
    assert loaded.hparams.more == {"_target_": "torch.nn.ReLU"}


def test_the_digest_in_the_refusal_is_accepted(tmp_path):
    path = checkpoint_of(Tuned(1, more={"_target_": "torch.nn.ReLU"}), tmp_path / "net.ckpt")
    with modelarchive.open(path) as archive:
        digest = archive.code_digest
    with pytest.raises(modelarchive.UntrustedArchiveError, match=digest):
        load_from_checkpoint(Tuned, path)
    assert load_from_checkpoint(Tuned, path, trust=digest).hparams.width == 1


def test_wrong_arguments_are_explained():
    with pytest.raises(TypeError, match=r"load_from_checkpoint\(MyModule, path\)"):
        load_from_checkpoint("net.ckpt", Tuned)
    with pytest.raises(modelarchive.UnsupportedFormatError, match="not a checkpoint that a Light"):
        load_from_checkpoint(Tuned, saved({"weight": torch.ones(1)}))
