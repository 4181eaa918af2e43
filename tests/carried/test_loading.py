"""Which copy of a library runs, and what is said when there is none."""

import io
import sys
from contextlib import nullcontext

import pytest
import torch

import modelarchive
from modelarchive.testing import scoped_hooks
from support.capture import Saved, X, as_if_saved_with, net, save, save_from_repo, with_prelude
from support.libraries import ACME, ACME_2, edited, layer, library, save_gain, which_runs
from support.repos import write_files

LAYERS, MATHS = "acme/layers.py", "acme/maths.py"
RENAMED = {
    path: text.replace("Gain", "Boost").replace("self.weight", "self.w")
    for path, text in ACME.items()
}
SAME = {
    "nothing": ACME,
    "an unrelated module": edited(ACME, "acme/zoo.py", "'zoo'", "'park'"),
    "an unrelated function": edited(ACME, MATHS, "    return x\n", "    return -x\n"),
    "a docstring": edited(ACME, MATHS, "def scale(x):", "# Why.\ndef scale(x: int):\n    'Doc.'"),
    "the constructor": edited(ACME, LAYERS, "1.5", "2.5"),
    "an idle method": edited(ACME, LAYERS, "return 1", "return 2"),
    "a new method": edited(ACME, LAYERS, "def _idle", "def summary(self): ...\n        def _idle"),
}
REBUILD = """
    def build(cls, weight):
        model = cls()
        next(model.parameters()).data = weight
        return model
"""
PATCH = "from .layers import Gain\nGain.forward = lambda self, x: x"
CHANGED = {
    "a helper": ACME_2,
    "forward": edited(ACME, LAYERS, "* self.weight", "+ self.weight"),
    "a public method": edited(ACME, LAYERS, "x + 1", "x + 2"),
    "an import": edited(ACME, LAYERS, "import scale", "import other as scale"),
    "a star import": edited(ACME, LAYERS, "import scale", "import scale\n    from .zoo import *")
    | {"acme/zoo.py": "def scale(x): return x"},
    "a base class": edited(ACME, LAYERS, "Gain(nn.Module)", "Gain(nn.Identity)"),
    "a special method": edited(
        ACME, LAYERS, "def _idle", "def __call__(s, x): ...\n        def _idle"
    ),
    "a method of torch's": edited(
        ACME, LAYERS, "def _idle", "def train(s, x): ...\n        def _idle"
    ),
    "a patch elsewhere": ACME | {"acme/zoo.py": PATCH},
    "a class's name": RENAMED,
    "a module's name": {"acme/__init__.py": "class Gain: ..."},
    "a builtin's name": edited(ACME, LAYERS, "import scale", "import scale, other as super"),
    "its syntax": edited(ACME, MATHS, "def other", "def 1other"),
}


@pytest.fixture
def saved(tmp_path):
    return save_gain(tmp_path)


@pytest.fixture
def hooks():
    with scoped_hooks():
        yield


def rename_gain(boundary="acme<2"):
    @modelarchive.register_module_loader("acme.Gain", saved_with=boundary)
    def _(module):
        module.target = "acme.layers.Boost"
        module.tensors["w"] = module.tensors.pop("weight")


def migrated(saved, **options):
    report = modelarchive.migrate(io.BytesIO(saved.data), new := io.BytesIO(), **options)
    return Saved(new.getvalue(), report, saved.outputs)


@pytest.mark.parametrize("change", SAME)
def test_the_installed_release_runs_if_the_model_s_code_is_the_same(tmp_path, saved, change):
    with library(tmp_path, SAME[change], "2.0") as imported:
        assert which_runs(saved) == "installed"
        assert isinstance(saved.load(), imported().Gain)
        assert which_runs(saved, libraries="archived") == "archived"


@pytest.mark.parametrize("change", CHANGED)
def test_the_copy_runs_otherwise_and_the_installed_one_is_not_imported(tmp_path, saved, change):
    with library(tmp_path, CHANGED[change], "1.0.1"):
        assert which_runs(saved) == "archived"
        assert "acme" not in sys.modules


def test_the_copy_runs_if_the_installed_release_cannot_be_imported(tmp_path, saved):
    with library(tmp_path, ACME | {"acme/zoo.py": "raise RuntimeError('no driver')"}):
        assert which_runs(saved) == "archived"


def test_the_copy_needs_the_same_trust_wherever_it_is_loaded(tmp_path, saved):
    digest = modelarchive.open(io.BytesIO(saved.data)).code_digest
    with library(tmp_path):
        with pytest.raises(modelarchive.UntrustedArchiveError, match=digest):
            modelarchive.load(io.BytesIO(saved.data))
        assert "acme" not in sys.modules
        assert torch.equal(
            modelarchive.load(io.BytesIO(saved.data), trust=digest)(X), saved.outputs
        )


def test_the_copy_gets_torch_s_hooks_and_so_runs_in_place_of_the_same_release(tmp_path):
    files = layer("return (x * 3).long() / 2")
    old = as_if_saved_with(save_gain(tmp_path, files), modelarchive.releases.Release("1.4.0"))
    with library(tmp_path, files):
        assert old.load()(X).tolist() == [-1, 0, 1, 3]


def test_a_library_runs_as_its_copy_if_one_that_it_imports_does(tmp_path):
    old, new = ({"base.py": f"def f(x): return x * {k}"} for k in (2, 3))
    files = layer("return base.f(x)", "import base")
    with library(tmp_path, old, name="base"):
        saved = save_gain(tmp_path, files)
    with library(tmp_path, files), library(tmp_path, new, "2.0", "base"):
        assert which_runs(saved) == "archived"
        notes = modelarchive.verify(io.BytesIO(saved.data)).notes
    assert "The archived acme 1.0 runs, since it imports the archived base." in notes


def test_forcing_the_installed_release(tmp_path, saved):
    with pytest.raises(modelarchive.MigrationError, match=r"pip install acme==1\.0"):
        saved.load(libraries="installed")
    with (
        library(tmp_path, ACME_2, "1.0.1"),
        pytest.warns(modelarchive.ArchiveWarning, match="1.0.1"),
    ):
        assert torch.equal(saved.load(libraries="installed")(X), saved.outputs * 1.5)
    with pytest.raises(ValueError, match='"archived"'):
        saved.load(libraries="carried")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_forcing_it_says_which_state_is_lost(tmp_path, version):
    files = layer("return x * K", "K = 2")
    saved = save_gain(tmp_path, files, lambda acme: setattr(acme, "K", 5))
    now = files if version == "1.0" else layer("return K * x", "K = 2")
    with library(tmp_path, now, version) as imported:
        with pytest.warns(modelarchive.ArchiveWarning) as caught:
            saved.load(libraries="installed")
        assert any("acme.K" in str(each.message) for each in caught)
        assert imported().K == 2


@pytest.mark.usefixtures("hooks")
def test_hooks_lead_to_the_installed_release_as_far_as_they_go(tmp_path, saved):
    rename_gain()
    assert which_runs(saved) == "archived"
    with library(tmp_path, RENAMED, "2.0"):
        assert which_runs(saved) == "installed"
        assert which_runs(saved, libraries="archived") == "archived"
    with library(tmp_path, edited(RENAMED, MATHS, "x * 2", "x * 3"), "3.0"):
        assert which_runs(saved) == "archived"


@pytest.mark.usefixtures("hooks")
def test_a_hook_for_one_part_does_not_cover_a_change_in_another(tmp_path):
    text = net("return acme.scale(self.gain(x))", "import acme", "self.gain = acme.Gain()")
    with library(tmp_path):
        saved = save_from_repo(tmp_path, {"net.py": text})
    rename_gain()
    with library(tmp_path, edited(RENAMED, MATHS, "x * 2", "x * 3"), "2.0"):
        saved.assert_comes_back()
        assert "acme" not in sys.modules


@pytest.mark.parametrize("first", ["hooks", "force"])
def test_a_migrated_archive_can_go_back_to_its_copy(tmp_path, saved, first):
    now = RENAMED if first == "hooks" else edited(ACME, MATHS, "x * 2", "2 * x")
    with library(tmp_path, now, "2.0"):
        with scoped_hooks():
            rename_gain() if first == "hooks" else None
            new = migrated(saved, libraries="auto" if first == "hooks" else "installed")
        assert new.report.libraries == {"acme": "installed"}
        with pytest.warns(modelarchive.ArchiveWarning) if first == "force" else nullcontext():
            assert type(new.load()).__module__ == "acme.layers"
        assert migrated(new).data == new.data
        assert which_runs(new, libraries="archived") == "archived"
    assert which_runs(new) == "archived"
    assert migrated(new).data == saved.data
    with library(tmp_path, ACME_2, "3.0"):
        assert which_runs(new) == "archived"


def test_migrating_beside_an_unchanged_release_keeps_the_archive_whole(tmp_path, saved):
    with library(tmp_path, ACME, "1.1"):
        new = migrated(saved)
    assert new.data == saved.data
    assert "The installed acme 1.1 runs, since its code is unchanged." in new.report.notes


@pytest.mark.usefixtures("hooks")
def test_a_reducer_s_objects_are_carried_only_when_asked(tmp_path):
    packs = {"rebuilder.py": REBUILD}
    later = {path: text.replace("self.weight", "self.w") for path, text in ACME.items()}
    with library(tmp_path, packs, name="rebuilder") as imported:
        build = imported().build
        modelarchive.register_reducer("acme.Gain")(lambda m: (build, (type(m), m.weight)))
        plain, both = save_gain(tmp_path), save_gain(tmp_path, carry=["acme"])
        with (
            library(tmp_path, later, "2.0"),
            pytest.warns(modelarchive.ArchiveWarning, match="2.0"),
        ):
            assert type(both.assert_comes_back()).__module__ == "acme.layers"
    assert "acme" not in plain.sources
    assert "a reducer stores" in str(plain.report)
    assert list(modelarchive.open(io.BytesIO(both.data)).tensors) == ["weight"]
    assert which_runs(both) == "archived"


@pytest.mark.parametrize("version", ["1.0.1", "1.0rc1", "0.9", "1.0.post1", "2.0"])
def test_with_no_copy_any_move_is_a_warning(tmp_path, version):
    saved = save_gain(tmp_path, carry=False, examples=[X], check=False)
    with library(tmp_path, ACME, version):
        with pytest.warns(modelarchive.ArchiveWarning, match=r"written with acme 1\.0"):
            saved.load()
        assert which_runs(saved, check=True) == "installed"


def test_another_build_is_no_move(tmp_path):
    saved = save_gain(tmp_path, carry=False)
    with library(tmp_path, ACME, "1.0+cpu"):
        assert which_runs(saved) == "installed"


@pytest.mark.usefixtures("hooks")
def test_a_hook_for_an_earlier_change_does_not_cover_a_later_one(tmp_path):
    saved = save_gain(tmp_path, carry=False)
    rename_gain("acme<1.0")
    with library(tmp_path, ACME_2, "1.0.1"), pytest.warns(modelarchive.ArchiveWarning):
        saved.load()


def test_all_missing_libraries_are_named_at_once(tmp_path):
    files = {
        "net.py": net("return base.f(self.gain(x))", "import acme, base", "self.gain = acme.Gain()")
    }
    with library(tmp_path), library(tmp_path, {"base.py": "def f(x): return x"}, "0.3", "base"):
        saved = save_from_repo(tmp_path, files, carry=False)
    with pytest.raises(modelarchive.MigrationError, match=r"pip install acme==1\.0 base==0\.3"):
        saved.load()


def test_an_installed_library_is_not_called_missing(tmp_path):
    saved = save_gain(tmp_path, carry=False)
    shim = {"acme/__init__.py": "from acme.new import *", "acme/new.py": "class Gain: ..."}
    with library(tmp_path, shim, "2.0"), pytest.raises(modelarchive.MigrationError) as caught:
        saved.load()
    assert "not in acme 2.0" in str(caught.value)
    assert "acme==1.0" in str(caught.value)
    assert "not installed" not in str(caught.value)


@pytest.mark.usefixtures("hooks")
@pytest.mark.parametrize(
    ("carry", "boundary", "installed", "pin"),
    [
        (False, None, "2.0", "acme==1.0"),
        (False, "acme<2", "2.1", "acme==2.1"),
        (False, "acme<2", "3.0", "acme==2"),
        (True, "acme<2", "2.1", "acme==2.1"),
        (True, None, "2.0", "# What the model needs of acme==1.0 is in src/."),
    ],
)
def test_export_pins_what_its_source_is_right_for(tmp_path, run, carry, boundary, installed, pin):
    (tmp_path / "a.marz").write_bytes(save_gain(tmp_path, carry=carry).data)
    modelarchive.rename("torch.nn.Module", "torch.nn.modules.module.Module")
    rename_gain(boundary) if boundary else None
    with library(tmp_path, RENAMED if boundary else ACME_2, installed):
        run("export", tmp_path / "a.marz", tmp_path / "out")
    assert [
        s for s in (tmp_path / "out/requirements.txt").read_text().splitlines() if "acme" in s
    ] == [pin]
    assert (tmp_path / "out/src/licenses/acme/LICENSE").exists() == pin.startswith("#")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "flags", "copy", "ok"),
    [
        (ACME, [], "installed", True),
        (ACME, ["--libraries", "archived"], "archived", True),
        (ACME_2, [], "archived", True),
        (ACME_2, ["--libraries", "installed"], "installed", False),
    ],
)
def test_verify_says_which_ran(tmp_path, run, files, flags, copy, ok):
    (tmp_path / "a.marz").write_bytes(save_gain(tmp_path, examples=[X], check=False).data)
    with library(tmp_path, files, "2.0"):
        report = run("verify", "a.marz", "--trust", "--json", *flags, status=0 if ok else 1)
    assert (report["libraries"], report["verified"]) == ({"acme": copy}, ok)
    assert any(note.startswith(f"The {copy} acme") and " ran," in note for note in report["notes"])


@pytest.mark.slow
def test_a_replay_that_falls_back_on_the_copy_says_so(tmp_path):
    files = layer("return x * K", "K = 2")
    saved = save_gain(
        tmp_path, files, lambda acme: setattr(acme, "K", 5), examples=[X], check=False
    )
    with library(tmp_path, files):
        report = migrated(saved, trust=True).report
    assert report.verified
    assert report.libraries == {"acme": "archived"}


def test_a_library_off_the_forward_path_is_warned_of_once_it_is_used(tmp_path):
    text = net("return x", "import acme") + "    def encode(s, x): return acme.scale(x)\n"
    with library(tmp_path):
        saved = save_from_repo(tmp_path, {"net.py": text})
        assert torch.equal(saved.load().encode(X), X * 2)
    with library(tmp_path, ACME_2, "1.0.1"):
        which_runs(saved)
        model = saved.load()
        with pytest.warns(modelarchive.ArchiveWarning, match=r"acme 1\.0, 1\.0\.1 is") as caught:
            model.encode(model.encode(X))
        assert len(caught) == 1
        assert not save(model).contents.graph.setup


def test_a_model_that_is_built_from_a_state_dict_carries_its_library(tmp_path):
    text = net("return self.gain(x)", "import acme", "self.gain = acme.Gain()")
    write_files(tmp_path / "repo", with_prelude({"net.py": text}))
    torch.save({"gain.weight": torch.full([4], 4.0)}, tmp_path / "old.pt")
    with library(tmp_path):
        report = modelarchive.migrate(
            tmp_path / "old.pt", source=tmp_path / "repo", build="net:Net()", trust=True
        )
    assert report.libraries == {"acme": "archived"}
    assert torch.equal(modelarchive.load(report.path, trust=True)(X), X * 8)


def test_a_star_import_of_what_was_left_out_is_not_looked_up_in_the_installed_release(tmp_path):
    lazy = "import typing\nif typing.TYPE_CHECKING:\n    from .zoo import *\nelse:\n    K = 2"
    files = layer("return abs(x) * K", lazy) | {"acme/zoo.py": "def abs(x): return x"}
    saved, seen = save_gain(tmp_path, files), []
    with library(tmp_path, files), scoped_hooks():
        modelarchive.register_functional_loader("builtins.abs")(seen.append)
        saved.load(libraries="archived")
    assert len(seen) == 1
