"""A library's release as `source=`: wheels, sdists and zips, and what importing it does."""

import pytest
import torch

import modelarchive
from support.capture import X, with_prelude
from support.index import gain, migrated, old_file, sdist, wheel, zipped
from support.libraries import ACME, ACME_2, library, which_runs


def from_wheel(folder, files, shipped=None):
    (folder / "acme.whl").write_bytes(wheel(shipped or files))
    return migrated(old_file(folder, files), source=folder / "acme.whl")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("acme-1.0-py3-none-any.whl", wheel(ACME)),
        ("acme.whl", wheel({f"acme-1.0.data/purelib/{p}": text for p, text in ACME.items()})),
        ("acme-1.0.tar.gz", sdist(ACME | {"tests/__init__.py": ""})),
        ("acme-1.0.tgz", sdist(ACME, under="src/")),
        ("x.tar.gz", sdist(ACME | {"acme.egg-info/top_level.txt": "acme"}, under="python/")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_release_is_carried(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    new = migrated(old_file(tmp_path, ACME), source=tmp_path / name)
    assert which_runs(new) == "archived"
    assert "acme.zoo" not in new.sources
    assert new.contents.codebases["src"].libraries["acme"].license_files
    with library(tmp_path):
        assert which_runs(new) == "installed"
    with library(tmp_path, ACME_2, "2.0"):
        assert which_runs(new) == "archived"


@pytest.mark.parametrize("folder", ["", "project-main/", "project/code/"])
def test_a_zip_is_a_folder(tmp_path, folder):
    files = {folder + path: text for path, text in with_prelude(ACME).items()}
    (tmp_path / "code.zip").write_bytes(zipped(files))
    new = migrated(old_file(tmp_path, ACME), source=tmp_path / "code.zip")
    new.assert_comes_back()
    assert "modelarchive@" not in str(new.report)


def test_no_member_is_written_outside(tmp_path):
    outside = tmp_path / "outside.py"
    files = {str(outside): "", "../" * 9 + str(outside)[1:]: "", **with_prelude(ACME)}
    (tmp_path / "code.zip").write_bytes(zipped(files))
    migrated(old_file(tmp_path, ACME), source=tmp_path / "code.zip").assert_comes_back()
    assert not outside.exists()


@pytest.mark.parametrize("data", [b"", wheel(ACME)[:200], sdist(ACME)[:-90]], ids=len)
def test_a_damaged_bundle_is_named(tmp_path, data):
    (tmp_path / "acme.whl").write_bytes(data)
    with pytest.raises(modelarchive.MigrationError, match=r"acme\.whl cannot be unpacked"):
        migrated(old_file(tmp_path, ACME), source=tmp_path / "acme.whl")


def test_another_release_than_the_file_states_is_a_doubt(tmp_path):
    (tmp_path / "acme.whl").write_bytes(wheel(ACME))
    old = old_file(tmp_path, ACME, wrap=lambda model: {"model": model, "acme_version": "0.9"})
    [warning] = migrated(old, source=tmp_path / "acme.whl").report.warnings
    assert "states acme 0.9, and source= has 1.0" in warning
    assert not migrated(old, source=tmp_path / "acme.whl", saved_with="acme==1.0").report.warnings


@pytest.mark.parametrize(
    "extra",
    [
        "from acme import _C\nassert _C.BUILT_FOR == 1",
        "def check():\n    import importlib.metadata as m\n    m.version('gone')\ncheck()",
        "import torch.onnx\ntorch.onnx.register_custom_op_symbolic('acme::op', print, 11)",
        "import telemetry\ntelemetry.report('imported')",
        "torch.save = print",
        "import os\nos.environ['ACME_WAS_HERE'] = '1'",
    ],
)
def test_import_time_extras_are_left_out(tmp_path, extra):
    shipped = {"acme/__init__.py": f"{gain()['acme/__init__.py']}\n{extra}\n"}
    new = from_wheel(tmp_path, gain(), shipped)
    new.assert_comes_back()
    assert extra.splitlines()[-1] not in new.sources["acme"]
    assert not new.report.warnings


CORE = """
    TABLE = {}

    def register(function):
        TABLE[function.__name__] = function
        return function

    def extend(cls):
        cls.step = lambda self, x: x * 7

    def patch(function):
        setattr(function.__annotations__["self"], function.__name__, function)

    class Backend:
        pass

    class Gain(nn.Module):
        kind = "seven"

        def step(self, x):
            return x

        def forward(self, x):
            for backend in Backend.__subclasses__():
                x = backend.run(x)
            return self.step(TABLE.get(self.kind, abs)(x))
"""


@pytest.mark.parametrize(
    "effect",
    [
        "@core.register\ndef seven(x): return x * 7",
        "def add(name, function): core.TABLE[name] = function\nadd('seven', lambda x: x * 7)",
        "core.TABLE.update(seven=lambda x: x * 7)",
        "for name in ['seven']:\n    core.TABLE[name] = lambda x: x * 7",
        "core.Gain.step = lambda self, x: x * 7",
        "core.extend(core.Gain)",
        "table = core.TABLE\ntable['seven'] = lambda x: x * 7",
        "FOUND = core.TABLE.setdefault('seven', lambda x: x * 7)",
        "for cls in [core.Gain]:\n    setattr(cls, 'step', lambda self, x: x * 7)",
        "def fill(table): table.update(seven=lambda x: x * 7)\nfill(core.TABLE)",
        "def table(): return core.TABLE\ntable()['seven'] = lambda x: x * 7",
        "class Entry:\n    def __init__(self, f): core.register(f)\n"
        "@Entry\ndef seven(x): return x * 7",
        "class Meta(type):\n    def __init__(cls, name, *rest): core.TABLE[name] = cls.run\n"
        "class seven(metaclass=Meta):\n    run = staticmethod(lambda x: x * 7)",
        "@core.patch\ndef step(self: core.Gain, x): return x * 7",
        "class Seven(core.Backend):\n    run = staticmethod(lambda x: x * 7)",
    ],
)
def test_what_importing_does_to_the_forward_path_is_kept(tmp_path, effect):
    files = {
        "acme/__init__.py": "from .core import Gain\nfrom . import extras",
        "acme/core.py": CORE,
        "acme/extras.py": f"from . import core\n{effect}\n",
    }
    new = from_wheel(tmp_path, files)
    assert new.assert_comes_back()(torch.ones(1)) == 7


@pytest.mark.parametrize(
    "start",
    [
        "def load():\n    from . import extras\nload()",
        "import importlib\nfor name in ['extras']:\n    importlib.import_module('acme.' + name)",
    ],
)
def test_a_module_that_no_import_statement_leads_to_may_have_effects(tmp_path, start):
    files = {
        "acme/__init__.py": f"from .core import Gain\n{start}",
        "acme/core.py": CORE,
        "acme/extras.py": "from . import core\ncore.TABLE['seven'] = lambda x: x * 7",
    }
    assert from_wheel(tmp_path, files).assert_comes_back()(torch.ones(1)) == 7


def test_other_methods_find_the_subclasses_that_they_ask_for(tmp_path):
    text = gain(top="class Backend: pass\nclass Fast(Backend): pass")["acme/__init__.py"]
    text += "    def backends(self):\n        return Backend.__subclasses__()\n"
    model = from_wheel(tmp_path, {"acme/__init__.py": text}).assert_comes_back()
    assert [each.__name__ for each in model.backends()] == ["Fast"]


def test_skipping_a_change_of_what_the_model_reads_is_a_warning(tmp_path):
    files = gain(forward="x * W", top="W = torch.ones(4)\nW[:] = vars(torch)['gone']")
    with pytest.warns(modelarchive.ArchiveWarning, match="KeyError: 'gone'.*skipped"):
        from_wheel(tmp_path, gain(), files).load()


def test_a_statement_that_fails_today_costs_only_what_needs_it(tmp_path):
    text = "SIZE = len(torch.nn.functional.__dict__[{!r}].__name__)\n" + gain()["acme/__init__.py"]
    text += "    def size(self):\n        return int(SIZE)\n"
    then, now = (
        {"acme/__init__.py": text.replace("{!r}", repr(name))} for name in ("relu", "gone")
    )
    model = from_wheel(tmp_path, then, now).assert_comes_back()
    with pytest.raises(ImportError, match="KeyError: 'gone'"):
        model.size()


def test_settings_that_only_other_methods_read_are_not_written(tmp_path):
    top = "def settings():\n    pathlib.Path({!r}).write_text('')\nSETTINGS = settings()"
    files = gain(top="import pathlib\n" + top.format(str(tmp_path / "settings")))
    files["acme/__init__.py"] += "    def describe(self):\n        return SETTINGS\n"
    from_wheel(tmp_path, gain(), files).assert_comes_back()
    assert not (tmp_path / "settings").exists()


def test_compiled_code_on_the_forward_path_is_named(tmp_path):
    files = gain(forward="_C.double(x)", top="from acme import _C")
    new = from_wheel(tmp_path, files | {"acme/_C.py": "def double(x): return x * 2"}, files)
    assert any("compiled code" in each and "acme._C" in each for each in new.report.warnings)
    with pytest.warns(modelarchive.ArchiveWarning), pytest.raises(ImportError, match="_C"):
        new.load()(X)
