"""Models from repos of each shape give the same outputs once the repo is gone."""

import os
import sys

import pytest
import torch

import modelarchive
from modelarchive.environment.installed import locate
from support.capture import (
    X,
    install,
    migrate_from_repo,
    net,
    pickled_and_migrated,
    save,
    save_from_repo,
    with_prelude,
)
from support.repos import repo, write_files

DOUBLE = "def f(x):\n    return x * 2\n"

IMPORTS = {
    "relative": {
        "net.py": "from pkg.model import Net",
        "pkg/__init__.py": "",
        "pkg/model.py": net("return f(x)", "from .ops.basic import f"),
        "pkg/ops/__init__.py": "",
        "pkg/ops/basic.py": "from .. import scale\ndef f(x): return x * scale.K",
        "pkg/scale.py": "K = 3",
    },
    "circular": {
        "net.py": net("return other.f(x)", "import other\nK = 5"),
        "other.py": "import net\ndef f(x): return x * net.K",
    },
    "star, with __all__ naming what is left out": {
        "net.py": net("return f(x)", "from pkg import *"),
        "pkg/__init__.py": "from .a import *\nfrom .b import g\n__all__ = ['f', 'g']",
        "pkg/a.py": DOUBLE,
        "pkg/b.py": "import pytest\ng = pytest.fail",
    },
    "namespace package": {
        "net.py": net("return space.deep.a.f(x)", "import space.deep.a"),
        "space/deep/a.py": DOUBLE,
    },
    "inside a function that has not run": {
        "net.py": net("from pkg import a; import pkg.b as b; return b.f(a.f(x))"),
        "pkg/__init__.py": "",
        "pkg/a.py": DOUBLE,
        "pkg/b.py": "from .a import f",
    },
    "submodule that its package imports": {
        "net.py": net("return pkg.a.f(x)", "import pkg"),
        "pkg/__init__.py": "from .a import g",
        "pkg/a.py": DOUBLE + "def g(): ...",
    },
    "function with its module's name": {
        "net.py": net("return f(x)", "from pkg import f"),
        "pkg/__init__.py": "from .f import f",
        "pkg/f.py": DOUBLE,
    },
    "import_module with a constant": {
        "net.py": net("return importlib.import_module('pkg.a').f(x)", "import importlib"),
        "pkg/a.py": DOUBLE,
    },
    "import_module with a name in the model": {
        "net.py": net(
            "return import_module(self.backend).f(x)",
            "from importlib import import_module",
            "self.backend = 'plugin'",
        ),
        "plugin.py": DOUBLE,
    },
    "import_module with a pattern": {
        "net.py": "from pkg import Net",
        "pkg/__init__.py": net(
            "return importlib.import_module(f'.ops.{self.op}', __package__).f(x)",
            "import importlib",
            "self.op = 'double'",
        ),
        "pkg/ops/double.py": DOUBLE,
    },
    "__import__": {"net.py": net("return __import__('a').f(x)"), "a.py": DOUBLE},
    "sys.path trick": {
        "net.py": net(
            "return tucked.f(x)",
            "import os, sys\nsys.path.append(os.path.join(os.path.dirname(__file__), 'lib'))\n"
            "import tucked\nsys.path.pop()\ndel sys.modules['tucked']",
        ),
        "lib/tucked.py": DOUBLE,
    },
    "getattr on a module": {
        "net.py": net("return getattr(pkg, self.op)(x)", "import pkg", "self.op = 'f'"),
        "pkg/__init__.py": "from .a import *",
        "pkg/a.py": DOUBLE,
    },
    "globals()": {"net.py": net("return globals()['f'](x)", "from a import f"), "a.py": DOUBLE},
    "a module's __getattr__": {
        "net.py": net("return lazy.f(x)", "import lazy"),
        "lazy.py": "def __getattr__(name):\n    import a\n    return getattr(a, name)",
        "a.py": DOUBLE,
    },
    "registry filled by an import for its effect": {
        "net.py": net("return OPS['f'](x)", "from registry import OPS\nimport plugins"),
        "registry.py": "OPS = {}\ndef register(f):\n    OPS[f.__name__] = f\n    return f",
        "plugins.py": "from registry import register\n@register\n" + DOUBLE,
    },
    "singledispatch": {
        "net.py": net(
            "return f(x)",
            "import functools\n@functools.singledispatch\ndef f(x): return x\n"
            "@f.register\ndef _(x: torch.Tensor): return x * 2",
        )
    },
    "module held as an attribute": {
        "net.py": net("return self.F.relu(self.a.f(x))", "import a", "self.a = a; self.F = torch"),
        "a.py": DOUBLE,
    },
    "several statements on a line": {
        "net.py": net("return x * K", "import os, pytest; K = 2; unused = pytest.fail")
    },
}

DATA = {
    "os.path": ("os.path.join(os.path.dirname(__file__), 'data', 'k.txt')", "pass"),
    "pathlib": ("Path(__file__).resolve().parent / 'data' / 'k.txt'", "pass"),
    "a global": ("DATA / f'{self.name}.txt'", "self.name = 'k'"),
    "a helper": ("asset('k.txt')", "pass"),
    "above the package": ("Path(__file__).parents[2] / 'top.txt'", "pass"),
    "a path kept by __init__": ("self.path", "self.path = DATA / 'k.txt'"),
    "a listed folder": ("sorted(DATA.iterdir())[0]", "pass"),
    "a name in the model": ("Path(__file__).parent / self.name", "self.name = 'data/k.txt'"),
    "importlib.resources": ("resources.files('pkg') / 'data' / 'k.txt'", "pass"),
}


@pytest.mark.parametrize("case", IMPORTS)
def test_imports_are_followed(tmp_path, case):
    saved = save_from_repo(tmp_path, IMPORTS[case])
    path = list(sys.path)
    model = saved.assert_comes_back()
    assert not torch.equal(saved.outputs, X)
    assert (saved.report.warnings, sys.path) == ([], path)
    assert list(saved.contents.requirements) == ["torch"]
    save(model).assert_comes_back()


@pytest.mark.parametrize("case", [case for case in IMPORTS if "held as an attribute" not in case])
def test_migrate_follows_the_same_imports(tmp_path, case):
    """pickle refuses a module as an attribute, so no old file has that case."""
    migrated = migrate_from_repo(tmp_path, IMPORTS[case])
    migrated.assert_comes_back()
    assert (migrated.report.warnings, migrated.report.ok) == ([], True)


@pytest.mark.parametrize("verb", ["save", "migrate"])
@pytest.mark.parametrize("case", DATA)
def test_data_files_are_taken(tmp_path, case, verb):
    top = (
        "import os\nfrom importlib import resources\nfrom pathlib import Path\n"
        "DATA = Path(__file__).parent / 'data'\ndef asset(name): return DATA / name"
    )
    path, init = DATA[case]
    files = {
        "src/pkg/__init__.py": net(f"return x * float(Path({path}).read_text())", top, init),
        "src/pkg/data/k.txt": "7",
        "src/pkg/secrets.txt": "hunter2",
        "top.txt": "9",
    }
    with repo(tmp_path / "repo", with_prelude(files)), pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "repo" / "src")
        model = __import__("pkg").Net()
        saved = save(model) if verb == "save" else pickled_and_migrated(model, tmp_path / "repo")
        del sys.modules["pkg"]
    assert b"hunter2" not in saved.data
    save(saved.assert_comes_back()).assert_comes_back()


def test_examples_show_the_files_and_modules_that_no_text_spells(tmp_path):
    hidden = "''.join(reversed(name))"
    top = f"import importlib, os\ndef spelled(name): return {hidden}"
    forward = (
        "k = float(open(os.sep.join([*__file__.split(os.sep)[:-1], spelled('txt.k')])).read()); "
        "return importlib.import_module(spelled('nigulp')).f(x) * k"
    )
    files = {"net.py": net(forward, top), "plugin.py": DOUBLE, "k.txt": "7", "other.txt": ""}
    saved = save_from_repo(tmp_path, files, examples=[X], check=False)
    saved.assert_comes_back()
    assert set(saved.contents.codebases["src"].files) == {"k.txt"}


def test_include_and_exclude_correct_the_choice_of_files(tmp_path):
    read = "return x * float(open(os.sep.join([*__file__.split(os.sep)[:-1], 'k.txt'])).read())"
    files = {"net.py": net(read, "import os"), "k.txt": "7", "extra.py": "", "big.txt": ""}
    saved = save_from_repo(tmp_path, files, include=["*.txt", "extra"], exclude=["big.txt"])
    saved.assert_comes_back()
    assert set(saved.sources) == {"extra", "net"}
    assert set(saved.contents.codebases["src"].files) == {"k.txt"}
    with pytest.raises(modelarchive.CaptureError, match=r"include='k\.text' is neither"):
        save_from_repo(tmp_path, files, include=["k.text"])


def test_an_excluded_module_comes_from_the_host(tmp_path):
    files = {"net.py": net("return a.f(x)", "import a"), "a.py": DOUBLE}
    saved = save_from_repo(tmp_path, files, exclude=["a"])
    assert set(saved.sources) == {"net"}
    with repo(tmp_path / "host", {"a.py": DOUBLE}):
        saved.assert_comes_back()


def test_a_module_that_needs_no_pruning_keeps_its_bytes(tmp_path):
    files = {"net.py": net("return x", "import os  # é\n\ndef unused():\n    return os.sep\n")}
    assert save_from_repo(tmp_path, files).sources["net"] == with_prelude(files)["net.py"]


def test_training_tools_are_not_needed_for_loading(tmp_path):
    files = {
        "pkg/__init__.py": "from .net import Net\nfrom .train import Trainer",
        "pkg/train.py": "import tracker\nclass Trainer(tracker.Base): ...",
        "pkg/net.py": """
            import tracker, maths
            from .train import Trainer
            DATA = open(__import__("os").devnull)
            class Net(nn.Module):
                def forward(self, x): return self.double(x)
                def double(self, x): return maths.f(x)
                def report(self): tracker.log()
            def main(): Trainer(DATA)
            if __name__ == "__main__":
                main()
        """,
    }
    with (
        install(tmp_path / "a", "maths", {"maths.py": DOUBLE}),
        install(tmp_path / "b", "tracker", {"tracker.py": "class Base: ..."}),
    ):
        saved = save_from_repo(tmp_path, files, "import pkg; model = pkg.Net()")
    model = saved.assert_comes_back()
    assert set(saved.sources) == {"maths", "pkg", "pkg.net"}
    assert set(saved.contents.requirements) == {"torch"}
    assert saved.contents.history.written_for["maths"].version == "1.0"
    with pytest.raises(ModuleNotFoundError, match=r"'tracker'\. The model loads without it"):
        model.report()


@pytest.mark.parametrize(
    ("editable", "include", "archived"),
    [(False, (), False), (True, (), True), (False, ["acme"], True)],
)
def test_editable_or_included_distributions_are_archived_in_any_case(
    tmp_path, editable, include, archived
):
    with install(tmp_path / "site", "acme", {"acme.py": net("return x")}, editable=editable):
        saved = save(__import__("acme").Net(), include=include, carry=False)
    assert ("acme" in saved.sources) == archived
    assert ("acme" in saved.contents.requirements) != archived


@pytest.mark.parametrize(
    "probe",
    [
        "try:\n    import fast\n    K = 3\nexcept ImportError:\n    K = 2",
        "try:\n    from fast import K\nexcept ImportError:\n    K = 2",
        "import importlib.util\nK = 3 if importlib.util.find_spec('fast') else 2",
    ],
)
def test_an_import_that_was_absent_stays_absent(tmp_path, probe):
    saved = save_from_repo(tmp_path, {"net.py": net("return x * K", probe)})
    assert saved.contents.codebases["src"].absent == {"fast"}
    with install(tmp_path / "site", "fast", {"fast.py": "K = 3"}):
        saved.assert_comes_back()


def test_an_optional_import_that_was_present_is_carried(tmp_path):
    top = "try:\n    from fast import K\nexcept ImportError:\n    K = 2"
    with install(tmp_path / "site", "fast", {"fast.py": "K = 3"}):
        saved = save_from_repo(tmp_path, {"net.py": net("return x * K", top)})
    assert torch.equal(saved.load()(X), X * 3)


def test_the_module_that_defines_an_operator_is_archived(tmp_path):
    files = {
        "net.py": net("return torch.ops.capture_test.triple(x)", "import kernels"),
        "kernels.py": """
            library = torch.library.Library("capture_test", "FRAGMENT")
            library.define("triple(Tensor x) -> Tensor")
            library.impl("triple", lambda x: x * 3, "CPU")
        """,
    }
    saved = save_from_repo(tmp_path, files)
    assert saved.sources["kernels"] == with_prelude(files)["kernels.py"]
    assert [call.args[0].name.module for call in saved.contents.graph.setup] == ["kernels"]


def test_a_module_that_was_loaded_by_its_path(tmp_path):
    make = """
        import importlib.util
        spec = importlib.util.spec_from_file_location("my-net", folder / "deep" / "my-net.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        model = module.Net()
    """
    save_from_repo(tmp_path, {"deep/my-net.py": net("return x * 2")}, make).assert_comes_back()


def test_a_compiled_extension_is_refused_by_name(tmp_path):
    files = {"net.py": net("if x is None: import kernel\n        return x"), "kernel.so": ""}
    if sys.platform == "win32":
        files["kernel.pyd"] = ""
    with pytest.raises(modelarchive.CaptureError, match=r"kernel is compiled.*exclude=\['kernel'"):
        save_from_repo(tmp_path, files)


def test_a_disk_that_ignores_case_finds_no_module_for_a_class(tmp_path, monkeypatch):
    write_files(tmp_path, {"models/resnet.py": "", "models/blocks/__init__.py": ""})
    real = os.stat
    inside = str(tmp_path) + os.sep

    def stat(path, **options):
        head, found, rest = str(path).partition(inside)
        return real(head + found + rest.lower() if found else path, **options)

    monkeypatch.setattr(os, "stat", stat)
    assert os.path.isfile(tmp_path / "models" / "ResNet.py")
    names = ["models.resnet", "models.blocks", "models.ResNet", "models.Blocks", "Models"]
    assert [name for name in names if locate(name, [tmp_path])] == names[:2]
