"""Models on real libraries give their outputs with the library absent, and with another release."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

#: The first torchvision imports beside a torch that it was not built for, and the second does not.
RELEASES = {
    "saved": ["timm==1.0.32", "torchvision==0.15.2", "einops==0.8.2", "kornia==0.7.1"],
    "other": ["timm==0.6.13", "torchvision==0.16.2", "einops==0.4.1", "kornia==0.6.12"],
}
NET = """
import torch
from einops import rearrange
from torchvision.transforms import functional

class Patches(torch.nn.Module):
    def forward(self, x):
        return rearrange(x, "b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4)

class Resized(torch.nn.Module):
    def forward(self, x):
        return functional.normalize(functional.resize(x, [20, 20]), [0.5] * 3, [0.2] * 3)
"""
SAVE = """
import kornia, modelarchive, net, timm, torch, torchvision

models = {
    "timm-vit": timm.create_model("vit_tiny_patch16_224", img_size=64, depth=2),
    "timm-resnet": timm.create_model("resnet10t"),
    "timm-efficientnet": timm.create_model("efficientnet_b0"),
    "timm-swin": timm.create_model(
        "swin_tiny_patch4_window7_224", img_size=64, window_size=2, embed_dim=24, depths=(2, 2),
        num_heads=(3, 6),
    ),
    "torchvision-resnet": torchvision.models.resnet18(),
    "torchvision-functional": net.Resized(),
    "einops-patches": net.Patches(),
    "kornia-filters": torch.nn.Sequential(
        kornia.filters.GaussianBlur2d((3, 3), (1.0, 1.0)), kornia.filters.Sobel()
    ),
}
x, outputs = torch.rand(2, 3, 64, 64), {}
for name, model in models.items():
    report = modelarchive.save(model.eval(), f"{name}.marz")
    assert report.libraries[name.split("-")[0]] == "archived" and not report.warnings, report
    outputs[name] = model(x)
torch.save((x, outputs), "outputs.pt")
"""
LOAD = """
import warnings, modelarchive, torch

warnings.simplefilter("error", modelarchive.ArchiveWarning)
x, outputs = torch.load("outputs.pt")
for name, wanted in outputs.items():
    model = modelarchive.load(f"{name}.marz", trust=True)
    assert torch.equal(model(x), wanted), name
    homes = {type(layer).__module__.split(".")[0] for layer in model.modules()}
    print(name, name.split("-")[0] in homes)
"""


@pytest.fixture(scope="module")
def run_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for name, pins in RELEASES.items():
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--target", folder / name]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *pins], check=True)

    def run(program, site):
        environment = {**os.environ, "PYTHONPATH": str(folder / site)}
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return dict(line.split() for line in done.stdout.splitlines())

    (folder / "net.py").write_text(NET)
    run(SAVE, "saved")
    (folder / "net.py").unlink()
    return run


def test_with_the_libraries_absent(run_with):
    assert list(run_with(LOAD, "nothing").values()) == ["False"] * 8


def test_with_other_releases(run_with):
    is_installed = run_with(LOAD, "other")
    assert [is_installed[name] for name in is_installed if "timm" in name] == ["False"] * 4


def test_the_same_releases_give_the_installed_classes(run_with):
    is_installed = run_with(LOAD, "saved")
    of_our_own = {"torchvision-functional", "einops-patches"}
    assert {name for name in is_installed if is_installed[name] == "False"} == of_our_own
