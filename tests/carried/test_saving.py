"""What `save` takes of an installed library, and what it leaves."""

import io
import sys
import zipfile

import pytest
import torch

import modelarchive
from modelarchive.report.summary import summarise
from modelarchive.syntax.slicing import rationing
from support.capture import X, net, save, save_from_repo, with_prelude
from support.libraries import ACME, edited, layer, library, save_gain, which_runs
from support.repos import repo

USES_ACME = {"net.py": net("return acme.scale(x)", "import acme")}
FAST = {
    "acme/__init__.py": "from . import _C\nfrom .layers import Gain",
    "acme/_C.py": "def double(x): return x * 2",
    "acme/layers.py": """
        from . import _C

        class Gain(nn.Module):
            def forward(self, x): return x * 2
            def quickly(self, x): return _C.double(x)
    """,
}


def test_only_what_the_model_needs_is_carried(tmp_path):
    saved = save_gain(tmp_path)
    assert which_runs(saved) == "archived"
    assert set(saved.sources) == {"acme", "acme.layers", "acme.maths"}
    assert "other" not in saved.sources["acme.maths"]
    assert set(saved.contents.requirements) == {"torch"}
    assert not saved.report.warnings


def test_the_release_and_the_licence_are_kept_and_shown(tmp_path):
    saved = save_gain(tmp_path)
    licence = zipfile.ZipFile(io.BytesIO(saved.data)).read("src/licenses/acme/LICENSE")
    assert licence == b"The licence of acme."
    assert saved.report.libraries == {"acme": "archived"}
    assert "Carries acme 1.0 (MIT)." in saved.report.notes
    manifest = modelarchive.open(io.BytesIO(saved.data)).manifest
    assert manifest["version"] == "1.1"
    assert "acme 1.0 (MIT)" in summarise("a.marz", manifest)


def test_an_archive_that_carries_nothing_stays_at_the_first_version():
    assert modelarchive.open(io.BytesIO(save(torch.nn.ReLU()).data)).manifest["version"] == "1.0"


def test_a_library_that_another_calls_is_carried_too(tmp_path):
    with library(tmp_path, {"base.py": "def f(x): return x * 5"}, name="base"):
        saved = save_gain(tmp_path, layer("import base; return base.f(x)"))
    assert saved.report.libraries == {"acme": "archived", "base": "archived"}
    assert which_runs(saved) == "archived"


@pytest.mark.parametrize(
    ("options", "carried"),
    [
        ({"carry": False}, set()),
        ({"carry": ["acme"]}, {"acme"}),
        ({"carry": "Base"}, set()),
        ({"exclude": ["base"]}, {"acme"}),
        ({"exclude": ["acme"]}, set()),
    ],
)
def test_the_choice_can_be_corrected(tmp_path, options, carried):
    with library(tmp_path, {"base.py": "def f(x): return x * 5"}, name="base"):
        saved = save_gain(tmp_path, layer("return base.f(x)", "import base"), **options)
    assert {n for n, copy in saved.report.libraries.items() if copy == "archived"} == carried
    assert ("base" if carried else "acme") in saved.contents.requirements


@pytest.mark.parametrize(
    ("carry", "error", "words"),
    [
        (["acne"], ValueError, "not installed.*acme"),
        (["torch"], ValueError, "never carried"),
        ([3], TypeError, "names"),
        (None, TypeError, "names"),
    ],
)
def test_a_wrong_name_is_refused(tmp_path, carry, error, words):
    with pytest.raises(error, match=words):
        save_gain(tmp_path, carry=carry)


def test_a_compiled_part_that_the_model_never_reaches_is_no_obstacle(tmp_path):
    with library(tmp_path, FAST, compiled=["acme/_C.py"]) as imported:
        saved = save(imported().Gain())
        with pytest.raises(ImportError, match="_C"):
            saved.load(libraries="archived").quickly(X)
    assert which_runs(saved) == "archived"


def test_what_needs_compiled_code_stays_a_requirement(tmp_path):
    files = edited(FAST, "acme/layers.py", "return x * 2", "return _C.double(x)")
    with library(tmp_path, files, compiled=["acme/_C.py"]) as imported:
        saved = save(imported().Gain())
        assert "could not be carried" in save(imported().Gain(), carry=["acme"]).report.warnings[0]
    assert (saved.sources, saved.report.warnings) == ({}, [])
    assert "acme 1.0 where it is loaded, since the model runs its compiled" in str(saved.report)


def test_a_compiled_library_behind_a_branch_is_needed_only_there(tmp_path):
    pixels = {"pixels/__init__.py": "from ._C import f", "pixels/_C.py": "def f(x): return x"}
    acme = layer("return x * 2 if torch.is_tensor(x) else pixels.f(x)", "import pixels")
    with library(tmp_path, pixels, "9.1", "pixels", compiled=["pixels/_C.py"]):
        saved = save_gain(tmp_path, acme)
    assert saved.report.libraries == {"acme": "archived", "pixels": "installed"}
    with pytest.warns(modelarchive.ArchiveWarning, match=r"pip install pixels==9\.1"):
        model = saved.assert_comes_back()
    with pytest.raises(ImportError, match="pixels"):
        model("an image")


@pytest.mark.parametrize(
    ("origin", "words"),
    [
        ({"url": "file:///secret", "dir_info": {}}, "installed from a folder"),
        ({"url": "https://secret", "vcs_info": {"vcs": "git", "commit_id": "ab12"}}, "commit ab12"),
    ],
)
def test_a_library_on_no_index_is_carried_or_warned_of(tmp_path, origin, words):
    with library(tmp_path, info={"direct_url.json": origin}) as imported:
        carried, left = save(imported().Gain()), save(imported().Gain(), carry=False)
    assert words in str(carried.report)
    assert not carried.report.warnings
    assert words in left.report.warnings[0]
    assert b"secret" not in carried.data


def test_a_library_that_was_edited_in_place(tmp_path):
    with library(tmp_path) as imported:
        file = tmp_path / "acme-1.0/site-packages/acme/maths.py"
        file.write_text(file.read_text().replace("x * 2", "x * 7"))
        carried, left = save(imported().Gain()), save(imported().Gain(), carry=False)
    assert "edited since it was installed (acme/maths.py)" in left.report.warnings[0]
    with library(tmp_path):
        assert which_runs(carried) == "archived"


def test_data_files_come_along_and_neighbours_do_not(tmp_path):
    top = "import pathlib\nHERE = pathlib.Path(__file__).parent"
    files = layer("return x * float((HERE / 'gain.txt').read_text())", top)
    saved = save_gain(tmp_path, files | {"acme/gain.txt": "4", "acme/big.bin": "0"})
    assert set(saved.contents.codebases["src"].data_files()) == {"acme/gain.txt"}
    assert which_runs(saved) == "archived"
    with library(tmp_path, files | {"acme/gain.txt": "5"}):
        assert which_runs(saved) == "archived"


def test_a_copy_knows_its_release(tmp_path):
    top = "from importlib.metadata import version\nK = int(version('acme')[0])"
    saved = save_gain(tmp_path, layer("return x * K", top))
    assert which_runs(saved) == "archived"


def test_a_lambda_of_the_library_works_with_either_copy(tmp_path):
    files = edited(
        ACME, "acme/layers.py", "self.weight = ", "self.f = lambda x: scale(x); self.weight = "
    )
    saved = save_gain(
        tmp_path, files := edited(files, "acme/layers.py", "return scale", "return self.f")
    )
    assert which_runs(saved) == "archived"
    with library(tmp_path, files):
        assert which_runs(saved) == "installed"
    with library(tmp_path, edited(files, "acme/maths.py", "x * 2", "x * 3"), "2.0"):
        assert which_runs(saved) == "archived"


def test_a_cycle_of_imports_is_entered_where_it_was(tmp_path):
    files = {
        "acme/__init__.py": "from . import first\nfrom .second import Gain",
        "acme/first.py": "K = 3\nfrom .second import double\nJ = double(K)",
        "acme/second.py": """
            from .first import K
            def double(x): return x * 2
            class Gain(nn.Module):
                def forward(self, x):
                    from .first import J
                    return x * K * J
        """,
    }
    saved = save_gain(tmp_path, files)
    assert not saved.report.warnings
    assert which_runs(saved) == "archived"


def test_a_copy_that_cannot_be_imported_leaves_a_requirement(tmp_path):
    files = layer("return x * K", "K = {'acme': 2}[__name__]")
    with library(tmp_path, files) as imported:
        saved = save(imported().Gain())
        assert "could not be carried: importing the copy of acme fails" in saved.report.warnings[0]
        assert which_runs(saved) == "installed"
        with pytest.raises(modelarchive.CaptureError, match="importing the copy"):
            save(imported().Gain(), carry=["acme"])


def test_what_is_far_from_the_model_is_left_out_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(rationing, "RATION", 1)
    files = {
        "acme/__init__.py": """
            from .near import near
            class Gain(nn.Module):
                def forward(self, x): return x * 2
                def encode(self, x): return near(x)
                def plain(self, x): return x + 1
        """,
        "acme/near.py": "from .far import far\ndef near(x):\n    'Doc.'\n    return far(x)",
        "acme/far.py": "def far(x): return x",
    }
    model = save_gain(tmp_path, files).assert_comes_back()
    assert torch.equal(model.plain(X), X + 1)
    with pytest.raises(RuntimeError, match=r"acme\.near\.near was left out of the archive"):
        model.encode(X)
    example = modelarchive.Example(X, path="encode")
    assert torch.equal(
        save_gain(tmp_path, files, examples=[example], check=False).load().encode(X), X
    )


def test_include_takes_what_a_package_offers_and_not_what_registered_with_it(tmp_path):
    files = ACME | {
        "acme/zoo.py": "ALL = {}\ndef register(f): ALL[f.__name__] = f\ndef make(n): ALL[n]()",
        "acme/__init__.py": ACME["acme/__init__.py"] + "\nfrom .zoo import make, register",
    }
    private = with_prelude({"private.py": "import acme\n@acme.register\ndef secret(): ..."})
    with library(tmp_path, files) as imported, repo(tmp_path / "repo", private):
        imported("private")
        saved = save(imported().Gain(), include=["acme"], carry=False)
    assert "def make" in saved.sources["acme.zoo"]
    assert b"secret" not in saved.data


def test_a_model_that_was_loaded_on_the_installed_release_carries_it_again(tmp_path):
    text = net(
        "return self.gain(x) * isinstance(self.gain, acme.Gain)",
        "import acme",
        "self.gain = acme.Gain()",
    )
    with library(tmp_path):
        again = save(save_from_repo(tmp_path, {"net.py": text}).load())
    assert again.report.libraries == {"acme": "archived"}
    assert again.outputs.any()
    assert which_runs(again) == "archived"


def test_a_model_that_runs_on_its_copy_saves_again_with_it(tmp_path):
    saved = save_gain(tmp_path, layer("return x * K", "K = 2"), lambda acme: setattr(acme, "K", 5))
    again = save(saved.load())
    assert again.contents.codebases["src"].libraries == saved.contents.codebases["src"].libraries
    assert torch.equal(again.load()(X), X * 5)


def test_code_from_two_sources_cannot_share_a_copy(tmp_path):
    with library(tmp_path):
        first, second = (save_from_repo(tmp_path, USES_ACME).load() for _ in range(2))
        saved = save(torch.nn.Sequential(first, second))
        saved.assert_comes_back()
    assert "several sources" in saved.report.warnings[0]


def test_saving_twice_gives_the_same_bytes_and_draws_no_numbers(tmp_path):
    with library(tmp_path, layer("return x * NOISE", "NOISE = torch.rand(4)")) as imported:
        model, state = imported().Gain(), torch.get_rng_state()
        first, second = save(model), save(model)
    assert first.data == second.data
    assert torch.equal(state, torch.get_rng_state())
    assert which_runs(first) == "archived"


def test_operators_of_a_copy_do_not_replace_the_installed_ones(tmp_path):
    top = (
        "@torch.library.custom_op('acme_ops::gain', mutates_args=())\n"
        "def _gain(x: torch.Tensor) -> torch.Tensor: return x * {}"
    )
    old, new = (layer("return torch.ops.acme_ops.gain(x)", top.format(k)) for k in (2, 3))
    saved = save_gain(tmp_path, old)
    with library(tmp_path, new, "2.0") as imported:
        installed = imported().Gain()
        assert which_runs(saved) == "archived"
        assert torch.equal(installed(X), X * 3)


def test_distributions_that_share_a_namespace_package(tmp_path):
    core = {"space/core.py": "def f(x): return x * 2"}
    gain = {"space/gain.py": layer("return f(x)", "from space.core import f")["acme/__init__.py"]}
    with library(tmp_path, core, name="core"), library(tmp_path, gain, name="gain") as imported:
        saved = save(imported("space.gain").Gain())
        assert which_runs(saved) == "installed"
    assert saved.report.libraries == {"core": "archived", "gain": "archived"}
    assert "space" not in sys.modules
    assert which_runs(saved) == "archived"


@pytest.mark.slow
def test_the_clean_check_hides_the_library(tmp_path):
    assert save_gain(tmp_path, examples=[X]).report.verified
    sly = layer("exec('import acme', scope := {}); return x * scope['acme'].K", "K = 2")
    saved = save_gain(tmp_path, sly, examples=[X])
    assert saved.report.verified
    assert saved.report.libraries == {"acme": "installed"}
    assert "did not pass the check" in saved.report.warnings[0]


def test_a_library_that_was_upgraded_while_in_use_is_not_carried(tmp_path):
    with library(tmp_path) as imported:
        model, file = imported().Gain(), tmp_path / "acme-1.0/site-packages/acme/maths.py"
        file.write_text(file.read_text().replace("x * 2", "x * 7"))
        saved = save(model)
    assert saved.report.libraries == {"acme": "installed"}
    assert "the running function scale" in saved.report.warnings[0]


@pytest.mark.parametrize("is_on_an_index", [True, False])
def test_a_library_that_only_another_method_uses(tmp_path, is_on_an_index):
    files = {"net.py": net("return x", "import acme") + "    def f(s, x): return acme.scale(x)\n"}
    origin = {} if is_on_an_index else {"direct_url.json": {"url": "file:///x", "dir_info": {}}}
    with library(tmp_path, info=origin):
        saved = save_from_repo(tmp_path, files)
    if is_on_an_index:
        assert "Only methods off the forward path use acme." in str(saved.report)
    else:
        assert torch.equal(saved.load().f(X), X * 2)


def test_a_new_file_in_a_folder_that_the_model_lists(tmp_path):
    top = "from pathlib import Path\nTABLES = Path(__file__).parent / 'tables'"
    files = layer("return x * sum(int(f.read_text()) for f in TABLES.glob('*.txt'))", top)
    saved = save_gain(tmp_path, files := files | {"acme/tables/a.txt": "2"})
    with library(tmp_path, files, "2.0"):
        assert which_runs(saved) == "installed"
    with library(tmp_path, files | {"acme/tables/b.txt": "1"}, "2.0"):
        assert which_runs(saved) == "archived"
