"""`modelarchive draft`: its hooks work as they are, and all else is listed."""

import ast
import io
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import modelarchive
from modelarchive.changes import writing
from modelarchive.changes.comparison import Comparison
from modelarchive.changes.library import Library
from modelarchive.hooks.registry import load_hook_file
from modelarchive.testing import scoped_hooks
from support.capture import PRELUDE, X, net, save, with_prelude
from support.drafting import ONE, TWO
from support.index import sdist, wheel
from support.libraries import edited, library
from support.repos import repo, write_files

WHEELS = ["acme-1.0-py3-none-any.whl", "acme-2.0-py3-none-any.whl"]
OPEN = ["acme.gates.bend", "acme.gates.Doomed"]


@pytest.fixture
def draft(run):
    Path(WHEELS[0]).write_bytes(wheel(ONE, "1.0"))
    Path(WHEELS[1]).write_bytes(wheel(TWO, "2.0"))
    return lambda *words, status=0: run("draft", *WHEELS, *words, "--json", status=status)


def saved_on_one(folder, forward, init="pass"):
    top = "import acme, acme.gates, acme.maths, acme.parts.norms"
    files = with_prelude({"net.py": net(f"return {forward}", top, init)})
    with library(folder, ONE), repo(folder / "repo", files) as imported:
        return save(imported("net").Net())


MENDED = {
    "a moved package": ("self.m(x)", "self.m = acme.parts.norms.Centre()"),
    "new layers and switches": ("self.m(x)", "self.m = acme.Mlp(4)"),
    "constants that became attributes": ("self.m(x)", "self.m = acme.Norm()"),
    "a construction in source": ("acme.Norm()(x)",),
    "a renamed class": ("self.m(x)", "self.m = acme.gates.Gate()"),
    "renamed attributes": ("self.m(x)", "self.m = acme.gates.Shift(0.75)"),
    "a constructor's keyword": ("acme.gates.Shift(t=2.0)(x)",),
    "a keyword": ("acme.scale(x, k=5)",),
    "a default": ("acme.clip(x * 9) + acme.maths.clip(x * 9, 2)",),
    "a parameter that moved": ("acme.maths.blend(x, x, 0.125)",),
}


@pytest.mark.parametrize("case", MENDED)
def test_the_unedited_draft_gives_the_old_outputs_on_the_new_release(draft, tmp_path, case):
    saved = saved_on_one(tmp_path, *MENDED[case])
    draft("--out", "drafted.py")
    with library(tmp_path, TWO, "2.0"), scoped_hooks():
        load_hook_file("drafted.py")
        report = modelarchive.migrate(io.BytesIO(saved.data), dry_run=True)
        assert (report.libraries, report.warnings) == ({"acme": "installed"}, [])
        assert torch.equal(saved.load()(X), saved.outputs)


def test_what_it_writes(draft):
    found = draft()
    assert found["moved"] == {"acme.parts": "acme.layers"}
    assert found["open"] == OPEN
    text = found["text"]
    assert 'BEFORE = "acme<2.0"' in text
    assert 'module.state.setdefault("half_width", module.state["width"] // 2)' in text
    assert "#   -    return x.sin()\n#   +    return x.cos()\nunchecked(" in text
    assert '# @register_module_loader("acme.gates.Doomed", saved_with=BEFORE)' in text
    assert "same" not in [name.rpartition(".")[2] for name in found["mended"]]


def test_a_model_that_reaches_an_unchecked_change_keeps_its_copy_or_is_warned(draft, tmp_path):
    saved = saved_on_one(
        tmp_path, "self.c(self.m(x))", "self.m, self.c = acme.Mlp(4), acme.gates.Curve()"
    )
    draft("--out", "drafted.py")
    with library(tmp_path, TWO, "2.0"), scoped_hooks():
        load_hook_file("drafted.py")
        assert torch.equal(saved.load()(X), saved.outputs)
        with pytest.warns(modelarchive.ArchiveWarning, match="unchecked change to acme.gates.bend"):
            assert not torch.equal(saved.load(libraries="installed")(X), saved.outputs)


def test_a_file_with_no_copy_is_warned_until_all_is_checked(draft, tmp_path):
    with library(tmp_path, ONE) as imported:
        torch.save(imported().Mlp(4), "old.pt")
    text = draft()["text"]
    for text, warnings in [(text, 1), (text.replace("\nunchecked(", "\nchecked("), 0)]:  # noqa: B020
        Path("drafted.py").write_text(text)
        with library(tmp_path, TWO, "2.0"), scoped_hooks():
            load_hook_file("drafted.py")
            report = modelarchive.migrate("old.pt", saved_with="acme==1.0", dry_run=True)
        assert ["unchecked" in each for each in report.warnings] == [True] * warnings


def test_checked_alone_leads_to_the_installed_release(tmp_path):
    saved = saved_on_one(tmp_path, "acme.maths.same(x)")
    respelled = edited(ONE, "acme/maths.py", "x + 1", "1 + x")
    with library(tmp_path, respelled, "2.0"), scoped_hooks():
        assert modelarchive.verify(io.BytesIO(saved.data)).libraries == {"acme": "archived"}
        modelarchive.checked("acme.maths.same", saved_with="acme<2")
        report = modelarchive.verify(io.BytesIO(saved.data))
        assert (report.libraries, report.warnings) == ({"acme": "installed"}, [])


def test_for_a_model_it_has_only_what_that_reaches(draft, tmp_path):
    Path("net.marz").write_bytes(
        saved_on_one(tmp_path, "self.c(acme.clip(x))", "self.c = acme.gates.Curve()").data
    )
    found = draft("--for", "net.marz")
    assert (found["moved"], found["mended"], found["open"]) == ({}, ["acme.maths.clip"], OPEN[:1])
    with library(tmp_path, ONE) as imported:
        torch.save(imported().Norm(), "old.pt")
    found = draft("--for", "old.pt")
    assert (len(found["moved"]), found["mended"], found["open"]) == (
        1,
        ["acme.parts.norms.Norm"],
        [],
    )
    assert "constructions" not in found["text"]


def test_with_a_pack_it_lists_what_that_lacks(draft):
    text = draft()["text"]

    def lacking(text, status):
        Path("pack.py").write_text(text)
        found = draft("--hooks", "pack.py", status=status)
        return [*found["moved"], *found["mended"], *found["open"]]

    assert lacking(text, 1) == OPEN
    whole = text.replace('\nunchecked("acme.gates.bend"', '\nchecked("acme.gates.bend"')
    whole = whole.replace(
        'unchecked("acme.gates.Doomed"', 'rename("acme.gates.Doomed", "torch.nn.Identity"'
    )
    assert lacking(whole, 0) == []
    for line, lack in [
        ('rename("acme.parts"', "acme.parts"),
        ('    module.state.setdefault("gated"', "acme.parts.dense.Mlp"),
        ('rename("acme.gates.Gate"', "acme.gates.Gate"),
        ('checked("acme.gates.bend"', "acme.gates.bend"),
    ]:
        assert lacking(whole.replace(f"\n{line}", f"\n#{line}"), 1) == [lack]
    assert len(lacking(whole.replace("acme<2.0", "acme<0.9"), 1)) > 5


def test_every_form_of_a_release_gives_one_draft(draft, run, tmp_path, index):
    text = draft()["text"]
    Path("acme-1.0.tar.gz").write_bytes(sdist(ONE, "1.0", under="src/"))
    checkout = {f"src/{path}": source for path, source in with_prelude(TWO).items()}
    checkout |= {"pyproject.toml": '[project]\nname = "acme"\nversion = "2.0"', "setup.py": "1/0"}
    write_files("checkout", checkout)
    index.publish(ONE, "1.0")
    assert run("draft", "acme-1.0.tar.gz", "checkout").stdout == text
    with library(tmp_path, TWO, "2.0"):
        assert run("draft", "acme==1.0", "acme").stdout == text
    assert "--saved-with" in run("draft", WHEELS[0], "checkout/src/acme", status=2).stderr
    named = run("draft", WHEELS[0], "checkout/src/acme", "--saved-with", "acme<2.0").stdout
    assert named.partition("\n")[2] == text.partition("\n")[2]


def test_mistakes_are_explained_and_nothing_is_overwritten(draft, run):
    Path("mine.py").write_text("# Edited.")
    Path("empty").mkdir()
    assert "--force" in run("draft", *WHEELS, "--out", "mine.py", status=2).stderr
    words = ["--out", "mine.py", "--force", "--hooks", "mine.py"]
    assert "the pack itself" in run("draft", *WHEELS, *words, status=2).stderr
    assert Path("mine.py").read_text() == "# Edited."
    assert "older release first" in run("draft", *WHEELS[::-1], status=2).stderr
    assert "no Python package" in run("draft", "empty", WHEELS[1], status=2).stderr
    assert "not a folder" in run("draft", "nowhere", WHEELS[1], status=2).stderr


def test_an_error_suggests_what_the_draft_has(draft, tmp_path):
    text = draft()["text"].replace("BEFORE)", '"acme<2")')
    gone = saved_on_one(tmp_path, "self.m(x)", "self.m = acme.gates.Gate()")
    grown = saved_on_one(tmp_path, "self.m(x)", "self.m = acme.gates.Shift()")
    line = 'rename("acme.gates.Gate", "acme.gates.Threshold", saved_with="acme<2")'
    with library(tmp_path, TWO, "2.0"), scoped_hooks():
        with pytest.raises(modelarchive.MigrationError) as raised:
            gone.load(libraries="installed")
        assert line in text
        assert line in str(raised.value)
        [pasted] = modelarchive.verify(io.BytesIO(grown.data), libraries="installed").suggestions
        Path("pasted.py").write_text(pasted)
        load_hook_file("pasted.py")
        assert torch.equal(grown.load()(X), grown.outputs)


def changes_between(old, new):
    one, two = (Library("acme", "", {"acme.py": (PRELUDE + text).encode}) for text in (old, new))
    return list(filter(None, map(Comparison(one, two).change, one.definitions())))


def layer(forward, init="pass", parameters=""):
    return net(f"return {forward}", init=init).replace(
        "__init__(self)", f"__init__(self{parameters})"
    )


NOT_MECHANICAL = {
    "a keyword that does something else": (
        "def f(x, k=1): return x * k",
        "def f(x, p=1): return x**p",
    ),
    "a default that is no literal": (
        "def f(x, g=torch.sin): return g(x)",
        "def f(x, g=torch.cos): return g(x)",
    ),
    "a None that is not expected": (
        "def f(x, k=None): return x * (k or 2)",
        "def f(x, k=3): return x * k",
    ),
    "a new argument": ("def f(x): return x", "def f(x, y): return x"),
    "a short twin": ("def f(x): return x", "def g(x): return x"),
    "a similar class": (
        layer("x.sum(0) * x.mean(0) + x.max() - x.min() * 2"),
        layer("x.sum(0) * x.mean(0) + x.max() - x.min() * 3").replace("Net", "Other"),
    ),
    "an import": (
        "from torch import sin as g\ndef f(x): return g(x)",
        "from torch import cos as g\ndef f(x): return g(x)",
    ),
    "a constant": ("EPS = 1e-5", "EPS = 1e-6"),
    "a decorator": ("def f(x): return x", "@torch.no_grad()\ndef f(x): return x"),
    "a base": (layer("x"), layer("x").replace("nn.Module", "nn.ReLU")),
    "a method that replaces torch's": (layer("x"), layer("x") + "    def train(self, mode): pass"),
    "a class attribute": (layer("x") + "    gain = 1", layer("x") + "    gain = 2"),
    "a record's field": (
        "import typing\nclass R(typing.NamedTuple):\n a: int\n b: int",
        "import typing\nclass R(typing.NamedTuple):\n b: int\n a: int",
    ),
    "a new weight": (layer("x"), layer("x * self.w", "self.w = nn.Parameter(torch.rand(1))")),
    "an attribute with no old value": (
        layer("x.sin()"),
        layer("(x * self.k).cos()", "self.k = k", ", k=2"),
    ),
    "a dropout that is on": (layer("x"), layer("self.d(x)", "self.d = nn.Dropout(0.1)")),
    "a dtype from a constant": ("def f(x): return x", "def f(x): return x * 1.0"),
}


@pytest.mark.parametrize("case", NOT_MECHANICAL)
def test_it_never_guesses(case):
    [change] = changes_between(*NOT_MECHANICAL[case])
    assert change.open
    assert writing.mending([change], "BEFORE") == []


STATEMENTS = [
    "x = {v}",
    "self.a = {v}",
    "self.b = self.a = {v}",
    "if {v}: self.a = k",
    "if k is None: k = {v}",
    "self.register_buffer('c', {v})",
    "for k in {v}: self.b = k",
    "return self.a + {v}",
    "raise ValueError({v})",
    "import os",
    "x: int",
    "del self.a",
]
VALUES = ["k", "None", "0", "-1.5", "self.a", "[]", "nn.Identity()", "lambda: k", "k and self.b"]
VALUES += [r"'\nimport os\x1b'", '\'\u2028"""\'', "f'{k!r}'", "(yield)", "1e999", "..."]
LINES = st.builds(str.format, st.sampled_from(STATEMENTS), v=st.sampled_from(VALUES))
METHODS = st.builds(
    lambda name, given, lines: f" def {name}(self{given}):\n" + "".join(f"  {s}\n" for s in lines),
    st.sampled_from(["__init__", "forward"]),
    st.one_of(
        st.sampled_from(["", ", x", ", *k", ", x, /"]),
        st.sampled_from(VALUES[1:4] + VALUES[9:11] + VALUES[13:]).map(", k={}".format),
    ),
    st.lists(LINES, min_size=1, max_size=3),
)
CLASSES = st.lists(METHODS, min_size=1, max_size=2).map(
    lambda m: "class A(nn.Module):\n" + "".join(m)
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(CLASSES, CLASSES)
def test_any_draft_is_valid_and_holds_the_releases_text_only_as_text(old, new):
    assert changes_between(old, old) == []
    text = writing.pack("acme\n1", "acme 2", "acme<2", {}, changes_between(old, new))
    assert text.replace("\n", "").isprintable()
    imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import)]
    assert imports == []


def test_a_caller_inside_the_library_changes_with_a_default_that_it_relies_on():
    text = "def f(x, k={}): return x * k\ndef g(x): return f(x)\ndef h(x): return f(x, 5)\n"
    text += "class A:\n def __init__(self, k={}): self.k = k\n"
    text += "class B(A):\n def __init__(self): super().__init__()"
    changes = changes_between(text.format(1, 1), text.format(2, 2))
    assert [name for change in changes for name in change.open] == ["acme.g", "acme.B.__init__"]


def test_an_attribute_that_is_only_passed_on_at_its_default_is_mechanical():
    old = "def f(x, k=1): return x * k\n" + layer("f(x, 2)")
    new = "def f(x, gain=1, fast=False): return x.abs() if fast else x * gain\n"
    new += layer("f(x, gain=2, fast=self.fast)", "self.fast = fast", ", fast=False")
    function, cls = changes_between(old, new)
    assert (function.open, cls.open, list(cls.attributes.added)) == ({}, {}, ["fast"])
