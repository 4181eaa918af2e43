"""A torch.package gives its source and its objects."""

import io
import sys

import pytest
import torch
from torch import nn
from torch.package import PackageExporter, PackageImporter

import modelarchive
from support.traced import edited, round_trip, sources

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = torch.tensor([[1.5, -2.0, 3.0], [0.5, 4.0, -6.0]])
NET = """\
import importlib.resources

import numpy
import torch
import torch_package_importer
from plots.charts import draw

from .scale import SCALE


class Net(torch.nn.Linear):
    def forward(self, x):
        shift = float(torch_package_importer.load_text("zoo", "shift.txt"))
        return super().forward(x) * SCALE + shift

    def show(self):
        draw(self)


class Table:
    def __reduce_package__(self, exporter):
        exporter.save_text("tables", "words.txt", "cat dog")
        return read_table, ("words.txt",)


def read_table(importer, name):
    return importer.load_text("tables", name).split()
"""


def package(fill, mocked=(), **options):
    file = io.BytesIO()
    with PackageExporter(file, **options) as exporter:
        exporter.intern("zoo.**")
        exporter.mock(mocked)
        exporter.extern("**")
        fill(exporter)
    file.seek(0)
    return file


def add_source(exporter):
    for name in ("zoo", "plots"):
        exporter.save_source_string(name, "", is_package=True)
    exporter.save_source_string("plots.charts", "draw = print\n")
    exporter.save_source_string("zoo.scale", "SCALE = 3\n")
    exporter.save_source_string("zoo.net", NET)
    exporter.save_text("zoo", "shift.txt", "0.5")


@pytest.fixture(scope="module")
def packaged():
    """A model of packaged classes, and a package that holds it."""
    importer = PackageImporter(package(add_source))
    code = importer.import_module("zoo.net")
    model = code.Net(3, 2)
    model.table = code.Table()

    def fill(exporter):
        exporter.save_pickle("model", "model.pkl", model)
        exporter.save_text("zoo", "shift.txt", "0.5")

    return model, package(
        fill, "plots.**", importer=(importer, torch.package.sys_importer)
    ).getvalue()


def test_source_resources_and_objects(packaged):
    model, data = packaged
    assert sources(io.BytesIO(data))["zoo.net"] == NET
    loaded = modelarchive.load(io.BytesIO(data), trust=True)
    for module in (loaded, round_trip(loaded)):
        torch.testing.assert_close(module(X), model(X))
        assert module.table == ["cat", "dog"]
    assert not {"zoo", "plots"} & sys.modules.keys()


def test_mocked_modules_stay_mocked(packaged):
    report = modelarchive.migrate(io.BytesIO(packaged[1]), dry_run=True)
    assert any("mocks plots" in note for note in report.notes)
    with pytest.raises(NotImplementedError, match=r"plots\.charts\.draw"):
        modelarchive.load(io.BytesIO(packaged[1]), trust=True).show()


def test_extern_modules_are_requirements(packaged):
    new = io.BytesIO()
    modelarchive.migrate(io.BytesIO(packaged[1]), new)
    new.seek(0)
    with modelarchive.open(new) as archive:
        assert {"numpy", "torch"} <= set(archive.manifest["requirements"])


def test_several_pickles_with_graphs_and_scripts_share_their_storages(monkeypatch):
    monkeypatch.setattr(torch.package.package_exporter, "_gate_torchscript_serialization", False)
    layer = nn.Linear(3, 2)
    models = [layer, torch.fx.symbolic_trace(nn.Sequential(layer)), torch.jit.script(layer)]

    def fill(exporter):
        for index, model in enumerate(models):
            exporter.save_pickle("models", f"{index}.pkl", model)
        exporter.save_binary("models", "not.bin", b"\x80\x03 no pickle.")

    loaded = modelarchive.load(package(fill), trust=True)
    assert list(loaded) == ["models/0.pkl", "models/1.pkl", "models/2.pkl"]
    assert len({next(model.parameters()).data_ptr() for model in loaded.values()}) == 1
    for model in loaded.values():
        torch.testing.assert_close(model(X), layer(X))


def test_a_package_of_source_alone_says_so():
    with pytest.raises(modelarchive.UnsupportedFormatError, match="no pickled object"):
        modelarchive.load(package(add_source), trust=True)


def test_a_damaged_pickle_is_not_taken_for_a_resource(packaged):
    def cut(name, data):
        return data[:-9] if name.endswith(".pkl") else data

    with pytest.raises(modelarchive.CorruptArchiveError, match="truncated"):
        modelarchive.load(edited(io.BytesIO(packaged[1]), cut), trust=True)
