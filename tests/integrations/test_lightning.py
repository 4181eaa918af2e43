"""The `CheckpointIO`, under a real `Trainer`."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import modelarchive
from modelarchive.lightning import ArchiveCheckpointIO
from support.objects import assert_same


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
