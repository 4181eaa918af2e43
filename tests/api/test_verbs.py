"""`save`, `load`, `open`, `verify` and `migrate`, as a user meets them."""

import collections
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from torch import nn

import modelarchive
from modelarchive.api.destination import archive_name
from support.hooks import ACME_1, installed
from support.objects import assert_same, saved
from support.repos import CORPUS, repo

NET = {
    "models/__init__.py": "from .net import Net",
    "models/net.py": """
        from torch import nn
        from . import blocks

        SCALE = 3

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.encoder = nn.Sequential(nn.Linear(2, 2), blocks.Scale())

            def forward(self, x):
                return self.encoder(x)
    """,
    "models/blocks.py": """
        from torch import nn
        import models.net

        class Scale(nn.Module):
            def forward(self, x):
                return x * models.net.SCALE
    """,
}


@pytest.fixture
def archived(tmp_path):
    """An archive whose repo is gone, with an input and the output that it gave."""
    x = torch.randn(3, 2)
    with repo(tmp_path / "repo", NET) as imported:
        model = imported("models").Net()
        modelarchive.save(model, tmp_path / "net.marz", metadata={"epoch": np.int64(3)})
        return tmp_path / "net.marz", x, model(x)


def test_the_archived_source_is_used_whatever_the_host_has(archived, tmp_path):
    path, x, wanted = archived
    with repo(tmp_path / "host", {k: v.replace("= 3", "= 5") for k, v in NET.items()}) as imported:
        assert imported("models.net").SCALE == 5
        assert torch.equal(modelarchive.load(path, trust=True)(x), wanted)
        assert imported("models.net").SCALE == 5


def test_open_shows_the_manifest_tensors_and_source(archived):
    with modelarchive.open(archived[0]) as archive:
        assert archive.manifest["metadata"] == {"epoch": 3}
        assert "torch" in archive.manifest["requirements"]
        assert list(archive.tensors) == ["encoder.0.weight", "encoder.0.bias"]
        assert archive.tensors["encoder.0.weight"].numpy().shape == (2, 2)
        assert "class Scale" in archive.sources["models.blocks"]
        assert "encoder" in archive._repr_html_()
        with pytest.raises(KeyError, match=r"Did you mean 'encoder\.0\.bias'"):
            archive.tensors["encoder.bias"]
    with pytest.raises(ValueError, match="closed"):
        archive.tensors["encoder.0.bias"]


def test_tensors_have_the_names_of_the_model_not_the_optimizer():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    state = {"optimizer": torch.optim.SGD(model.parameters(), 0.1), "model": model}
    state |= {"a.b": torch.ones(1), "a": {"b": torch.zeros(1)}}
    with modelarchive.open(saved(state)) as archive:
        assert list(archive.tensors) == ["model.0.weight", "model.1.weight", "a.b", "a.b_2"]


def test_numpy_reads_an_uncompressed_archive():
    model = nn.Sequential(nn.Linear(2, 3))
    arrays = np.load(saved(model, compression=None))
    assert np.array_equal(arrays["tensors/0.weight"], model[0].weight.detach())


class Pipe(io.RawIOBase):
    """Moves a few bytes at a time, and cannot seek."""

    def __init__(self):
        self.held = bytearray()

    def write(self, data):
        self.held += data[:1000]
        return len(data[:1000])

    def readinto(self, target):
        count = min(len(target), len(self.held), 1000)
        target[:count] = self.held[:count]
        del self.held[:count]
        return count


def test_unseekable_file_objects():
    pipe, tensor = Pipe(), torch.randn(3000)
    assert modelarchive.save(tensor, pipe).path is None
    assert_same(modelarchive.load(pipe), tensor)
    assert not pipe.closed


def test_a_file_object_is_read_from_where_it_stands(tmp_path):
    with open(tmp_path / "both", "w+b") as file:
        file.write(b"header")
        modelarchive.save(torch.ones(2), file)
        file.seek(6)
        assert modelarchive.load(file).tolist() == [1, 1]


def test_mmap_maps_privately_and_names_its_remedy(tmp_path):
    path = tmp_path / "x.marz"
    modelarchive.save(torch.ones(5000), path)
    with pytest.raises(modelarchive.UnsupportedFormatError, match="compression=None"):
        modelarchive.load(path, mmap=True)
    plain = modelarchive.migrate(path, compression=None).path
    modelarchive.load(plain, mmap=True).zero_()
    assert modelarchive.load(plain, mmap=True).sum() == 5000


def test_strip_leaves_the_live_object_alone():
    model = nn.Linear(2, 2)
    with open(os.devnull) as model.log:
        back = modelarchive.load(saved(model, strip=["log"]))
        assert (hasattr(back, "log"), hasattr(model, "log")) == (False, True)


def test_verify_reports_damage_by_member(archived):
    path = archived[0]
    report = modelarchive.verify(path)
    assert (bool(report), report.verified, report.path) == (True, False, path)
    data = bytearray(path.read_bytes())
    data[data.index(b"SCALE = 3") + 8] ^= 1
    path.write_bytes(data)
    report = modelarchive.verify(path)
    assert not report.ok
    assert "src/models/net.py" in report.problems[0]
    assert json.loads(report.to_json())["problems"] == report.problems
    assert "FAILED" in str(report)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x.pt", "x.marz"),
        ("x.marz", "x.migrated.marz"),
        ("a.b/checkpoint.pth.tar", "a.b/checkpoint.marz"),
        ("x.pkl.gz", "x.marz"),
        ("model-0.5", "model-0.5.marz"),
        ("net.v2.ckpt", "net.v2.marz"),
        ("runs/.pt", "runs/.pt.marz"),
    ],
)
def test_the_name_that_migrate_chooses(old, new):
    assert archive_name(old) == new


def test_migrate_never_alters_or_overwrites(tmp_path):
    old = tmp_path / "model.pt"
    shutil.copy(CORPUS / "torch1.0-nn-cnn" / "model.pt", old)
    before = old.read_bytes()
    assert modelarchive.migrate(old, dry_run=True).path is None
    assert os.listdir(tmp_path) == ["model.pt"]
    assert [modelarchive.migrate(old).path.name for _ in "12"] == ["model.marz", "model_2.marz"]
    (tmp_path / "link").symlink_to(old)
    for same in (old, tmp_path / "link"):
        with pytest.raises(ValueError, match="never alters"):
            modelarchive.migrate(old, same)
    assert old.read_bytes() == before
    assert "original/graph.pkl" in zipfile.ZipFile(tmp_path / "model.marz").namelist()


def test_migrating_twice_changes_nothing(tmp_path):
    case = CORPUS / "torch1.1-grid-sample"
    first = modelarchive.migrate(case / "model.pt", tmp_path / "a.marz", source=case / "src")
    second = modelarchive.migrate(first.path)
    assert (bool(first.changes), second.changes) == (True, [])
    assert second.path.read_bytes() == first.path.read_bytes()
    assert "<ins>" in first._repr_html_()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda p: modelarchive.save(str(p), nn.ReLU()), TypeError, "object first"),
        (lambda p: modelarchive.save(1, p, compression="gzip"), ValueError, '"zstd" or None'),
        (lambda p: modelarchive.save(1, p, check=True), ValueError, "examples"),
        (lambda p: modelarchive.save(1, p, metadata={"a": {1}}), modelarchive.CaptureError, "set"),
        (lambda p: modelarchive.load(p), FileNotFoundError, "x.marz"),
        (lambda p: modelarchive.load(b"PK"), TypeError, "BytesIO"),
        (lambda p: modelarchive.load(p.parent), modelarchive.UnsupportedFormatError, "folder"),
        (lambda p: modelarchive.load(p, saved_with="old"), ValueError, "torch==1.1.0"),
        (lambda p: modelarchive.load(p, source=p), FileNotFoundError, "source="),
        (lambda p: modelarchive.migrate(saved(1)), ValueError, "new="),
    ],
)
def test_mistakes_are_explained_and_write_nothing(tmp_path, call, error, words):
    with pytest.raises(error, match=words):
        call(tmp_path / "x.marz")
    assert os.listdir(tmp_path) == []


def test_a_new_hook_does_not_replace_a_loaded_one(monkeypatch):
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "next_id", 0)
    file = saved(nn.utils.spectral_norm(nn.Linear(2, 2)))
    torch.utils.hooks.RemovableHandle.next_id = 0
    model = modelarchive.load(file)
    model.register_forward_pre_hook(print)
    assert len(model._forward_pre_hooks) == 2


def test_an_object_that_is_needed_to_make_itself_is_refused_by_its_place():
    looped = collections.OrderedDict()
    looped.__reduce_ex__ = lambda protocol: (list, ((looped,),))
    with pytest.raises(modelarchive.CaptureError, match="loop cannot be stored"):
        saved({"loop": looped})


def test_errors_cross_processes_whole():
    error = pickle.loads(pickle.dumps(modelarchive.MigrationError("What.", ["a", "b"], "Do.")))
    assert (error.problems, str(error)) == (["a", "b"], "What.\n  - a\n  - b\nDo.")


def test_every_public_name_exists():
    assert all(hasattr(modelarchive, name) for name in modelarchive.__all__)


def test_heavy_libraries_are_imported_only_when_needed(archived):
    program = f"""
import sys, modelarchive
assert not {{"torch", "numpy"}} & set(sys.modules)
modelarchive.load({str(archived[0])!r}, trust=True)
assert not {{"libcst", "fissix", "rich"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_requirement_that_is_not_installed_is_named_with_its_release(tmp_path):
    net = "import acme\nclass Net:\n    def __call__(self, x):\n        return acme.scale(x)\n"
    with installed(tmp_path, "1.0", ACME_1), repo(tmp_path / "repo", {"net.py": net}) as load:
        modelarchive.save(load("net").Net(), tmp_path / "net.marz", carry=False)
    with pytest.raises(modelarchive.MigrationError, match=r"pip install acme==1\.0"):
        modelarchive.load(tmp_path / "net.marz", trust=True)
