"""A claimed class keeps its carried copy where a hook objects to the instance."""

import pytest

import modelarchive
from modelarchive.testing import scoped_hooks
from support.capture import save
from support.libraries import edited, library, which_runs
from support.repos import repo

ONE = {
    "acme/__init__.py": """
        class Gain(nn.Module):
            def __init__(self, k=2):
                super().__init__()
                self.k = k

            def forward(self, x):
                return x * self.k

            def inner(self, x):
                return x + 1
    """
}
TWO = edited(edited(ONE, "acme/__init__.py", "self.k", "self.by"), "acme/__init__.py", "+ 1", "+ 2")
NET = """
    import acme, torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.inner = acme.Gain(), torch.nn.Tanh()
            self.gain.inner(0)

        def forward(self, x):
            return {}
"""


@pytest.fixture(autouse=True)
def _pack(only_the_tests_own_hooks):
    with scoped_hooks():
        modelarchive.unchecked("acme", saved_with="acme<2.0")
        modelarchive.checked("acme.Gain", saved_with="acme<2.0")

        @modelarchive.register_module_loader("acme.Gain", saved_with="acme<2.0")
        def _(module):
            if not module.is_instance:
                return
            k = module.state["by"] = module.state.pop("k")
            if k == 3:
                module.refuse("Three is gone.")
            if k == 4 or (k == 5 and module.predates("acme<1.5")):
                module.warn("It has changed.")
            if "inner" in module.attributes_in_use:
                module.warn("It uses inner.")

        yield


@pytest.mark.parametrize(
    ("k", "copy"), [(2, "installed"), (3, "archived"), (4, "archived"), (5, "archived")]
)
def test_a_warning_or_a_refusal_keeps_the_copy(tmp_path, k, copy):
    with library(tmp_path, ONE) as imported:
        saved = save(imported().Gain(k))
    with library(tmp_path, TWO, "2.0"):
        assert which_runs(saved) == copy


def test_a_refused_instance_is_not_called_a_fault_of_the_hook(tmp_path):
    with library(tmp_path, ONE) as imported:
        saved = save(imported().Gain(3))
    with library(tmp_path, TWO, "2.0"), pytest.raises(modelarchive.MigrationError) as e:
        saved.load(libraries="installed")
    assert "Three is gone." in str(e.value)
    assert "Follow its advice" in e.value.remedy
    assert "Repair" not in e.value.remedy


@pytest.mark.parametrize(
    ("forward", "is_used"),
    [
        ("self.inner(self.gain(x))", False),
        ("self.gain.inner(x)", True),
        ("getattr(self.gain, 'inner')(x)", True),
    ],
)
def test_a_hook_knows_what_the_models_own_code_uses(tmp_path, forward, is_used):
    files = {"net.py": NET.format(forward)}
    with library(tmp_path, ONE), repo(tmp_path / "repo", files) as imported:
        saved = save(imported("net").Net())
    with library(tmp_path, TWO, "2.0") as imported:
        assert isinstance(saved.load().gain, imported().Gain) is not is_used
        if is_used:
            with pytest.warns(modelarchive.ArchiveWarning, match="It uses inner"):
                saved.load(libraries="installed")
