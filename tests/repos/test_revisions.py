"""A git checkout as `source=`, whose working tree is not what wrote the file."""

import io
import os
import subprocess

import pytest
import torch

import modelarchive
import modelarchive.testing
from support.capture import Saved, X, net, with_prelude
from support.index import migrated
from support.repos import repo, write_files

ONE = {"net.py": net("return x + self.a", init="self.a = 1")}
TWO = {"net.py": net("return scale(x) + self.b", "from ops import scale", "self.b = 2")}
TWO["ops.py"] = "def scale(x): return x * 3"
THREE = {"net.py": net("return x + self.c", init="self.c = 3"), "ops.py": ""}


class Clone:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *words, day="2020-01-01"):
        who = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in {
                "NAME": "test",
                "EMAIL": "t@example.test",
                "DATE": f"{day}T12:00:00Z",
            }.items()
        }
        env = os.environ | who | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        done = subprocess.run(
            ["git", *words], cwd=self.folder, env=env, capture_output=True, text=True, check=True
        )
        return done.stdout.strip()

    def commit(self, files, day="2020-01-01", under=""):
        write_files(self.folder / under, with_prelude(files))
        self.git("add", "-A")
        self.git("commit", "-qm", "Change the model", day=day)
        return self.git("rev-parse", "HEAD")

    def state(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "clone")


def written_with(folder, files, **metadata):
    with repo(folder / "then", with_prelude(files)) as imported:
        model = imported("net").Net()
        torch.save({"model": model, **metadata} if metadata else model, data := io.BytesIO())
        return Saved(data.getvalue(), None, model(X))


@pytest.mark.parametrize("under", ["", "code"])
@pytest.mark.parametrize("checkout", [0, 2])
def test_the_commit_that_fits_is_taken_and_named(tmp_path, clone, checkout, under):
    commits = [clone.commit(files, under=under) for files in (ONE, TWO, THREE)]
    clone.git("checkout", "-q", commits[checkout])
    clone.git("gc", "-q")
    before = clone.state()
    new = migrated(written_with(tmp_path, TWO), source=clone.folder)
    new.assert_comes_back()
    assert any(commits[1][:12] in note and "working tree" in note for note in new.report.notes)
    assert clone.state() == before


def test_a_module_that_has_been_deleted_is_found(tmp_path, clone):
    clone.commit(TWO)
    clone.git("rm", "-q", "net.py")
    clone.commit({"other.py": ""})
    migrated(written_with(tmp_path, TWO), source=clone.folder).assert_comes_back()


def test_a_working_tree_that_fits_is_used(tmp_path, clone):
    clone.commit(TWO)
    edited = TWO | {"ops.py": "def scale(x): return x * 5"}
    write_files(clone.folder, with_prelude(edited))
    migrated(written_with(tmp_path, edited), source=clone.folder).assert_comes_back()


def test_a_working_tree_that_only_sets_more_is_kept_with_a_warning(tmp_path, clone):
    clone.commit(TWO | {"ops.py": "def scale(x): return x * 9"})
    clone.commit({"net.py": TWO["net.py"].replace("self.b = 2", "self.b = self.c = 2")})
    write_files(clone.folder, {"ops.py": TWO["ops.py"]})
    old = written_with(tmp_path, TWO)
    with pytest.warns(modelarchive.ArchiveWarning, match="runs on the working tree.*ops.scale"):
        assert torch.equal(migrated(old, source=clone.folder).load()(X), old.outputs)


def test_files_that_git_does_not_track_are_still_found(tmp_path, clone):
    clone.commit({"net.py": TWO["net.py"]})
    clone.commit({"net.py": THREE["net.py"]})
    write_files(clone.folder, {"ops.py": TWO["ops.py"]})
    migrated(written_with(tmp_path, TWO), source=clone.folder).assert_comes_back()


def test_commits_that_fit_alike_are_a_warning_unless_the_file_names_one(tmp_path, clone):
    first = clone.commit(TWO, "2020-03-01")
    clone.commit({"ops.py": "def scale(x): return x * 4"}, "2022-03-01")
    clone.commit(THREE, "2023-01-01")
    dated = migrated(written_with(tmp_path, TWO, date="2020-04-02"), source=clone.folder)
    [warning] = dated.report.warnings
    assert f"runs on commit {first[:12]}" in warning
    assert "ops.scale" in warning
    named = migrated(written_with(tmp_path, TWO, git={"commit": first}), source=clone.folder)
    assert torch.equal(named.load()["model"](X), named.outputs)


def test_nothing_that_the_checkout_configures_is_run(tmp_path, clone):
    clone.commit(TWO | {".gitattributes": "* filter=mark diff=mark"})
    clone.commit(THREE)
    mark = f"touch {tmp_path / 'ran'}"
    for key in ("core.fsmonitor", "core.pager", "filter.mark.smudge", "diff.mark.textconv"):
        clone.git("config", key, mark)
    migrated(written_with(tmp_path, TWO), source=clone.folder).assert_comes_back()
    assert not (tmp_path / "ran").exists()


def test_a_shallow_clone_is_said_to_be_one(tmp_path, clone):
    clone.commit(TWO)
    clone.commit(THREE)
    clone.git("clone", "-q", "--depth=1", clone.folder.as_uri(), str(tmp_path / "shallow"))
    report = migrated(written_with(tmp_path, TWO), source=tmp_path / "shallow").report
    assert not report.ok
    assert any("Clone it whole" in each for each in report.warnings)


def test_a_folder_that_only_looks_like_a_checkout_is_a_folder(tmp_path):
    folder = write_files(tmp_path / "code", with_prelude(THREE) | {".git": "gitdir: nowhere"})
    assert not migrated(written_with(tmp_path, TWO), source=folder).report.ok


def test_source_that_was_ported_is_left_to_its_hooks(tmp_path, clone):
    clone.commit(ONE)
    clone.commit({"net.py": net("return x + self.c", init="self.c = 1")})
    with modelarchive.testing.scoped_hooks():

        @modelarchive.register_module_loader("net.Net")
        def _(module):
            module.state["c"] = module.state.pop("a")

        new = migrated(written_with(tmp_path, ONE), source=clone.folder)
    assert new.assert_comes_back().c == 1
