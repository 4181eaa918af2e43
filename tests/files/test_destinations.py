"""Where the verbs write, and what they refuse to write over."""

import io
import json
import os
import subprocess
import sys
import zipfile

import fsspec
import pytest
import s3fs
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

import modelarchive
from modelarchive.distributed import ArchiveWriter
from support.formats import torch_saved
from support.objects import assert_same

STATE = {"w": torch.arange(6.0)}
OLD = torch_saved(STATE)


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.pt").write_bytes(OLD)
    return tmp_path / "a.pt"


def flags(option, options):
    return [
        word for key, value in options.items() for word in (option, f"{key}={json.dumps(value)}")
    ]


LOCAL_SPELLINGS = [
    "./a.pt",
    "folder/../a.pt",
    "soft.pt",
    "hard.pt",
    "file://{}/a.pt",
    "file://{}//folder/../a.pt",
    "local://{}/a.pt",
    "file://a.pt",
    "file://~/a.pt",
    "simplecache::file://{}/a.pt",
    "filecache::local://{}/soft.pt",
]


@pytest.mark.parametrize("spelling", LOCAL_SPELLINGS)
def test_no_spelling_of_a_path_lets_migrate_overwrite_its_input(old, run, spelling):
    os.mkdir("folder")
    os.symlink("a.pt", "soft.pt")
    os.link("a.pt", "hard.pt")
    other = spelling.format(old.parent)
    for pair in (("a.pt", other), (other, "a.pt")):
        with pytest.raises(ValueError, match="never alters"):
            modelarchive.migrate(*pair)
        assert "never alters" in run("migrate", *pair, "--force", status=2).stderr
    assert old.read_bytes() == OLD


@pytest.mark.parametrize(
    "other",
    [
        "s3a://models/same.pt",
        "s3://models/same.pt/",
        "simplecache::s3://models/same.pt",
        "dir://same.pt",
    ],
)
def test_no_spelling_of_an_object_lets_migrate_overwrite_its_input(s3, other):
    store, url = s3fs.S3FileSystem(**s3), "s3://models/same.pt"
    store.pipe_file(url, OLD)
    options = {"s3": s3, "dir": {"path": "models", "fs": store}}
    for pair in ((url, other), (other, url)):
        with pytest.raises(ValueError, match="never alters"):
            modelarchive.migrate(*pair, storage_options=options)
    with store.open(url) as stream, pytest.raises(ValueError, match="never alters"):
        modelarchive.migrate(stream, other, storage_options=options)
    assert store.cat_file(url) == OLD


def test_a_file_is_known_under_another_servers_name_for_it(old, site, s3):
    store = s3fs.S3FileSystem(**s3)
    store.pipe_file("models/signed.pt", OLD)
    site.files["a.pt"] = OLD
    renamed = s3 | {"endpoint_url": s3["endpoint_url"].replace("127.0.0.1", "localhost")}
    for source, new, options in (
        (f"{site.url}/a.pt", old, None),
        (store.sign("models/signed.pt"), "s3://models/signed.pt", None),
        ("s3://models/signed.pt", "s3://models/signed.pt", renamed),
    ):
        with pytest.raises(ValueError, match="never alters"):
            modelarchive.migrate(source, new, storage_options=options, destination_options=s3)
    assert old.read_bytes() == store.cat_file("models/signed.pt") == OLD


def test_the_same_name_on_another_server_is_another_file(site, s3):
    site.files["twin.pt"] = OLD
    url, options = site.access("s3", "twin.pt")
    s3fs.S3FileSystem(**s3).mkdir("bucket")
    modelarchive.migrate(url, url, storage_options=options, destination_options=s3)
    assert_same(modelarchive.load(url, storage_options=s3), STATE)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_parts_of_an_input_are_not_overwritten(old):
    with zipfile.ZipFile("all.zip", "w") as bundle:
        bundle.write("a.pt")
    old.with_name("index.json").write_text(json.dumps({"weight_map": {"w": "a.pt"}}))
    dcp.save(STATE, storage_writer=ArchiveWriter("step"))
    pairs = [("zip://a.pt::file://all.zip", "all.zip"), ("index.json", "a.pt")]
    pairs += [("step", file) for file in old.with_name("step").iterdir()]
    for source, new in pairs:
        with pytest.raises(ValueError, match="never alters"):
            modelarchive.migrate(source, new)
    with pytest.raises(ValueError, match="never alters"):
        modelarchive.migrate("zip://a.pt", "all.zip", storage_options={"fo": "all.zip"})


def test_the_command_replaces_only_archives_and_empty_files(old, run):
    other = old.with_name("b.pt")
    other.write_bytes(precious := torch_saved({"w": torch.ones(1)}))
    os.symlink("b.pt", "link.marz")
    for new in ("b.pt", "link.marz", other.as_uri(), "missing/../b.pt"):
        assert "--force" in run("migrate", "a.pt", new, status=2).stderr
    run("migrate", "a.pt", "b.pt", "--dry-run")
    assert other.read_bytes() == precious
    run("migrate", "a.pt", "b.pt", "--force")
    archive = other.read_bytes()
    for before in (b"", archive, archive[:200]):
        other.write_bytes(before)
        run("migrate", "a.pt", "b.pt")
        assert_same(modelarchive.load(other), STATE)


def test_the_command_spares_an_object_too_and_takes_options_for_each_side(old, run, site, s3):
    store, url = s3fs.S3FileSystem(**s3), "s3://models/precious.pt"
    store.pipe_file(url, b"precious")
    site.files["a.pt"] = OLD
    words = ["migrate", f"{site.url}/a.pt", url, *flags("--destination-option", s3)]
    words += flags("--storage-option", {"headers": {"X-Key": "k"}})
    assert "--force" in run(*words, status=2).stderr
    assert store.cat_file(url) == b"precious"
    run(*words, "--force")
    run(*words)
    assert_same(modelarchive.load(url, storage_options=s3), STATE)
    assert {request.headers["X-Key"] for request in site.requests} == {"k"}


def test_nothing_is_sent_to_the_web(old, run, site):
    modelarchive.save(STATE, "a.marz")
    site.files = {"a.pt": OLD, "a.marz": old.with_name("a.marz").read_bytes()}
    for url in (f"{site.url}/b.marz", f"simplecache::{site.url}/b.marz"):
        with pytest.raises(OSError, match="only read"):
            modelarchive.save(STATE, url)
        for words in (("migrate", "a.pt"), ("export", "a.pt"), ("salvage", "a.marz", "--out")):
            assert "only read" in run(*words, url, status=6).stderr
    assert not site.requests
    for words in (("migrate", f"{site.url}/a.pt?download=1"), ("salvage", f"{site.url}/a.marz")):
        assert "Say where to write" in run(*words, status=2).stderr
    assert {request.method for request in site.requests} == {"GET"}
    assert sorted(os.listdir()) == ["a.marz", "a.pt"]


def test_export_and_salvage_spare_their_input(old, run):
    modelarchive.save(STATE, "a.marz")
    before = old.with_name("a.marz").read_bytes()
    for name in ("a.marz", "file://a.marz", "simplecache::file://a.marz", "zip://x::file://a.marz"):
        mode = flags("--destination-option", {"zip": {"mode": "w"}})
        run("salvage", "a.marz", "--out", name, *mode, status=6)
        run("export", "a.marz", name, *mode, status=6)
    assert "not empty" in run("export", "a.marz", ".", status=2).stderr
    assert old.with_name("a.marz").read_bytes() == before


def test_export_to_a_url(old, run, s3):
    memory = f"memory://{old.parent.name}/out"
    for url, options in (("s3://models/out", s3), (memory, {}), (f"file://{old.parent}/out", {})):
        words = ["export", "a.pt", url, *flags("--destination-option", options)]
        assert run(*words, "--json")["path"] == url
        store, path = fsspec.core.url_to_fs(url, **options)
        assert_same(safetensors.torch.load(store.cat_file(f"{path}/model.safetensors")), STATE)
        assert b"torch" in store.cat_file(f"{path}/requirements.txt")
        assert "not empty" in run(*words, status=2).stderr
    assert sorted(os.listdir()) == ["a.pt", "out"]


def test_a_broken_upload_is_a_failure(old, run, monkeypatch):
    def broken(*arguments):
        raise BrokenPipeError

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "put_file", broken)
    for verb in ("migrate", "export"):
        result = run(verb, "a.pt", f"memory://{old.parent.name}/out", status=6)
        assert f"{old.parent.name}/out" in result.stderr


@pytest.mark.parametrize("verb", ["inspect", "audit", "verify"])
def test_a_signature_is_not_printed(run, site, verb):
    modelarchive.save(STATE, file := io.BytesIO())
    site.files["a.marz"] = file.getvalue()
    for more in ([], ["--json"]):
        result = run(verb, f"{site.url}/a.marz?signature=hush", *more)
        assert "hush" not in str(result if more else result.output)


AT_EXIT = """import atexit, json, sys, torch, modelarchive
state, options = {"w": torch.arange(3e6)}, json.loads(sys.argv[1])
atexit.register(modelarchive.save, state, "s3://models/last.marz", storage_options=options)
atexit.register(modelarchive.save, state, sys.argv[2], compression=None)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="fsspec cannot start its thread at exit")
def test_saving_while_python_exits(s3, tmp_path):
    # A host's name is looked up in a thread, and a number is not.
    named = s3 | {"endpoint_url": s3["endpoint_url"].replace("127.0.0.1", "localhost")}
    command = [sys.executable, "-c", AT_EXIT, json.dumps(named), tmp_path / "last.marz"]
    assert "Error" not in subprocess.run(command, capture_output=True, text=True).stderr
    for file in ("s3://models/last.marz", tmp_path / "last.marz"):
        assert_same(modelarchive.load(file, storage_options=s3), {"w": torch.arange(3e6)})


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_distributed_checkpoint_takes_options_by_protocol(s3):
    options = {"s3": s3, "https": {"headers": {}}}
    for _ in "12":
        dcp.save(STATE, storage_writer=ArchiveWriter("s3://models/filed", storage_options=options))
    assert_same(modelarchive.load("s3://models/filed", storage_options=options), STATE)
    assert len(s3fs.S3FileSystem(**s3).ls("models/filed", refresh=True)) == 2
