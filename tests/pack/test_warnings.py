"""Which doubts reach the user, and in what words."""

import re
import warnings
from contextlib import nullcontext

import pytest
import torch

import modelarchive
from modelarchive.releases import Release
from modelarchive.testing import migrate_source, scoped_hooks
from support.capture import (
    X,
    as_if_saved_with,
    net,
    save_from_repo,
    with_prelude,
)
from support.repos import repo, write_files

DOUBTFUL = "torch.multinomial(x.abs(), 1)"
CLASS = "class Net(nn.Module):\n    def forward(self, x):\n        return x\n"
METHOD = CLASS + "    {}def {}(self, x=None):\n        return x is not None and " + DOUBTFUL + "\n"


def said_on_loading(saved):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        saved.load()
    return [str(each.message) for each in caught if each.category is modelarchive.ArchiveWarning]


def migrated(tmp_path, text, **options):
    return as_if_saved_with(save_from_repo(tmp_path, {"net.py": text}), Release("1.4.0"), **options)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (net(f"{DOUBTFUL}; return x"), "warning"),
        (METHOD.format("", "encode"), "warning"),
        (METHOD.format("", "_helper") + "    def encode(self): self._helper()", "warning"),
        (
            net("getattr(Ops, 'f' * 1)(x); return x", f"class Ops:\n    def f(x): {DOUBTFUL}"),
            "warning",
        ),
        (
            "class Base(nn.Module):\n    def forward(self, x): return getattr(self, '_f' * 1)(x)\n"
            f"class Net(Base):\n    def _f(self, x): {DOUBTFUL}; return x",
            "warning",
        ),
        (
            "class Base(nn.ReLU): ...\n"
            f"class Net(Base):\n    def _called_by_torch(self, x): {DOUBTFUL}",
            "warning",
        ),
        (
            "class Base:\n    @classmethod\n    def of(cls, x): return cls(x)\n"
            f"class Box(Base):\n    def __init__(self, x): {DOUBTFUL}\n"
            + net("Box.of(x); return x"),
            "warning",
        ),
        (net("return x", init=f"x = torch.ones(2); {DOUBTFUL}"), "note"),
        (METHOD.format("@classmethod\n    ", "from_config"), "note"),
        (METHOD.format("", "_helper"), None),
        (CLASS + f"class Other(nn.Module):\n    def forward(self, x): return {DOUBTFUL}", None),
        (CLASS + f"def unused(x): return {DOUBTFUL}", None),
    ],
)
def test_a_doubt_counts_by_what_reaches_it(tmp_path, text, outcome):
    saved = migrated(tmp_path, text)
    said = {"warning": saved.report.warnings, "note": saved.report.notes}
    found = [kind for kind, texts in said.items() for text in texts if "same draws" in text]
    assert found == ([outcome] if outcome else [])
    assert said_on_loading(saved) == saved.report.warnings


def test_an_example_makes_its_entry_point_count(tmp_path):
    example = modelarchive.Example((X,), outputs=X, path="_helper")
    saved = migrated(tmp_path, METHOD.format("", "_helper"), examples=[example], check=False)
    assert ["same draws" in text for text in saved.report.warnings] == [True]


def test_one_cause_is_one_warning_with_every_place_and_no_hook_id(tmp_path):
    saved = migrated(tmp_path, net(f"{DOUBTFUL}\n        " * 15 + "return x"))
    [warning] = saved.report.warnings
    assert re.findall(r"net\.py:(\d+)", warning) == [str(line) for line in range(9, 24)]
    assert "[" not in warning
    assert said_on_loading(saved) == [warning]


def test_a_data_attribute_is_not_taken_for_a_tensors_method():
    source = "def f(image):\n    return image.mode == 'RGB'\ndef g(x):\n    m = x.mode\n    m()\n"
    [warning] = migrate_source(source, saved_with="torch==1.7.1").report.warnings
    assert re.findall(r"\.py:(\d+)", warning) == ["4"]


@pytest.mark.filterwarnings("ignore::modelarchive.ArchiveWarning")
@pytest.mark.parametrize(
    ("top", "is_ok"),
    [
        ("from torch.nn import Vanished", True),
        ("from torch.nn import Vanished\nclass Unused(Vanished): ...", True),
        ("from torch.nn import Vanished as relu", False),
        ("relu = nn.Vanished()", False),
    ],
)
def test_ok_means_that_it_loads(tmp_path, monkeypatch, top, is_ok):
    text = net("return relu(x)", f"relu = torch.relu\n{top}")
    text += "    def show(self): return Vanished\n" * is_ok
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn, "Vanished", torch.nn.ReLU, raising=False)
        with repo(tmp_path / "old", with_prelude({"net.py": text})) as imported:
            torch.save(imported("net").Net(), tmp_path / "net.pt")
    source = write_files(tmp_path / "repo", with_prelude({"net.py": text}))
    report = modelarchive.migrate(tmp_path / "net.pt", source=source, saved_with="torch==1.7.1")
    assert report.ok == is_ok
    with nullcontext() if is_ok else pytest.raises(modelarchive.MigrationError):
        assert torch.equal(modelarchive.load(report.path, trust=True)(X), X.relu())


@pytest.fixture
def guessed(tmp_path):
    """Gives a model with this forward pass, from a file that torch 1.6 or 1.7 may have written."""

    def load(forward):
        saved = save_from_repo(tmp_path, {"net.py": net("return x") + forward})
        saved = as_if_saved_with(saved, Release("1.7", "inferred", "1.6", "1.8"))
        assert saved.report.warnings == []
        assert any("checks them as it runs" in note for note in saved.report.notes)
        return saved.load()

    return load


@pytest.mark.parametrize(
    "body", ["return k / x", "k /= x; return k", "return k // x", "return (k / x) * 1"]
)
def test_a_guess_warns_only_when_the_operands_make_it_matter(guessed, body):
    model = guessed(f"    def over(self, k, x):\n        {body}\n")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.over(8.0, torch.tensor([2.0, 4.0])).tolist() == [4, 2]
        assert model.over(8, 2) == 4
    with pytest.warns(modelarchive.ArchiveWarning, match=r"net\.py:\d+: .* changed in torch 1\.7"):
        model.over(7.5, torch.tensor([2, 4]))


def test_checking_a_guess_does_an_operation_in_place_once(guessed):
    model = guessed("    def shift(self, x, k):\n        x >>= k\n")
    model.shift(x := torch.tensor([16, 8]), 1)
    assert x.tolist() == [8, 4]
    with pytest.warns(modelarchive.ArchiveWarning, match="changed in torch 1.7"):
        model.shift(torch.tensor([-16]), 1)


def test_a_checked_guess_can_be_traced(guessed):
    model = guessed("    def forward(self, x):\n        return 2 / x\n")
    for traced in (torch.fx.symbolic_trace(model), torch.export.export(model, (X,)).module()):
        assert torch.equal(traced(X), 2 / X)


def test_a_guess_that_cannot_be_checked_warns(guessed):
    model = guessed("    def shift(self, x):\n        return x >> 1\n")
    with pytest.warns(modelarchive.ArchiveWarning, match="changed in torch 1.7"):
        assert torch.vmap(model.shift)(torch.tensor([8, 4])).tolist() == [4, 2]


def test_a_doubt_about_a_line_past_the_end_of_the_text_is_kept(tmp_path):
    with scoped_hooks():

        @modelarchive.import_hook(per="module")
        def _(meta):
            meta.module_src += "\n" * 20
            meta.warn("Look here.", line=meta.module_src.count("\n"))

        saved = migrated(tmp_path, net("return x"))
    assert ["Look here." in text for text in saved.report.warnings] == [True]
