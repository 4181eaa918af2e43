"""`migrate` and `verify` on a folder."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import modelarchive
from modelarchive.batch.naming import publish
from support.repos import CORPUS

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12345\n".format("0" * 64)
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX links and signals")


@pytest.fixture
def lab(run):
    Path("lab/2019").mkdir(parents=True)
    Path("lab/broken").mkdir()
    shutil.copy(CORPUS / "torch1.1-grid-sample/model.pt", "lab/2019/stn.pt")
    torch.save(torch.ones(2), "lab/x.pt")
    torch.save(torch.zeros(2), "lab/x.pth")
    Path("lab/x.txt").write_text("Notes on the run.\n")
    for number, name in enumerate(["a.pt", "<b>.pt"]):
        Path("lab/broken", name).write_bytes(Path("lab/2019/stn.pt").read_bytes()[: 900 + number])
    Path("lab/broken/lfs.pt").write_text(LFS)


def archives():
    return sorted(path.as_posix() for path in Path("out").rglob("*.marz"))


def test_bad_files_do_not_stop_the_rest_and_a_second_run_does_what_is_left(run, lab):
    command = ("migrate", "lab", "--out", "out", "--json")
    first = run(*command, "--jobs", "2", "--html", "report.html", status=1)
    assert archives() == ["out/2019/stn.marz", "out/x.pt.marz", "out/x.pth.marz"]
    assert [cause["files"] for cause in first["causes"]] == [
        ["broken/<b>.pt", "broken/a.pt"],
        ["broken/lfs.pt"],
    ]
    assert "git lfs" in first["causes"][1]["remedy"].lower()
    assert (first["counts"]["skipped"], Path("out/broken").exists()) == (1, False)
    page = Path("report.html").read_text()
    assert "&lt;b&gt;.pt" in page
    assert "align_corners=True)</ins>" in page

    shutil.rmtree("lab/broken")
    torch.save(torch.ones(3), "lab/x.pt")
    second = run(*command)
    assert [file["file"] for file in second["files"] if not file["from_earlier_run"]] == ["x.pt"]
    sizes = [len(modelarchive.load(f"out/{name}")) for name in ("x.pt.marz", "x.pt_2.marz")]
    assert sizes == [2, 3]


@pytest.mark.slow
def test_a_crash_costs_one_file(run):
    Path("lab").mkdir()
    shutil.copy(CORPUS / "torch1.1-grid-sample/model.pt", "lab/a.pt")
    torch.save(torch.ones(2), "lab/b.pt")
    Path("crash.py").write_text(
        "import os, modelarchive\n@modelarchive.import_hook\ndef crash(meta): os._exit(9)\n"
    )
    text = run("verify", "lab", "--hooks", "crash.py", "--journal", "done", status=1).stdout
    assert "1 ok, 1 failed" in text
    assert "a.pt: The process that was reading it died" in text
    Path("lab/a.pt").unlink()
    again = run("verify", "lab", "--hooks", "crash.py", "--journal", "done", "--json")
    assert again["counts"]["from_earlier_runs"] == 1


def test_a_folder_needs_a_place_for_its_archives(run, lab):
    assert "--out" in run("migrate", "lab", status=2).stderr
    run("migrate", "lab", "--out", "lab", status=2)
    run("verify", "lab", "--journal", "lab/x.txt", status=2)
    assert Path("lab/x.txt").read_text() == "Notes on the run.\n"


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(pickle.dumps(value))


def test_a_page_replaces_only_a_page(run, no_workers):
    write("lab/x.pkl", [1])
    Path("index.html").write_text("<!doctype html><p>Mine")
    for mine in ("lab/x.pkl", "index.html"):
        before = Path(mine).read_bytes()
        run("migrate", "lab", "--out", "out", "--html", mine, status=2)
        assert (Path(mine).read_bytes(), Path("out").exists()) == (before, False)
    late = run("migrate", "lab", "--out", "out", "--html", "out/x.marz", "--json", status=2)
    assert (late["ok"], late["counts"]["ok"], modelarchive.load("out/x.marz")) == (False, 1, [1])
    run("migrate", "lab", "--out", "out", "--html", "lab/page.html")
    assert len(run("verify", "lab", "--html", "lab/page.html", "--json")["files"]) == 1
    assert "Verification of lab" in Path("lab/page.html").read_text()


@posix
def test_linked_folders_are_followed_once_or_named(run, no_workers):
    write("lab/run/x.pkl", [1])
    write("scratch/y.pkl", [2])
    write("out/old/z.pkl", [3])
    links = {
        "lab/a": "run",
        "lab/b": "../scratch",
        "lab/c": "../out/old",
        "lab/d": "..",
        "scratch/back": "../lab",
        "lab/broken": "broken",
    }
    for link, target in links.items():
        os.symlink(target, link)
    summary = run("migrate", "lab", "--out", "out", "--json", status=1)
    assert archives() == ["out/b/y.marz", "out/run/x.marz"]
    assert sorted(note.split()[0] for note in summary["notes"]) == ["a", "b/back", "c", "d"]
    assert summary["causes"][0]["files"] == ["broken"]
    assert "a was not followed: it is the same folder as lab/run." in summary["notes"]


@pytest.mark.slow
def test_a_run_that_finishes_during_another_keeps_its_archive(run):
    write("a/sub/x.pkl", ["a"])
    write("b/sub/x.pkl", ["b"])
    Path("other.py").write_text(
        "import subprocess, sys, modelarchive\n"
        "def after_another(*files, migrate=modelarchive.migrate, **options):\n"
        "    subprocess.run([sys.executable, *'-m modelarchive migrate b --out out'.split()])\n"
        "    return migrate(*files, **options)\n"
        "import multiprocessing\n"
        "if multiprocessing.parent_process(): modelarchive.migrate = after_another\n"
    )
    (file,) = run("migrate", "a", "--out", "out", "--hooks", "other.py", "--json")["files"]
    assert (file["archive"], Path(file["report"]["path"])) == ("sub/x_2.marz", Path(archives()[1]))
    assert [modelarchive.load(archive) for archive in archives()] == [["b"], ["a"]]
    assert run("migrate", "b", "--out", "out", "--json")["counts"]["from_earlier_runs"] == 1


def test_nothing_is_replaced_on_a_disk_without_hard_links(tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    names = []
    for text in "aba":
        (tmp_path / "draft").write_text(text)
        names.append(publish(tmp_path / "draft", tmp_path, "x.marz"))
    assert names == ["x.marz", "x_2.marz", "x.marz"]
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"x.marz": "a", "x_2.marz": "b"}


@pytest.mark.slow
@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_busy_worker_ends_with_its_parent(run, name):
    write("lab/x.pkl", [1])
    Path("slow.py").write_text(
        "import multiprocessing, signal, threading, modelarchive\n"
        "def slowly(*files, **options):\n"
        "    print('busy', flush=True)\n"
        "    threading.Event().wait(600)\n"
        "    print('outlived')\n"
        "modelarchive.migrate = slowly\n"
        "multiprocessing.parent_process() or signal.signal(2, signal.default_int_handler)\n"
    )
    command = ["-m", "modelarchive", "migrate", "lab", "--out=out", "--hooks=slow.py", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command], **pipes) as parent:
        assert parent.stderr.readline() == "busy\n"
        parent.send_signal(getattr(signal, name))
        # The worker holds a pipe too, so this returns only when it has ended.
        value, said = parent.communicate(timeout=300)
    assert (json.loads(value)["ok"], said) == (False, "")
    assert os.listdir("out") == [".modelarchive-journal"]
