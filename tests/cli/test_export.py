"""`export` writes what safetensors reads, and all of it or nothing."""

import os
import signal
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import modelarchive
from modelarchive.formats.arrays.safetensors_file import CODES
from support.capture import save_from_repo
from support.container import room_for


def test_the_bytes_are_those_that_safetensors_reads_for_each_dtype_and_layout(run):
    matrix = torch.arange(24.0).reshape(4, 6)
    state = {"turned": matrix.T, "part": matrix[1:3, ::2], "row": matrix[2], "one": matrix[3, 1]}
    state |= {"empty": matrix[:0], "spread": matrix[0].expand(2, 6), "näme": matrix}
    for name in filter(lambda name: hasattr(torch, name), CODES):
        state[name] = torch.randint(2, (3, 8), dtype=torch.uint8).view(getattr(torch, name))
    modelarchive.save(state, "a.marz")
    assert not run("export", "a.marz", "out", "--json")["warnings"]
    alone = {name: t.clone(memory_format=torch.contiguous_format) for name, t in state.items()}
    with open("out/model.safetensors", "rb") as file:
        found = dict(safetensors.deserialize(file.read()))
    assert found == dict(safetensors.deserialize(safetensors.torch.save(alone)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on a file's size")
@pytest.mark.parametrize("folder", ["new/out", "empty"])
def test_a_full_disk_leaves_nothing(run, folder):
    modelarchive.save({"w": torch.randn(1 << 18)}, "a.marz")
    os.mkdir("empty")
    with room_for(1 << 19):
        result = run("export", "a.marz", folder, "--json", status=6)
    assert "model.safetensors" in result["error"]["summary"]
    assert (sorted(os.listdir()), os.listdir("empty")) == (["a.marz", "empty"], [])
    run("export", "a.marz", folder)


KILLED = """import os, signal, sys
from modelarchive.api import export
from modelarchive.cli import main

def fatal(tensors):
    yield bytes(1 << 20)
    yield bytes(1 << 20)
    os.kill(os.getpid(), signal.SIGKILL)

export._safetensors = fatal
main()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs files with no name")
def test_a_kill_leaves_nothing(run):
    modelarchive.save({"w": torch.ones(3)}, "a.marz")
    command = [sys.executable, "-c", KILLED, "export", "a.marz", "new/out"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert os.listdir() == ["a.marz"]


def test_a_tensor_with_safetensors_own_name_is_kept(run):
    modelarchive.save({"__metadata__": torch.ones(2), "w": torch.zeros(1)}, "a.marz")
    assert "__metadata__.tensor" in run("export", "a.marz", "out", "--json")["warnings"][0]
    assert safetensors.torch.load_file("out/model.safetensors")["__metadata__.tensor"].sum() == 2


EXTRA = """
    class Part(nn.Module):
        def __init__(self, extra):
            super().__init__()
            self.extra = extra
        def get_extra_state(self): return self.extra
        def set_extra_state(self, extra): self.extra = extra
        def forward(self, x): return x
    def Net(): return nn.Sequential(Part(torch.ones(2)), Part({"n": 3, "scale": torch.ones(1)}))
"""


@pytest.mark.parametrize("is_whole", [True, False])
def test_extra_state_is_kept(run, tmp_path, is_whole):
    saved = save_from_repo(tmp_path, {"net.py": EXTRA})
    state = saved.load().state_dict()
    if is_whole:
        (tmp_path / "a.marz").write_bytes(saved.data)
        assert "--trust" in run("export", "a.marz", "partial", "--json")["warnings"][0]
    else:
        modelarchive.save(state, "a.marz")
    assert not run("export", "a.marz", "out", *["--trust"] * is_whole, "--json")["warnings"]
    found = safetensors.torch.load_file("out/model.safetensors") | torch.load("out/extra_state.pt")
    torch.testing.assert_close(found, dict(state), rtol=0, atol=0)
