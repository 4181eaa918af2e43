"""Replacing a base, or losing it during a save, costs no model."""

import io
import os
import re
import shutil
from pathlib import Path

import pytest
import torch

import modelarchive
from modelarchive.api import bases
from support.bases import assert_same, pretrained, tuned
from support.container import flipped, middle


def migrate_over(weights, path):
    torch.save(weights, "other.pt")
    modelarchive.migrate("other.pt", path)


WRITERS = {
    "save": modelarchive.save,
    "async_save": lambda weights, path: modelarchive.async_save(weights, path).result(),
    "migrate": migrate_over,
    "a URL": lambda weights, path: modelarchive.save(weights, Path(path).absolute().as_uri()),
    "a link": lambda weights, path: (os.symlink(path, "link"), modelarchive.save(weights, "link")),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_needed_base_is_not_replaced_and_the_new_model_is_kept(weights, writer):
    with pytest.raises(ValueError, match=r"is the base of new\.marz\.") as refusal:
        WRITERS[writer](pretrained(seed=3), "old.marz")
    assert_same(modelarchive.load("new.marz"), weights)
    spare = re.search(r"is at (.*) instead", str(refusal.value))[1]
    assert_same(modelarchive.load(spare), pretrained(seed=3))


def test_a_base_that_was_renamed_is_still_needed(weights):
    os.rename("old.marz", "previous.marz")
    with pytest.raises(ValueError, match=r"new\.marz"):
        modelarchive.save([], "previous.marz")


def test_what_loses_no_model_is_saved(weights):
    modelarchive.save(pretrained(), "old.marz")
    shutil.copy("old.marz", "copy.marz")
    os.mkfifo("pipe.marz")
    Path("cut.marz").write_bytes(Path("new.marz").read_bytes()[:60])
    modelarchive.save([], "copy.marz")
    assert_same(modelarchive.load("new.marz"), weights)
    modelarchive.save(pretrained(seed=5), "new.marz")
    modelarchive.save([], "old.marz")
    assert modelarchive.load("old.marz") == []


def during_the_save(monkeypatch, event):
    match_all = bases.match_all
    monkeypatch.setattr(bases, "match_all", lambda *given: (event(), match_all(*given))[1])


@pytest.mark.parametrize("lost", ["old.marz", "new.marz"])
def test_a_save_whose_base_goes_meanwhile_stands_alone(weights, monkeypatch, lost):
    during_the_save(monkeypatch, lambda: os.remove(lost))
    report = modelarchive.save(last := tuned(weights, "body"), "last.marz", base="new.marz")
    assert report.bases == []
    assert lost in report.warnings[0]
    assert_same(modelarchive.load("last.marz"), last)


def test_a_file_object_cannot_be_written_again_so_that_is_an_error(weights, monkeypatch):
    during_the_save(monkeypatch, lambda: os.remove("old.marz"))
    with pytest.raises(OSError, match=r"old\.marz was replaced or removed"):
        modelarchive.save(weights, io.BytesIO(), base="old.marz")


def test_a_base_that_is_only_touched_is_kept(weights, monkeypatch):
    during_the_save(monkeypatch, lambda: os.utime("old.marz", (1, 1)))
    assert modelarchive.save(weights, "last.marz", base="old.marz").bases == ["old.marz"]


@pytest.mark.slow
def test_the_base_of_a_damaged_file_is_listed_as_needed(weights, run):
    data = Path("new.marz").read_bytes()
    Path("new.marz").write_bytes(flipped(data, middle(data, "tensors/head")))
    for_people = run("verify", ".", "--html", "page.html", status=1).stdout
    assert "old.marz: new.marz" in for_people
    assert "old.marz: new.marz" in Path("page.html").read_text()
