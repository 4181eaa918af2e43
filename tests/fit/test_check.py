"""Whether code fits a file, and what `migrate`, `verify` and `load` say when it does not."""

import io
import textwrap

import pytest
import torch

import modelarchive
from modelarchive.fit.check import Check
from modelarchive.fit.saved import Instances
from modelarchive.graph.nodes import Name
from modelarchive.syntax.scopes import Scopes
from modelarchive.testing import scoped_hooks
from support.capture import X, save, with_prelude
from support.index import gain, migrated, old_file
from support.libraries import ACME, ACME_2, edited, library, which_runs
from support.repos import write_files


def code(**parts):
    return parts


def kinds(init="pass", forward="return x", more="", has="", members="", top="", base="nn.Module"):
    def body(text):
        return textwrap.indent(text, " " * 8)

    text = (
        f"from torch import nn\n{top}\nclass Net({base}):\n"
        f"    def __init__(self, flag):\n        super().__init__()\n{body(init)}\n"
        f"    def forward(self, x):\n{body(forward)}\n{textwrap.indent(more, '    ')}\n"
    )
    check = Check({"net": Scopes("net", text, "")}.get)
    attributes = frozenset(["training", "_modules", *has.split(), *members.split()])
    alike = Instances(Name("net", "Net"), attributes, frozenset(members.split()))
    return {misfit.member: misfit.kind.name for misfit in check.of_instances(alike)}


BASE = "class Base(nn.Module):\n    def __init__(self):\n        self.gain = 1"


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        ("NEEDED", code(init="self.gain = 1", forward="return self.gain")),
        ("NEEDED", code(forward="return x if self.gain else 0")),
        ("NEEDED", code(init="self.b, self.gain = 1, 2", forward="return self.gain", has="b")),
        ("NEEDED", code(init="self.register_buffer('gain', None)", forward="return self.gain")),
        (
            "NEEDED",
            code(init="if flag: self.gain = 1\nelse: self.gain = 2", forward="return self.gain"),
        ),
        (
            "NEEDED",
            code(
                init="self.make()", forward="return self.gain", more="def make(self): self.gain = 1"
            ),
        ),
        ("NEEDED", code(forward="return self.step()", more="def step(self): return self.gain")),
        ("NEEDED", code(top=BASE, base="Base", forward="return self.gain")),
        ("READ", code(init="self.gain = 1", forward="return self.gain if x else 0")),
        ("READ", code(init="self.gain = 1", more="def encode(self): return self.gain")),
        ("UNREAD", code(init="self.gain = 1")),
        ("UNREAD", code(init="self.gain = 1", forward="return getattr(self, 'gain', 0)")),
        ("UNREAD", code(init="self.gain = 1", forward="return self.gain", more="gain = 0")),
        ("UNKNOWN", code(has="gain")),
        ("UNUSED_MEMBER", code(members="gain")),
    ],
)
def test_misfits(kind, parts):
    assert kinds(**parts) == {"gain": kind}


@pytest.mark.parametrize(
    "parts",
    [
        code(init="self.gain = 1", forward="return self.gain", has="gain"),
        code(init="if flag: self.gain = 1", forward="return self.gain"),
        code(init="if flag: return\nself.gain = 1"),
        code(init="self.gain = 1\ndel self.gain"),
        code(init="self.__a = 1", forward="return self.__a", has="_Net__a"),
        code(forward="self.gain = x\nreturn self.gain"),
        code(forward="return self.gain if x else 0"),
        code(forward="return self.gain if hasattr(self, 'gain') else 0"),
        code(forward="try: return self.gain\nexcept AttributeError: return x"),
        code(forward="return self.gain", more="def __getattr__(self, name): return 1"),
        code(forward="return self.gain", top="from elsewhere import Base", base="Base"),
        code(
            forward="return self._conv_forward(x, self.weight)", base="nn.Conv2d", members="weight"
        ),
        code(
            init="self.gain = 1",
            more="@property\ndef gain(self): ...\n@gain.setter\ndef gain(self, v): ...",
        ),
        code(init="self.gain = 1", more="def __getstate__(self): return without(self, 'gain')"),
        code(init="self.add_module(f'a{flag}', None)", members="a1"),
        code(base="nn.LSTM", members="weight_ih_l0"),
        code(base="nn.Conv2d", members="weight_g weight_v"),
        code(base="nn.Sequential", members="0 1"),
    ],
)
def test_code_that_fits(parts):
    assert kinds(**parts) == {}


NEWER = gain("a", "b", forward="x * self.a * self.b")


def test_every_verb_lists_all_that_an_installed_library_lacks(tmp_path):
    old = old_file(tmp_path, gain(), lambda acme: torch.nn.Sequential(acme.Gain(), acme.Gain()))
    with library(tmp_path, NEWER, "2.0"):
        reports = [migrated(old).report, modelarchive.verify(io.BytesIO(old.data))]
        with pytest.warns(modelarchive.ArchiveWarning) as caught:
            old.load()
    assert not any(report.ok for report in reports)
    for said in [*(report.warnings for report in reports), [str(w.message) for w in caught]]:
        [misfit] = [each for each in said if "acme 2.0 does not fit" in each]
        assert "at 0 and 1 more lacks a (read by forward), b (read by forward)" in misfit
        assert 'fetch=["acme"]' in misfit


def test_a_library_that_an_archive_requires_is_checked_once_it_has_moved(tmp_path):
    with library(tmp_path, gain()) as imported:
        saved = save(imported().Gain(), carry=False)
    with library(tmp_path, NEWER, "2.0"):
        assert "acme.Gain lacks a" in modelarchive.verify(io.BytesIO(saved.data)).problems[0]


def test_source_that_does_not_fit(tmp_path):
    source = write_files(tmp_path / "code", with_prelude(NEWER))
    report = migrated(old_file(tmp_path, gain()), source=source).report
    assert not report.ok
    assert report.warnings[0].startswith("The source does not fit")


@pytest.mark.parametrize(("child", "count"), [("act", 1), ("criterion", 0)])
def test_a_layer_that_the_source_leaves_out(tmp_path, child, count):
    old = old_file(tmp_path, gain(), lambda acme: _with_child(acme.Gain(), child))
    warnings = migrated(
        old, source=write_files(tmp_path / "code", with_prelude(gain()))
    ).report.warnings
    assert [f"has {child}, which the code never uses" in each for each in warnings] == [
        True
    ] * count


def _with_child(model, name):
    model.add_module(name, torch.nn.ReLU())
    return model


def test_an_estimator_that_no_longer_fits_is_named(tmp_path):
    text = """
        class Scaler:
            def __getstate__(self): return vars(self) | dict(_acme_version="1.0")
            def fit(self, x): self.{0} = 2; return self
            def transform(self, x): return x * self.{0}
    """
    with library(tmp_path, {"acme/__init__.py": text.format("sigma_")}) as imported:
        torch.save({"scaler": imported().Scaler().fit(X)}, tmp_path / "old.pt")
    with library(tmp_path, {"acme/__init__.py": text.format("var_")}, "2.0"):
        stated, misfit = modelarchive.verify(tmp_path / "old.pt").warnings
    assert "states acme 1.0 (in Scaler)" in stated
    assert "acme.Scaler at scaler lacks var_ (read by transform)" in misfit


def test_what_a_hook_fills_in_is_no_misfit(tmp_path):
    old = old_file(tmp_path, gain())
    with library(tmp_path, NEWER, "2.0"), scoped_hooks():

        @modelarchive.register_module_loader("acme.Gain", saved_with="acme<2")
        def _(module):
            module.state.update(a=2, b=1)

        new = migrated(old, saved_with="acme==1.0")
        assert new.report.ok
        assert which_runs(new) == "installed"


def test_a_module_that_is_gone_is_not_taken_for_a_name_in_a_star_import(tmp_path):
    old = old_file(tmp_path, ACME)
    moved = {"acme/__init__.py": "from acme.parts import *", "acme/parts.py": "class Gain: pass"}
    with library(tmp_path, moved, "2.0"), pytest.raises(modelarchive.MigrationError) as raised:
        migrated(old)
    assert "not in acme 2.0" in str(raised.value)
    assert 'fetch=["acme"]' in str(raised.value)


def test_a_module_that_the_library_may_make_up_is_a_warning(tmp_path):
    old = old_file(tmp_path, ACME)
    making = {"acme/__init__.py": "import sys\nsys.modules['acme.other'] = sys\nfrom os import *"}
    with library(tmp_path, making, "2.0"):
        new = migrated(old, saved_with="acme==2.0")
        assert "no file for acme.layers" in new.report.warnings[0]
        with pytest.raises(modelarchive.MigrationError, match=r'fetch=\["acme"\]'):
            new.load()


class TestAnUnknownRelease:
    def test_is_a_stored_doubt_until_it_is_given(self, tmp_path):
        old = old_file(tmp_path, ACME)
        with library(tmp_path, ACME_2, "2.0"):
            new = migrated(old)
            assert "does not say which acme wrote it" in new.contents.history.doubts[0]
            with pytest.warns(modelarchive.ArchiveWarning, match="which acme") as caught:
                new.load()
            assert len(caught) == 1
            assert not migrated(new, saved_with="acme==2.0").contents.history.doubts

    @pytest.mark.parametrize(("stated", "doubts"), [("1.0", 0), ("0.9", 1)])
    def test_the_file_may_state_it(self, tmp_path, stated, doubts):
        old = old_file(tmp_path, ACME, wrap=lambda model: [model, {"_acme_version": stated}])
        with library(tmp_path):
            warnings = migrated(old).report.warnings
        assert [f"states acme {stated}" in each for each in warnings] == [True] * doubts

    def test_is_no_doubt_where_only_metadata_needs_the_library(self, tmp_path):
        files = {"acme/__init__.py": gain()["acme/__init__.py"] + "class Note: pass"}
        with library(tmp_path, files) as imported:
            torch.save({"model": torch.nn.ReLU(), "note": imported().Note()}, tmp_path / "old.pt")
            assert not modelarchive.migrate(tmp_path / "old.pt").warnings


class TestQuotes:
    def test_win_over_an_installed_class(self, tmp_path):
        old = old_file(tmp_path, gain(), _use_new_zipfile_serialization=False)
        with library(tmp_path, NEWER, "2.0"):
            new = migrated(old)
            assert which_runs(new) == "archived"
        new.assert_comes_back()

    def test_what_they_take_from_the_installed_release_is_a_doubt(self, tmp_path):
        old = old_file(tmp_path, ACME, _use_new_zipfile_serialization=False)
        with library(tmp_path, edited(ACME, "acme/layers.py", "* self.weight", "+ 1"), "2.0"):
            new = migrated(old)
        with pytest.warns(modelarchive.ArchiveWarning, match=r"does not quote acme\.maths\.scale"):
            assert torch.equal(new.load()(X), old.outputs)
