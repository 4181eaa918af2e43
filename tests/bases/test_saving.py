"""An archive with a base costs what changed, and gives back every bit."""

import io
import os
from pathlib import Path

import pytest
import torch

import modelarchive
from modelarchive.container.members import ZipMembers
from support.bases import assert_same, pretrained, tuned
from support.repos import repo


def manifest_of(path):
    with modelarchive.open(path) as archive:
        return archive.manifest


def kinds_in(path):
    manifest = manifest_of(path)
    return {
        name: manifest["members"].get(entry["storage"], {"codec": "borrowed"})["codec"]
        for name, entry in manifest["tensors"].items()
    }


@pytest.mark.parametrize("compression", ["zstd", None])
def test_each_tensor_is_borrowed_or_a_difference_or_alone(tmp_path, compression):
    old = pretrained(rows=5000)
    modelarchive.save(old, tmp_path / "old", compression=compression)
    new = {
        "any_name": old["embed"],
        "model.body": tuned(old, "body")["body"],
        "head": pretrained(rows=5000, seed=9)["head"],
        "added": torch.arange(9),
        "empty": torch.zeros(0),
    }
    report = modelarchive.save(new, tmp_path / "new", base=tmp_path / "old")
    assert list(kinds_in(tmp_path / "new").values()) == ["borrowed", "delta", *["zstd"] * 3]
    assert report.bases == [str(tmp_path / "old")]
    assert_same(modelarchive.load(tmp_path / "new"), new)


def test_frozen_weights_cost_a_thousandth_at_most(tmp_path):
    old = pretrained(rows=9000)
    modelarchive.save(old, tmp_path / "old")
    modelarchive.save(old, tmp_path / "new", base=tmp_path / "old")
    assert (tmp_path / "new").stat().st_size < sum(t.nbytes for t in old.values()) / 1000


@pytest.mark.parametrize("at", [0, 300_000, -1])
def test_one_changed_bit_is_kept(tmp_path, at):
    old = pretrained(rows=9000)["body"]
    modelarchive.save({"w": old}, tmp_path / "old")
    old.view(-1).view(torch.int32)[at] ^= 1
    modelarchive.save({"w": old}, tmp_path / "new", base=tmp_path / "old")
    assert_same(modelarchive.load(tmp_path / "new"), {"w": old})
    assert (tmp_path / "new").stat().st_size < old.nbytes / 100


@pytest.mark.parametrize("rows", [4000, 4096, 9000])
def test_an_embedding_may_grow_or_shrink(tmp_path, rows):
    whole = pretrained(rows=9000)
    modelarchive.save({"embed": whole["embed"][:5000].clone()}, tmp_path / "old")
    new = {"embed": tuned(whole, "embed")["embed"][:rows].clone()}
    modelarchive.save(new, tmp_path / "new", base=tmp_path / "old")
    assert kinds_in(tmp_path / "new") == {"embed": "delta"}
    assert_same(modelarchive.load(tmp_path / "new"), new)


def test_equal_tensors_do_not_come_to_share_memory(weights):
    body = weights["body"]
    modelarchive.save([body, body.clone(), body[1]], "third.marz", base="new.marz")
    first, second, row = modelarchive.load("third.marz")
    first += 1
    assert_same([second, row], [body, body[1] + 1])


def test_a_base_that_is_of_no_use_is_not_needed(weights):
    report = modelarchive.save(pretrained(seed=5), "other.marz", base="old.marz")
    assert "stands alone" in str(report)
    assert (manifest_of("other.marz")["version"], report.bases) == ("1.0", [])


def test_a_chain_ends_after_eight_bases(weights):
    base, lengths = "old.marz", []
    for step in range(10):
        weights = tuned(weights, "head", seed=step)
        lengths.append(len(modelarchive.save(weights, f"{step}.marz", base=base).bases))
        assert_same(modelarchive.load(base := f"{step}.marz"), weights)
    assert lengths == [1, 2, 3, 4, 5, 6, 7, 8, 0, 1]


@pytest.mark.parametrize("base", ["old.marz", "new.marz", "link.marz"])
def test_nothing_is_saved_over_what_it_would_rest_on(weights, base):
    os.symlink("old.marz", "link.marz")
    with pytest.raises(ValueError, match="would need as a base"):
        modelarchive.save(weights, "old.marz", base=base)
    assert_same(modelarchive.load("new.marz"), weights)


def test_a_base_that_cannot_be_one_is_refused(weights):
    torch.save(weights, "old.pt")
    with pytest.raises(modelarchive.UnsupportedFormatError, match="Migrate it first"):
        modelarchive.save(weights, "third.marz", base="old.pt")
    with pytest.raises(FileNotFoundError, match=r"gone\.marz"):
        modelarchive.save(weights, "third.marz", base="gone.marz")
    with pytest.raises(ValueError, match="compression=None"):
        modelarchive.save(weights, "third.marz", base="old.marz", compression=None)
    assert not os.path.exists("third.marz")


def test_one_tensor_reads_only_its_part_of_the_base(weights, monkeypatch):
    read, read_piece = [], ZipMembers.read_piece

    def watched(members, name, *rest):
        read.append((members.input.name, name))
        return read_piece(members, name, *rest)

    with modelarchive.open("new.marz") as archive:
        names = list(archive.tensors)
        monkeypatch.setattr(ZipMembers, "read_piece", watched)
        assert_same(archive.tensors[names[-1]], weights["head"])
    assert read == [("new.marz", "tensors/head"), ("old.marz", "tensors/head")]


def test_migrate_stands_alone_unless_it_is_given_a_base(weights):
    torch.save(weights, "new.pt")
    modelarchive.migrate("new.pt", "again.marz", base="old.marz")
    assert kinds_in("again.marz") == kinds_in("new.marz")
    modelarchive.migrate("new.marz", "alone.marz")
    modelarchive.migrate("old.marz", "backwards.marz", base="alone.marz")
    for new in ("old.marz", "./old.marz"):
        with pytest.raises((ValueError, modelarchive.ArchiveError), match=r"old\.marz"):
            modelarchive.migrate("new.marz", new)
    assert_same(modelarchive.load("new.marz"), weights)
    os.remove("old.marz")
    assert_same(modelarchive.load("alone.marz"), weights)
    assert_same(modelarchive.load("backwards.marz"), pretrained())


def test_file_objects_serve_as_both(weights):
    old, new = io.BytesIO(Path("old.marz").read_bytes()), io.BytesIO()
    modelarchive.save(weights, new, base=old)
    assert_same(modelarchive.load(io.BytesIO(new.getvalue()), base="old.marz"), weights)


def test_the_commands_show_and_follow_the_base(weights, run):
    assert "old.marz, with the seal" in run("inspect", "new.marz").stdout
    assert "It needs old.marz, which is undamaged" in run("verify", "new.marz").stdout
    assert "old.marz: new.marz" in run("verify", ".").stdout
    assert run("verify", ".", "--json")["needed"] == {"old.marz": ["new.marz"]}
    os.mkdir("runs")
    torch.save(weights, "runs/a.pt")
    run("migrate", "runs", "--out", "kept/small", "--base", "old.marz")
    assert manifest_of("kept/small/a.marz")["base"]["path"] == "../../old.marz"
    assert_same(modelarchive.load("kept/small/a.marz"), weights)
    os.rename("old.marz", "moved.marz")
    assert "old.marz" in run("verify", "new.marz", status=1).stdout
    run("verify", "new.marz", "--base", "moved.marz")
    run("export", "new.marz", "exported", "--base", "moved.marz")
    assert "No differences" in run("diff", "new.marz", "new.marz", "--base", "moved.marz").stdout


NET = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(32, 32), nn.Linear(32, 2))
"""


@pytest.mark.slow
def test_the_check_replays_through_the_base_and_the_source_is_whole(tmp_path):
    with repo(tmp_path / "repo", {"net.py": NET}) as imported:
        net, x = imported("net").Net(), torch.ones(32)
        modelarchive.save(net, tmp_path / "old")
        net[1].reset_parameters()
        report = modelarchive.save(net, tmp_path / "new", base=tmp_path / "old", examples=[x])
    assert report.verified
    assert report.bases
    assert modelarchive.verify(tmp_path / "new", trust=True).verified
    (tmp_path / "old").unlink()
    with modelarchive.open(tmp_path / "new") as archive:
        assert "class Net" in "".join(archive.sources.values())
