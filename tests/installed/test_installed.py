"""The package as users get it: built, and installed far from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.repos import CORPUS, write_files

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
USE = {
    "repo/net.py": """
        from torch import nn
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x).tanh()
    """,
    "store.py": """
        import sys, torch, modelarchive
        sys.path.insert(0, "repo")
        from net import Net
        assert "site-packages" in modelarchive.__file__
        assert modelarchive.save(Net(2, 2), "net.marz", examples=[torch.ones(2)]).verified
    """,
    "use.py": """
        import numpy as np, torch, modelarchive
        modelarchive.load("net.marz", trust=True, check=True)
        io = np.load("old/io.npz")
        model = modelarchive.load("old/model.marz", trust=True).eval()
        tags, _ = model(torch.tensor(io["in0"]), torch.tensor(io["in1"]))
        torch.testing.assert_close(tags, torch.tensor(io["out0"]))
    """,
}


def run(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_saves_loads_and_migrates(tmp_path, monkeypatch, origin):
    """The wheel is built with no compiler."""
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/modelarchive"
    package = f"git+{CHECKOUT.as_uri()}"
    if origin == "wheel":
        monkeypatch.setenv("CC", "no-compiler")
        run(python, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("modelarchive-*-py3-none-any.whl")
    run(python, "-m", "pip", "install", "-q", "--no-deps", package)
    # The dependencies are borrowed. A folder that a .pth file adds has its own .pth files unread.
    (library,) = (tmp_path / "env").glob("lib/python*/site-packages")
    assert len([*library.glob("modelarchive/tensors/*.so")]) == (origin == "git")
    (library / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    work = write_files(tmp_path / "work", USE)
    shutil.copytree(CORPUS / "torch1.1-lstm-tagger", work / "old")
    run(python, "store.py", cwd=work)
    run(command, "migrate", "old/model.pt", "--source", "old/src", cwd=work)
    shutil.rmtree(work / "repo")
    shutil.rmtree(work / "old/src")
    run(python, "use.py", cwd=work)
    run(python, "-m", "modelarchive", "verify", "net.marz", "--trust", cwd=work)
