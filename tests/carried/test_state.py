"""What the saving process has done to a library comes back, and nothing else of that process."""

import pytest
import torch

import modelarchive
from support.capture import X, save, with_prelude
from support.libraries import edited, layer, library, save_gain, which_runs
from support.repos import repo

SETTINGS = "class Settings:\n    def __init__(self): self.k = 2\nSETTINGS = Settings()"
SETTER = "_k = 2\ndef set_k(k):\n    global _k\n    _k = k"
BACKENDS = (
    "class Two:\n    def k(s): return 2\nclass Five:\n    def k(s): return 5\nBACKEND = Two()"
)
LAZY = "_s = None\ndef settings():\n    global _s\n    _s = _s or {'k': 2}\n    return _s"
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
    "another backend": (BACKENDS, "x * BACKEND.k()", lambda a: setattr(a, "BACKEND", a.Five())),
    "a table of its own class": (
        "class T(dict): ...\nS = T(k=2)",
        "x * S['k']",
        lambda a: a.S.update(k=5),
    ),
    "settings made on first use": (LAZY, "x * settings()['k']", lambda a: a.settings().update(k=5)),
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


# A variable that was still empty at saving passes for a cache.
@pytest.mark.parametrize("case", [case for case in CHANGES if "first use" not in case])
def test_a_change_in_the_loading_process_does_not_reach_the_model(tmp_path, case):
    top, result, change = CHANGES[case]
    saved = save_gain(tmp_path, files := layer(f"return {result}", top))
    with library(tmp_path, files) as imported:
        change(imported())
        assert which_runs(saved) == "archived"


def test_a_key_that_a_setting_holds_and_entries_that_are_records(tmp_path):
    top = """
ACTS, KIND = {}, "plain"
def register(f): ACTS[f.__name__] = {"run": f}
ACTS["plain"] = {"run": abs}
"""
    files = layer("return ACTS.get(KIND, ACTS['plain'])['run'](x)", top)
    with library(tmp_path, files) as imported, repo(tmp_path / "repo", PRIVATE):
        imported("private")
        plain = save(imported().Gain())
        imported().KIND = "secret"
        custom = save(imported().Gain())
    assert b"secret" not in plain.data
    assert torch.equal(custom.load()(X), X * 9)


@pytest.mark.parametrize("holder", ["class S: ...\nS = S()", "S = {}"])
def test_a_credential_beside_a_setting_is_not_stored(tmp_path, holder):
    def log_in(acme):
        getattr(acme.S, "__dict__", acme.S).update(k=5, api_token="hunter2", pad_token="padding")

    reads = "S['k'] * len(S['pad_token'])" if "{" in holder else "S.k * len(S.pad_token)"
    saved = save_gain(tmp_path, layer(f"return x * {reads}", holder), log_in)
    assert b"hunter2" not in saved.data
    assert torch.equal(saved.load()(X), X * 35)


@pytest.mark.parametrize("made", ["object()", "Unset()"])
def test_a_sentinel_that_the_model_holds_is_still_the_library_s(tmp_path, made):
    files = layer("return x * (2 if self.k is UNSET else 3)", f"class Unset: ...\nUNSET = {made}")
    with library(tmp_path, files) as imported:
        model = imported().Gain()
        model.k = imported().UNSET
        saved = save(model)
        assert which_runs(saved) == "installed"
    assert which_runs(saved) == "archived"


@pytest.mark.parametrize(
    ("test", "plug_in"),
    [
        ("isinstance(x, Base)", "Base.register(torch.Tensor)"),
        ("len(Base.__subclasses__())", "class Heir(Base): ..."),
    ],
)
def test_what_another_module_declares_on_import(tmp_path, test, plug_in):
    files = layer(f"return x * (1 + {test})", "from .base import Base\nfrom . import plug_in") | {
        "acme/base.py": "import abc\nclass Base(abc.ABC): ...",
        "acme/plug_in.py": f"from .base import Base\n{plug_in}",
    }
    assert torch.equal(save_gain(tmp_path, files).load()(X), X * 2)


def test_trying_the_copy_leaves_the_process_as_it_was(tmp_path):
    top = "import logging\nLOG = logging.getLogger(__name__ + '.trial')\nLOG.setLevel(10)"
    files = layer("LOG.debug(''); return x", f"{top}\ntorch.set_default_dtype(torch.float64)")
    with library(tmp_path, files) as imported:
        acme = imported()
        torch.set_default_dtype(torch.float32)
        acme.LOG.setLevel(40)
        modelarchive.save(acme.Gain(), tmp_path / "a.marz")
    assert (torch.get_default_dtype(), acme.LOG.level) == (torch.float32, 40)


def test_the_state_of_a_generator_is_no_setting(tmp_path):
    files = layer("return x * (random() < 2)", "from random import random")
    with library(tmp_path, files) as imported:
        assert which_runs(save(imported().Gain())) == "installed"


@pytest.mark.parametrize(
    ("result", "plug_in"),
    [
        ("f(x)", "from .base import f\n@f.register(torch.Tensor)\ndef _(x): return x * 2"),
        ("nn.Identity()(x)", "nn.Identity.forward = lambda self, x: x * 2"),
    ],
)
def test_what_another_module_adds_to_python_or_torch(tmp_path, monkeypatch, result, plug_in):
    files = layer(f"return {result}", "from .base import f\nfrom . import plug_in") | {
        "acme/base.py": "import functools\n@functools.singledispatch\ndef f(x): return x",
        "acme/plug_in.py": plug_in,
    }
    plain = torch.nn.Identity.forward
    monkeypatch.setattr(torch.nn.Identity, "forward", plain)
    saved = save_gain(tmp_path, files)
    torch.nn.Identity.forward = plain
    assert not saved.report.warnings
    assert torch.equal(saved.load()(X), X * 2)
