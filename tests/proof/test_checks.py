"""Examples through the verbs, which replay them in a clean process."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import modelarchive
from modelarchive import Example
from support.capture import X, save_from_repo
from support.objects import saved
from support.repos import CORPUS, repo, write_files


def old_example(case):
    with np.load(CORPUS / case / "io.npz") as io:
        inputs = tuple(torch.tensor(io[key]) for key in io if key.startswith("in"))
        return Example(inputs, outputs=[io[key] for key in io if key.startswith("out")])


def test_save_proves_the_archive_and_verify_needs_trust_to(tmp_path):
    source = "from torch import nn\nclass Net(nn.Linear): pass"
    with repo(tmp_path / "repo", {"net.py": source}) as imported:
        model = nn.Sequential(imported("net").Net(2, 2), nn.Dropout())
        report = modelarchive.save(model, tmp_path / "x.marz", examples=[torch.randn(4, 2)])
    assert (report.verified, model.training) == (True, True)
    assert not modelarchive.verify(report.path).verified
    assert modelarchive.verify(report.path, trust=True).verified
    assert modelarchive.load(report.path, trust=True, check=True).training


@pytest.mark.slow
def test_the_clean_process_cannot_see_the_repo(tmp_path, monkeypatch):
    source = """
        from torch import nn

        class Net(nn.Module):
            def forward(self, x):
                return x * eval("__im" + "port__('settings')", {}).SCALE
    """
    with repo(tmp_path / "repo", {"net.py": source, "settings.py": "SCALE = 2"}) as imported:
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "repo"))
        monkeypatch.chdir(tmp_path / "repo")
        with pytest.raises(modelarchive.CaptureError, match="No module named 'settings'"):
            modelarchive.save(imported("net").Net(), tmp_path / "x.marz", examples=[torch.ones(1)])
    assert os.listdir(tmp_path) == []


def test_load_checks_stock_layers_without_trust():
    x = torch.ones(2)
    right = saved(nn.ReLU(), examples=[x], check=False)
    assert isinstance(modelarchive.load(right, check=True), nn.ReLU)
    wrong = saved(nn.ReLU(), examples=[Example(x, outputs=x * 2)], check=False)
    with pytest.raises(modelarchive.MigrationError, match="differs by up to 1 "):
        modelarchive.load(wrong, check=True)
    with pytest.warns(modelarchive.ArchiveWarning, match="no examples"):
        modelarchive.load(saved(nn.ReLU()), check=True)


@pytest.mark.slow
def test_old_outputs_stop_a_wrong_migration(tmp_path):
    case, new = CORPUS / "torch1.1-grid-sample", tmp_path / "new.marz"
    options = {"source": case / "src", "examples": [old_example(case.name)]}
    options["source_for"] = "torch==2.1"
    with pytest.raises(modelarchive.UntrustedArchiveError, match="check=True"):
        modelarchive.migrate(case / "model.pt", new, check=True, **options)
    with pytest.raises(modelarchive.MigrationError, match="differs by up to"):
        modelarchive.migrate(case / "model.pt", new, trust=True, **options)
    assert os.listdir(tmp_path) == []
    report = modelarchive.migrate(case / "model.pt", new, trust=True, check=False, **options)
    assert (report.verified, new.exists()) == (False, True)


@pytest.mark.slow
def test_old_outputs_decide_a_release_that_the_file_does_not_reveal(tmp_path):
    case = CORPUS / "torch1.12-floor-divide"
    guessed = modelarchive.load(case / "model.pt", source=case / "src", trust=True)
    with pytest.warns(modelarchive.ArchiveWarning, match="changed in torch 1.13.*saved_with"):
        guessed(*old_example(case.name).args)
    report = modelarchive.migrate(
        case / "model.pt",
        tmp_path / "new.marz",
        source=case / "src",
        examples=[old_example(case.name)],
        trust=True,
    )
    assert (report.verified, report.warnings) == (True, [])
    assert any("match when saved with torch==1.12" in note for note in report.notes)


@pytest.mark.slow
def test_outputs_recorded_during_a_migration_do_not_verify_it(tmp_path):
    case = CORPUS / "torch1.0-nn-cnn"
    examples = [old_example(case.name).args]
    report = modelarchive.migrate(case / "model.pt", tmp_path / "a", examples=examples, trust=True)
    assert not report.verified
    assert "today's were recorded" in report.warnings[-1]
    modelarchive.load(report.path, check=True)


@pytest.mark.slow
def test_an_output_that_needs_an_environment_variable_is_not_verified(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_SCALE", "abc")
    net = """
        import os.path
        class Net(nn.Module):
            def forward(self, x):
                print("a model may print")
                return x * len(os.path.expandvars("$LAB_SCALE"))
    """
    report = save_from_repo(tmp_path, {"net.py": net}, examples=[X]).report
    [warning] = report.warnings
    assert (report.verified, "the model read LAB_SCALE" in warning) == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize("save_over", [os.replace, shutil.copyfile])
def test_only_the_code_that_was_trusted_runs(tmp_path, monkeypatch, save_over):
    marker, path, other = tmp_path / "it-ran", tmp_path / "latest.marz", tmp_path / "other.marz"
    net = (
        f"class Net(nn.Module):\n    def forward(self, x): return open({str(marker)!r}, 'w').tell()"
    )
    other.write_bytes(save_from_repo(tmp_path, {"net.py": net}, examples=[X], check=False).data)
    marker.unlink()
    modelarchive.save(nn.Identity(), path, examples=[X], check=False)
    with modelarchive.open(path) as archive:
        digest = archive.code_digest
    run, pending = subprocess.run, [other]

    def run_after_a_save(*args, **options):
        while pending:
            save_over(pending.pop(), path)
        return run(*args, **options)

    monkeypatch.setattr(subprocess, "run", run_after_a_save)
    report = modelarchive.verify(path, trust=digest)
    assert (pending, marker.exists()) == ([], False)
    assert report.verified == report.ok == (save_over is os.replace)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only there is a draft nameless")
def test_a_kill_during_the_check_leaves_no_file_and_no_process(tmp_path):
    net = """
        import os, select, torch
        class Net(torch.nn.Module):
            saver = None
            def forward(self, x):
                if os.getpid() != self.saver:
                    self.alive = open(self.pipe, "w")
                    os.kill(self.saver, 9)
                    select.select([], [], [], 600)
                return x
    """
    program = """if True:
        import os, sys, torch, modelarchive, net
        model = net.Net()
        model.saver, model.pipe = os.getpid(), sys.argv[1]
        modelarchive.save(model, "net.marz", examples=[torch.ones(1)])
    """
    work, scratch = write_files(tmp_path / "work", {"net.py": net}), tmp_path / "scratch"
    scratch.mkdir()
    os.mkfifo(pipe := tmp_path / "pipe")
    # The clean process holds the pipe open for as long as it lives.
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    command = [sys.executable, "-B", "-c", program, pipe]
    saver = subprocess.run(command, cwd=work, env=os.environ | {"TMPDIR": str(scratch)})
    assert saver.returncode == -9
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""
    os.close(reader)
    assert (os.listdir(work), list(scratch.glob("modelarchive*"))) == (["net.py"], [])
