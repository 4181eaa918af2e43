"""Each command on single files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import modelarchive
from modelarchive.cli import app
from support.repos import CORPUS, repo

STN = CORPUS / "torch1.1-grid-sample"
MIGRATE_STN = ("migrate", STN / "model.pt", "stn.marz", "--source", STN / "src")
COMMANDS = [command.callback.__name__ for command in app.registered_commands]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_explains_json_and_exit_codes(run, command):
    text = run(command, "--help").stdout
    assert "--json" in text
    assert "Exit codes" in text


@pytest.mark.parametrize("command", ["inspect", "migrate", "audit", "show"])
@pytest.mark.parametrize(
    ("content", "status", "kind"),
    [
        (None, 6, "FileNotFoundError"),
        (b"<!DOCTYPE html><html>404</html>", 3, "UnsupportedFormatError"),
        ((STN / "model.pt").read_bytes()[:2000], 4, "CorruptArchiveError"),
    ],
    ids=["missing", "html", "truncated"],
)
def test_a_bad_file_gets_a_message_and_its_exit_code(run, command, content, status, kind):
    if content is not None:
        Path("bad.pt").write_bytes(content)
    assert run(command, "bad.pt", status=status).stderr.startswith("error: bad.pt")
    assert run(command, "bad.pt", "--json", status=status)["error"]["type"] == kind


def test_other_exit_codes(run, tmp_path_factory):
    examples = tmp_path_factory.mktemp("examples") / "io.pt"
    torch.save([{"args": torch.ones(1), "outputs": 1}], examples)
    run("migrate", STN / "model.pt", "--saved-with", "old", status=2)
    run("migrate", STN / "model.pt", "--limit", "size=1", status=2)
    run(*MIGRATE_STN, "--check", "--examples", examples, status=5)
    assert "--source" in run("migrate", CORPUS / "torch1.7-stft/model.pt", "x", status=1).stderr
    assert os.listdir() == []


def test_migrate_then_inspect_show_and_verify(run):
    report = run(*MIGRATE_STN, "--json")
    assert {change["line"] for change in report["changes"]} >= {16, 17}
    text = run("inspect", "stn.marz").stdout
    for words in ("torch-legacy", "(inferred)", "stn.py", "float32[6, 18]"):
        assert words in text
    assert "fc_loc.weight" in run("inspect", "stn.marz", "--json")["tensors"]
    assert "align_corners=True" in run("show", "stn.marz", "stn").stdout
    original = run("show", "stn.marz", "stn.py", "--original").stdout_bytes
    assert original == (STN / "src/stn.py").read_bytes()
    assert "Did you mean 'stn'" in run("show", "stn.marz", "stm", status=2).stderr
    assert run("verify", "stn.marz", "--json")["ok"]


def test_a_dry_run_prints_only_the_diff_and_writes_nothing(run):
    patch = run(*MIGRATE_STN, "--dry-run", "--diff").stdout
    assert patch.startswith("--- ")
    assert "+        return self.head(F.grid_sample(x, grid, align_corners=True))" in patch
    assert os.listdir() == []


def test_examples_come_from_a_file_and_trust_from_the_audit(run):
    with np.load(STN / "io.npz") as io:
        torch.save([{"args": torch.tensor(io["in0"]), "outputs": io["out0"]}], "io.pt")
    audit = run("audit", STN / "model.pt", "--source", STN / "src", "--json")
    assert audit["needs_trust_for"] == ["stn.STN (archived source)"]
    assert "torch.nn.functional" in audit["modules"][-1]["imports"]
    report = run(
        *MIGRATE_STN, "--examples", "io.pt", "--trust-digest", audit["code_digest"], "--json"
    )
    assert report["verified"]


def test_own_hooks_are_listed_and_applied(run):
    Path("mine.py").write_text(
        "from modelarchive import rename\n"
        "rename('torch.nn.functional.relu', 'torch.relu', saved_with='torch<1.2')\n"
    )
    (row,) = run("hooks", "functional.relu", "--hooks", "mine.py", "--json")[-1:]
    assert row["saved_with"] == "torch<1.2"
    assert "grid_sample" in run("hooks").stdout
    assert "torch.relu(" in run(*MIGRATE_STN, "--hooks", "mine.py", "--diff").stdout


def test_a_files_words_cannot_drive_the_terminal(run):
    modelarchive.save({"\x1b[2Jname": torch.ones(1)}, "x.marz")
    assert "\\x1b[2Jname" in run("inspect", "x.marz").stdout


def test_inspect_needs_no_torch(tmp_path):
    modelarchive.save(nn.Linear(2, 3), tmp_path / "x.marz")
    program = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('modelarchive', run_name='__main__')"  # noqa: E501
    for file, words in ((tmp_path / "x.marz", "float32[3, 2]"), (STN / "model.pt", "fc_loc")):
        done = subprocess.run([sys.executable, "-c", program, "inspect", file], capture_output=True)
        assert words in done.stdout.decode(), done.stderr


def test_salvage_mends_from_two_copies(run):
    modelarchive.save([torch.randn(500), torch.randn(500)], "x.marz")
    whole = Path("x.marz").read_bytes()
    Path("a.marz").write_bytes(whole[: len(whole) * 2 // 3])
    Path("b.marz").write_bytes(bytes(len(whole) // 3) + whole[len(whole) // 3 :])
    assert not run("verify", "a.marz", "--json", status=1)["ok"]
    run("salvage", "a.marz", "b.marz")
    assert Path("a.salvaged.marz").read_bytes() == whole


def test_an_export_runs_with_nothing_of_ours(run, tmp_path):
    run(*MIGRATE_STN)
    run("export", "stn.marz", "out")
    assert Path("out/requirements.txt").read_text() == f"torch=={torch.__version__.split('+')[0]}\n"
    source = Path("out/src")
    files = {str(path.relative_to(source)): path.read_text() for path in source.rglob("*.py")}
    with repo(tmp_path / "repo", files) as imported, np.load(STN / "io.npz") as io:
        model = imported("stn").STN()
        model.load_state_dict(load_file("out/model.safetensors"))
        torch.testing.assert_close(model(torch.tensor(io["in0"])), torch.tensor(io["out0"]))
    run("export", "stn.marz", "out", status=2)


def test_export_keeps_what_a_state_dict_or_safetensors_cannot(run):
    shared = nn.Linear(2, 2)
    model = nn.Sequential(shared, shared)
    model.register_buffer("cache", torch.arange(6).view(2, 3).t(), persistent=False)
    model.wave = torch.ones(2, dtype=torch.complex128)
    model.graph = torch.eye(2).to_sparse()
    modelarchive.save(model, "x.marz")
    assert len(run("export", "x.marz", "out", "--json")["warnings"]) == 2
    assert load_file("out/model.safetensors").keys() == model.state_dict().keys()
    others = load_file("out/other.safetensors")
    assert set(others) == {"cache", "wave.real", "wave.imag", "graph.indices", "graph.values"}
    assert torch.equal(others["cache"], model.cache)


def test_diff(run):
    old = {
        "same": torch.ones(4)[:2],
        "moved": torch.zeros(3),
        "cut": torch.ones(2),
        "gone": np.ones(1),
    }
    new = {"same": torch.ones(2), "moved": torch.tensor([0, 0.5, 0]), "cut": torch.ones(1)}
    modelarchive.save(old, "a.marz")
    modelarchive.save(new, "b.marz", compression=None)
    assert run("diff", "a.marz", "b.marz", "--json", status=1)["tensors"] == {
        "moved": "1 of 3 values differ, by up to 0.5",
        "cut": "float32[2] -> float32[1]",
        "gone": "removed",
    }
    assert run("diff", "a.marz", "a.marz").stdout == "No differences.\n"
    run(*MIGRATE_STN)
    text = run("diff", "a.marz", "stn.marz", status=1).stdout
    assert "+class STN(nn.Module):" in text
    assert f"torch: {torch.__version__} -> 1.1" in text


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_holds_more_than_an_archive_is_not_replaced(run, tmp_path, size, is_zip, order):
    torch.save(torch.ones(size), "a.pt", _use_new_zipfile_serialization=is_zip)
    modelarchive.save(torch.ones(2), "a.marz")
    both = b"".join((tmp_path / name).read_bytes() for name in ["a.marz", "a.pt"][::order])
    (tmp_path / "b.pt").write_bytes(both)
    assert "--force" in run("migrate", "a.pt", "b.pt", status=2).output
    assert (tmp_path / "b.pt").read_bytes() == both


def test_the_ranks_of_a_checkpoint_do_not_verify_without_its_index(run, tmp_path):
    modelarchive.save(torch.ones(2), tmp_path / f"rank-00000-{'0' * 16}.marz")
    assert "distributed-index.marz" in run("verify", ".", status=1).output


def test_audit_tells_of_a_pin_that_has_no_effect(run):
    torch.save(torch.ones(2), "a.pt")
    assert "torhc" in run("audit", "a.pt", "--saved-with", "torhc==1.4").output
