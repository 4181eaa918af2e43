"""A base is known by its content. What is not it is an error, never other weights."""

import io
import os
import random
import shutil
from pathlib import Path

import pytest

import modelarchive
from modelarchive import CorruptArchiveError, container
from modelarchive.container.recovery import salvage
from modelarchive.files.inputs import open_input
from support.bases import assert_same, pretrained, tuned
from support.container import everything, flipped, input_of, middle, with_manifest


def test_it_is_found_at_its_path_then_beside_then_where_the_user_says(weights):
    os.makedirs("tree/runs")
    shutil.copy("old.marz", "tree")
    modelarchive.save(weights, "tree/runs/new.marz", base="tree/old.marz")
    os.rename("tree", "moved")
    assert_same(modelarchive.load("moved/runs/new.marz"), weights)
    os.rename("moved/old.marz", "moved/runs/old.marz")
    modelarchive.save(pretrained(seed=7), "moved/old.marz")
    assert_same(modelarchive.load("moved/runs/new.marz"), weights)
    os.remove("moved/runs/old.marz")
    assert_same(modelarchive.load("moved/runs/new.marz", base="old.marz"), weights)


def test_links_to_either_file_may_change(weights):
    os.symlink("old.marz", "latest.marz")
    modelarchive.save(weights, "third.marz", base="latest.marz")
    os.remove("latest.marz")
    os.mkdir("far")
    os.symlink("../third.marz", "far/best.marz")
    assert_same(modelarchive.load("far/best.marz"), weights)


def test_a_chain_that_was_renamed_takes_a_list(weights):
    modelarchive.save(last := tuned(weights, "body"), "last.marz", base="new.marz")
    os.rename("old.marz", "a")
    os.rename("new.marz", "b")
    with pytest.raises(CorruptArchiveError, match=r"b needs its base, old\.marz"):
        modelarchive.load("last.marz", base="b")
    assert_same(modelarchive.load("last.marz", base=["a", "b"]), last)


def damage(path, member):
    data = Path(path).read_bytes()
    Path(path).write_bytes(flipped(data, middle(data, member)))


MISHAPS = {
    "missing": lambda: os.remove("old.marz"),
    "replaced": lambda: (
        os.remove("old.marz"),
        modelarchive.save(tuned(pretrained(), "body"), "old.marz"),
    ),
    "replaced by its dependent": lambda: shutil.copy("new.marz", "old.marz"),
    "no archive": lambda: Path("old.marz").write_text("text"),
    "a pipe": lambda: (os.remove("old.marz"), os.mkfifo("old.marz")),
    "truncated": lambda: os.truncate("old.marz", 9000),
    "damaged where it is borrowed": lambda: damage("old.marz", "tensors/body"),
    "damaged in a counterpart": lambda: damage("old.marz", "tensors/head"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_names_the_base(weights, mishap):
    MISHAPS[mishap]()
    with pytest.raises(CorruptArchiveError, match=r"old\.marz"):
        modelarchive.load("new.marz")
    with pytest.raises(CorruptArchiveError, match=r"old\.marz"):
        modelarchive.migrate("new.marz", "alone.marz")
    assert "old.marz" in modelarchive.verify("new.marz").problems[0]
    assert not os.path.exists("alone.marz")


def test_urls(weights, s3, site):
    options = {"storage_options": s3}
    modelarchive.migrate("old.marz", "s3://models/bases/old.marz", **options)
    new = "s3://models/bases/runs/new.marz"
    modelarchive.save(weights, new, base="s3://models/bases/old.marz", **options)
    assert_same(modelarchive.load(new, **options), weights)
    site.files |= {name: Path(name).read_bytes() for name in ("old.marz", "new.marz")}
    assert_same(modelarchive.load(site.access("http", "new.marz")[0]), weights)


def test_a_file_never_leads_to_another_host(weights, site):
    site.files["far.marz"], url = Path("old.marz").read_bytes(), site.access("http", "far.marz")[0]
    modelarchive.save(weights, "third.marz", base=url)
    site.requests.clear()
    with pytest.raises(CorruptArchiveError, match=url):
        modelarchive.load("third.marz")
    assert site.requests == []
    assert_same(modelarchive.load("third.marz", base=url), weights)


def small_pair():
    old, new = io.BytesIO(), io.BytesIO()
    modelarchive.save(pretrained(rows=4), old)
    modelarchive.save(tuned(pretrained(rows=4), "head"), new, base=io.BytesIO(old.getvalue()))
    assert b'"delta"' in new.getvalue()
    return {"old": old.getvalue(), "new": new.getvalue()}


def opened(pair):
    return open_input(io.BytesIO(pair["new"]), base=io.BytesIO(pair["old"]))


@pytest.mark.parametrize("flips", [150, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize("side", ["old", "new"])
def test_a_flipped_bit_is_harmless_or_reported(side, flips):
    pair, rng = small_pair(), random.Random(0)
    with opened(pair) as input:
        expected = everything(container.read_contents(input))
    for position in rng.sample(range(len(pair[side])), flips or len(pair[side])):
        with opened(pair | {side: flipped(pair[side], position, bit=rng.randrange(8))}) as input:
            assert container.find_damage(input), position
            try:
                found = everything(container.read_contents(input))
            except CorruptArchiveError:
                continue
        assert found == expected, position


LIES = {
    "no feature": lambda m: m["required_features"].clear(),
    "no base": lambda m: m.pop("base"),
    "an absolute path": lambda m: m["base"].update(path="/old.marz"),
    "a URL as its path": lambda m: m["base"].update(path="memory://old.marz"),
    "a size": lambda m: m["base"]["blobs"]["tensors/body"].update(nbytes=2**50),
    "a blob": lambda m: m["base"]["blobs"]["tensors/body"].update(blob="graph.pkl"),
    "a counterpart": lambda m: m["members"]["tensors/head"].update(against="tensors/none"),
    "no counterpart": lambda m: m["members"]["tensors/head"].pop("against"),
    "a codec": lambda m: m["members"]["tensors/head"].update(codec="zstd"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_manifest_that_lies_is_refused(weights, lie):
    Path("new.marz").write_bytes(with_manifest(Path("new.marz").read_bytes(), LIES[lie]))
    with pytest.raises(CorruptArchiveError):
        modelarchive.load("new.marz")
    assert not modelarchive.verify("new.marz").ok


def salvaged(*copies):
    report = salvage([input_of(data) for data in copies], file := io.BytesIO())
    return file.getvalue(), report


@pytest.mark.parametrize("side", ["old", "new"])
def test_salvage_gives_back_the_very_archive_and_needs_no_base(side):
    data = small_pair()[side]
    copies = [flipped(data, middle(data, name)) for name in ("tensors/head", "graph.pkl")]
    for damaged in (copies, [data[: data.rindex(b'{"seal"')]]):
        mended, report = salvaged(*damaged)
        assert (mended, report.problems) == (data, [])


def test_salvage_says_what_labels_cannot_give():
    data = small_pair()["new"]
    damaged = bytearray(data[: data.rindex(b'{"seal"')])
    damaged[60:200] = bytes(140)
    with pytest.raises(CorruptArchiveError, match="what it is a difference from"):
        salvaged(bytes(damaged))
