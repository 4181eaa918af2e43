"""What the saving process has done to a library comes back, and nothing else of that process."""

import pytest
import torch

from support.capture import X, save, with_prelude
from support.libraries import edited, layer, library, save_gain, which_runs
from support.repos import repo

SETTINGS = "class Settings:\n    def __init__(self): self.k = 2\nSETTINGS = Settings()"
SETTER = "_k = 2\ndef set_k(k):\n    global _k\n    _k = k"
CHANGES = {
    "a variable": ("K = 2", "x * K", lambda acme: setattr(acme, "K", 5)),
    "a computed variable": ("def f(): return 2\nK = f()", "x * K", lambda a: setattr(a, "K", 5)),
    "a setter": (SETTER, "x * _k", lambda acme: acme.set_k(5)),
    "a table": ("T = {}", "x * T.get('k', 2)", lambda acme: acme.T.update(k=5)),
    "a tensor": ("T = torch.full([4], 2.0)", "x * T", lambda acme: acme.T.fill_(5)),
    "an object": (SETTINGS, "x * SETTINGS.k", lambda acme: setattr(acme.SETTINGS, "k", 5)),
    "a class attribute": ("class C: k = 2", "x * C.k", lambda acme: setattr(acme.C, "k", 5)),
    "a function": ("def f(x): return x", "f(x)", lambda acme: setattr(acme, "f", lambda x: x * 5)),
    "a method": ("", "x", lambda acme: setattr(acme.Gain, "forward", lambda self, x: x * 5)),
    "a default": ("def f(k=2): return k", "x * f()", lambda a: setattr(a.f, "__defaults__", (5,))),
}
REGISTRY = {
    "acme/__init__.py": "from .layers import Gain\nfrom .table import register\nfrom . import acts",
    "acme/table.py": """
        ACTS = {}
        def register(f):
            ACTS[f.__name__] = f
            return f
    """,
    "acme/acts.py": "from .table import register\n@register\ndef double(x): return x * 2",
    "acme/layers.py": """
        from .table import ACTS
        class Gain(nn.Module):
            def __init__(self, kind="double"):
                super().__init__()
                self.kind = kind
            def forward(self, x): return ACTS[self.kind](x)
    """,
}
PRIVATE = with_prelude({"private.py": "import acme\n@acme.register\ndef secret(x): return x * 9"})


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_comes_back_and_leaves_the_installed_release_alone(tmp_path, case):
    top, result, change = CHANGES[case]
    files = layer(f"return {result}", top)
    saved, untouched = save_gain(tmp_path, files, change), save_gain(tmp_path, files)
    assert torch.equal(saved.outputs, X * 5)
    with library(tmp_path, files) as imported:
        assert which_runs(saved) == "archived"
        assert torch.equal(imported().Gain()(X), untouched.outputs)
        assert which_runs(untouched) == "installed"


def test_a_registry_has_the_library_s_entries_and_no_stranger_s(tmp_path):
    with library(tmp_path, REGISTRY) as imported, repo(tmp_path / "repo", PRIVATE):
        imported("private")
        plain, custom = save(imported().Gain()), save(imported().Gain("secret"))
    assert b"secret" not in plain.data
    assert which_runs(plain) == which_runs(custom) == "archived"
    with library(tmp_path, REGISTRY):
        assert (which_runs(plain), which_runs(custom)) == ("installed", "archived")


def test_a_registry_that_is_gone_through_is_stored_whole(tmp_path):
    every = REGISTRY["acme/layers.py"].replace(
        "ACTS[self.kind](x)", "sum(f(x) for f in ACTS.values())"
    )
    with (
        library(tmp_path, REGISTRY | {"acme/layers.py": every}) as imported,
        repo(tmp_path / "repo", PRIVATE),
    ):
        imported("private")
        saved = save(imported().Gain())
    assert torch.equal(saved.load()(X), X * 11)


def test_a_cache_and_a_sentinel_are_made_anew(tmp_path):
    top = """
_SEEN = {}
_UNSET = object()
def k(n=_UNSET):
    if "k" not in _SEEN:
        _SEEN["k"] = 2 if n is _UNSET else n
    return _SEEN["k"]
"""
    files = layer("return x * k()", top)
    saved = save_gain(tmp_path, files, lambda acme: acme.k())
    assert not saved.contents.graph.setup
    assert which_runs(saved) == "archived"


@pytest.mark.parametrize(
    "top",
    [
        "K = int(os.environ.get('ACME_K', 2))\ndef f(x): return x * K",
        "def flag(name): return name in os.environ\nBIG = flag('ACME_K')\n"
        "def f(x): return x * (5 if BIG else 2)",
        "if os.environ.get('ACME_K'):\n    def f(x): return x * 5\n"
        "else:\n    def f(x): return x * 2",
    ],
)
@pytest.mark.parametrize("when", ["saving", "loading"])
def test_the_environment_of_another_process_makes_no_difference(tmp_path, monkeypatch, top, when):
    files = layer("return f(x)", f"import os\n{top}")
    with monkeypatch.context() as saving:
        saving.setenv("ACME_K" if when == "saving" else "ACME_UNUSED", "5")
        saved = save_gain(tmp_path, files)
    monkeypatch.setenv("ACME_K" if when == "loading" else "ACME_UNUSED", "5")
    assert which_runs(saved) == "archived"
    with library(tmp_path, files):
        assert which_runs(saved) == "archived"


def test_a_credential_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "hunter2")
    files = layer("return x if TOKEN else x + 0", "import os\nTOKEN = os.environ.get('ACME_TOKEN')")
    assert b"hunter2" not in save_gain(tmp_path, files).data


def test_an_optional_library_that_has_appeared_since_is_not_used(tmp_path):
    files = layer(
        "return f(x)",
        "try:\n    from fast import f\nexcept ImportError:\n    def f(x): return x * 2",
    )
    saved = save_gain(tmp_path, files)
    with library(tmp_path, files):
        assert which_runs(saved) == "installed"
    with (
        library(tmp_path, files),
        library(tmp_path, {"fast.py": "def f(x): return x"}, name="fast"),
    ):
        assert which_runs(saved) == "archived"


def test_a_patch_that_the_library_makes_on_itself(tmp_path):
    files = {
        "acme/__init__.py": "from .layers import Gain\nfrom . import faster",
        "acme/layers.py": layer("return x")["acme/__init__.py"],
        "acme/faster.py": "from .layers import Gain\nGain.forward = lambda self, x: x * 2",
    }
    saved = save_gain(tmp_path, files)
    assert torch.equal(saved.outputs, X * 2)
    assert which_runs(saved) == "archived"
    with library(tmp_path, files):
        assert which_runs(saved) == "installed"


def test_an_entry_that_the_copy_registers_by_itself_is_compared_too(tmp_path):
    files = edited(
        REGISTRY, "acme/layers.py", "import ACTS", "import ACTS; from .acts import double"
    )
    files = edited(files, "acme/layers.py", "self.kind = kind", "self.kind = kind or double(1)")
    saved = save_gain(tmp_path, files)
    assert not saved.contents.graph.setup
    with library(tmp_path, edited(files, "acme/acts.py", "x * 2", "x * 3"), "2.0"):
        assert which_runs(saved) == "archived"
