"""A pack that claims a library name by name leaves all else as it was."""

import inspect
import io

import pytest
import torch

import modelarchive
from modelarchive.hooks.run.claims import quote_digest
from modelarchive.testing import scoped_hooks
from support.capture import X, save, with_prelude
from support.libraries import edited, library, which_runs
from support.repos import repo, write_files

ONE = {
    "acme/__init__.py": "from .layers import Gain, Shift, halve",
    "acme/layers.py": """
        def halve(x):
            return x / 2

        class Gain(nn.Module):
            def __init__(self):
                super().__init__()
                self.k = 2

            def forward(self, x):
                return x * self.k

        class Shift(nn.Module):
            def forward(self, x):
                return x + 1
    """,
}
TWO = edited(ONE, "acme/layers.py", "self.k", "self.factor")
TWO = edited(edited(TWO, "acme/layers.py", "x + 1", "x + 2"), "acme/layers.py", "x / 2", "x / 3")
NET = """
    import acme, torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.size = acme.Gain(), acme.halve(4)

        def forward(self, x):
            return {}
"""


def register_pack(**options):
    modelarchive.unchecked("acme", saved_with="acme<2.0")
    modelarchive.checked("acme.layers.Gain", saved_with="acme<2.0", **options)

    @modelarchive.register_module_loader("acme.layers.Gain", saved_with="acme<2.0", harmless=True)
    def _(module):
        if "k" in module.state:
            module.state["factor"] = module.state.pop("k")

    # A hook that mends a part of something is no claim.
    modelarchive.register_module_loader("acme.layers.Shift", saved_with="acme<2.0")(lambda _: None)


@pytest.fixture(autouse=True)
def _pack(only_the_tests_own_hooks):
    with scoped_hooks():
        register_pack()
        yield


def saved_on_one(folder, name, prepare=lambda acme: None, **options):
    with library(folder, ONE) as imported:
        prepare(imported())
        return save(getattr(imported(), name)(), **options)


def warnings_of(data, **options):
    return modelarchive.verify(io.BytesIO(data), **options).warnings


@pytest.mark.parametrize(
    ("name", "release", "copy"),
    [
        ("Gain", "2.0", "installed"),
        ("Gain", "2.0.3", "installed"),
        ("Gain", "2.1", "archived"),
        ("Gain", "1.9", "archived"),
        ("Shift", "2.0", "archived"),
    ],
)
def test_only_what_is_proved_leaves_its_copy(tmp_path, name, release, copy):
    saved = saved_on_one(tmp_path, name)
    with library(tmp_path, TWO, release):
        assert which_runs(saved) == copy
    assert which_runs(saved) == "archived"


def test_a_patched_copy_stays(tmp_path):
    saved = saved_on_one(tmp_path, "Gain", lambda a: setattr(a.Gain, "forward", a.Shift.forward))
    with library(tmp_path, TWO, "2.0"):
        assert which_runs(saved) == "archived"


def test_the_copy_stays_if_the_installed_release_does_not_import(tmp_path):
    saved = saved_on_one(tmp_path, "Gain")
    with library(tmp_path, TWO | {"acme/__init__.py": "raise OSError('another torch')"}, "2.0"):
        assert which_runs(saved) == "archived"


@pytest.mark.parametrize("name", ["acme", "acme.layers.Gain", "acme.layers.Gain.forward"])
def test_an_earlier_change_that_is_unchecked_limits_the_claim(tmp_path, name):
    saved = saved_on_one(tmp_path, "Gain")
    modelarchive.unchecked(name, saved_with="acme<1.5")
    with library(tmp_path, TWO, "2.0"):
        assert which_runs(saved) == "archived"


@pytest.mark.parametrize("carry", [True, False])
@pytest.mark.parametrize(
    ("forward", "is_covered"),
    [
        ("self.gain(x)", True),
        ("acme.halve(self.gain(x))", False),
        ("getattr(acme, 'hal' + 've')(self.gain(x))", False),
    ],
)
def test_what_the_models_own_code_calls_counts(tmp_path, forward, is_covered, carry):
    with library(tmp_path, ONE), repo(tmp_path / "repo", {"net.py": NET.format(forward)}) as load:
        saved = save(load("net").Net(), carry=carry)
    with library(tmp_path, TWO, "2.0"):
        report = modelarchive.verify(io.BytesIO(saved.data))
        if carry or is_covered:
            assert torch.equal(saved.load()(X), saved.outputs)
    if carry:
        assert report.libraries == {"acme": "installed" if is_covered else "archived"}
    assert len(report.warnings) == (not carry and not is_covered)


@pytest.mark.parametrize("options", [{}, {"saved_with": "acme==1.0"}])
@pytest.mark.parametrize(("name", "count"), [("Gain", 0), ("Shift", 1)])
def test_with_no_copy_the_rest_keeps_its_warning(tmp_path, name, count, options):
    with library(tmp_path, ONE) as imported:
        torch.save(getattr(imported(), name)(), tmp_path / "old.pt")
    with library(tmp_path, TWO, "2.0"):
        report = modelarchive.migrate(tmp_path / "old.pt", **options)
        later = warnings_of(report.path.read_bytes())
    for warnings in (report.warnings, later):
        assert len([each for each in warnings if "acme" in each]) >= count
        assert count or not warnings


def test_the_warning_names_what_is_not_proved(tmp_path):
    saved = saved_on_one(tmp_path, "Shift")
    with library(tmp_path, TWO, "2.0"):
        [warning] = warnings_of(saved.data, libraries="installed")
    assert "its hooks were not tested on acme.layers.Shift" in warning


@pytest.mark.parametrize("is_released", [True, False])
def test_a_quoted_class_gives_way_only_if_its_text_was_released(tmp_path, is_released):
    files = ONE if is_released else edited(ONE, "acme/layers.py", "x * self.k", "x * self.k + 5")
    with library(tmp_path, ONE, "0.9") as imported:
        digest = quote_digest(inspect.getsource(imported().Gain))
    modelarchive.checked("acme.layers.Gain", saved_with="acme<2.0", quoted=[digest])
    with library(tmp_path, files) as imported:
        torch.save(
            old := imported().Gain(), tmp_path / "a.pt", _use_new_zipfile_serialization=False
        )
    with library(tmp_path, TWO, "2.0") as imported:
        model = modelarchive.load(tmp_path / "a.pt", trust=True)
        assert isinstance(model, imported().Gain) == is_released
    assert torch.equal(model(X), old(X))


def test_its_hooks_leave_alone_a_copy_in_the_users_own_source(tmp_path):
    with library(tmp_path, ONE) as imported:
        torch.save(imported().Gain(), tmp_path / "old.pt")
    source = write_files(tmp_path / "vendored", with_prelude(ONE))
    with library(tmp_path, TWO, "2.0"):
        model = modelarchive.load(tmp_path / "old.pt", source=source, trust=True)
    assert torch.equal(model(X), X * 2)


@pytest.mark.parametrize(("since", "copy"), [("1.0", "archived"), ("1.1", "installed")])
def test_a_doubt_about_later_releases_leaves_earlier_ones_claimed(tmp_path, since, copy):
    saved = saved_on_one(tmp_path, "Gain")
    modelarchive.unchecked("acme.layers.Gain", saved_with="acme<1.5", since=since)
    with library(tmp_path, TWO, "2.0"):
        assert which_runs(saved) == copy


def test_a_file_that_states_no_release_may_be_of_the_doubted_ones(tmp_path):
    with library(tmp_path, ONE) as imported:
        torch.save(imported().Gain(), tmp_path / "old.pt")
    modelarchive.unchecked("acme.layers.Gain", saved_with="acme<1.5", since="1.1")
    with library(tmp_path, TWO, "2.0"):
        unstated = modelarchive.migrate(tmp_path / "old.pt", tmp_path / "a.marz")
        stated = modelarchive.migrate(
            tmp_path / "old.pt", tmp_path / "b.marz", saved_with="acme==1.0"
        )
    assert [each for each in unstated.warnings if "acme" in each]
    assert stated.warnings == []
