"""What is kept of a repo, when only its text is known."""

from operator import attrgetter

import pytest
import torch

import modelarchive
from support.capture import migrate_from_repo, net, save_from_repo, with_prelude
from support.repos import repo, write_files

REGISTRY = "OPS = {}\ndef register(f):\n    OPS[f.__name__] = f\n    return f\n"
DOUBLE = "def f(x): return x * 2\n"

FILLED = {
    "a decorator": (REGISTRY, "from core import register\n@register\n" + DOUBLE, "OPS['f']"),
    "a subscript": ("OPS = {'g': abs}", f"import core\n{DOUBLE}core.OPS['f'] = f", "OPS['f']"),
    "a helper on a full table": (
        "OPS = {'f': abs}\ndef put(f): OPS.update(f=f)",
        f"from core import put\n{DOUBLE}put(f)",
        "OPS['f']",
    ),
    "a getter": (
        "OPS = {}\ndef table(): return OPS",
        f"from core import table\n{DOUBLE}table()['f'] = f",
        "OPS['f']",
    ),
    "a getter of a full table": (
        "OPS = {'f': abs}\ndef table(): return OPS",
        f"from core import table\n{DOUBLE}ops = table()\nops['f'] = f",
        "OPS['f']",
    ),
    "a helper that is given a full table": (
        "OPS = {'f': abs}\ndef put(t, f): t['f'] = f\ndef register(f): put(OPS, f)",
        "from core import register\n@register\n" + DOUBLE,
        "OPS['f']",
    ),
    "a partial": (
        "from functools import partial\nOPS = {'f': abs}\n"
        "def put(t, f): t['f'] = f\nregister = partial(put, OPS)",
        "from core import register\n@register\n" + DOUBLE,
        "OPS['f']",
    ),
    "a list in a table": (
        "OPS = {'f': [abs]}\ndef register(f): OPS.get('f').append(f)",
        "from core import register\n@register\n" + DOUBLE,
        "OPS['f'][-1]",
    ),
    "a tensor": ("OPS = torch.ones(4)", "from core import OPS\nOPS.mul_(2)", "OPS.mul"),
    "a loop over classes": (
        "class OPS:\n    f = abs",
        f"from core import OPS\n{DOUBLE}for cls in (OPS,):\n    cls.f = f",
        "OPS.f",
    ),
    "a decorator that is given a class": (
        "class OPS:\n    f = abs\ndef patch(cls): return lambda f: setattr(cls, 'f', f)",
        "from core import OPS, patch\n@patch(OPS)\n" + DOUBLE,
        "OPS.f",
    ),
    "a registry object": (
        "class Registry(dict):\n    def add(self, f): self[f.__name__] = f\nOPS = Registry()",
        "from core import OPS\n@OPS.add\n" + DOUBLE,
        "OPS['f']",
    ),
    "__init_subclass__": (
        "OPS = {}\nclass Op:\n    def __init_subclass__(cls): OPS['f'] = cls.f",
        "from core import Op\nclass Double(Op):\n    " + DOUBLE,
        "OPS['f']",
    ),
    "a metaclass": (
        "OPS = {}\nclass Listed(type):\n    def __init__(cls, *a): OPS['f'] = cls.f",
        "from core import Listed\nclass Double(metaclass=Listed):\n    " + DOUBLE,
        "OPS['f']",
    ),
    "a patched method": (
        "class OPS:\n    f = abs",
        f"import core\n{DOUBLE}core.OPS.f = f",
        "OPS.f",
    ),
    "a setter of a global": (
        "K = 1\ndef set_k(k):\n    global K\n    K = k\ndef OPS(x): return x * K",
        "import core\ncore.set_k(2)",
        "OPS",
    ),
}


@pytest.mark.parametrize("case", FILLED)
def test_an_import_that_registers_something_stays(tmp_path, case):
    core, plugin, call = FILLED[case]
    model = net(f"return {call}(x)", "from core import OPS\nimport plugin")
    saved = migrate_from_repo(tmp_path, {"net.py": model, "core.py": core, "plugin.py": plugin})
    saved.assert_comes_back()
    assert saved.report.warnings == []


@pytest.mark.parametrize("archive", [save_from_repo, migrate_from_repo])
def test_what_is_registered_with_torch_stays(tmp_path, archive):
    top = "from torch.distributions import kl_divergence\nfrom core import P\nimport plugin"
    files = {
        "net.py": net("return kl_divergence(P(x, 1.0), P(x, 1.0))", top),
        "core.py": "class P(torch.distributions.Normal): ...",
        "plugin.py": "from core import P\n@torch.distributions.register_kl(P, P)\n"
        "def divergence(p, q): return p.loc * 5",
    }
    archive(tmp_path, files).assert_comes_back()


def test_a_key_that_a_constructor_sets_is_a_warning(tmp_path):
    text = net("return x * TABLE.get('k', 1)", "TABLE = {}", "TABLE['k'] = 3")
    [warning] = migrate_from_repo(tmp_path, {"net.py": text}).report.warnings
    assert "net.TABLE" in warning


def test_a_registry_that_the_model_only_adds_to_keeps_no_other_entry(tmp_path):
    files = {
        "core.py": "SEEN = set()\ndef mark(f):\n    SEEN.add(f)\n    return f",
        "other.py": "from core import mark\n@mark\ndef g(): ...",
        "net.py": net("return f(x)", f"import other\nfrom core import mark\n@mark\n{DOUBLE}"),
    }
    saved = migrate_from_repo(tmp_path, files)
    saved.assert_comes_back()
    assert set(saved.sources) == {"core", "net"}


def test_a_lazy_package_gives_only_what_is_asked_of_it(tmp_path):
    package = """
        import importlib
        HOMES = {"f": "wanted", "g": "unwanted"}
        def __getattr__(name):
            if name not in HOMES:
                raise AttributeError(name)
            return getattr(importlib.import_module(f".{HOMES[name]}", __name__), name)
    """
    files = {
        "net.py": net("return f(x)", "from pkg import f"),
        "pkg/__init__.py": package,
        "pkg/wanted.py": DOUBLE,
        "pkg/unwanted.py": "def g(): ...",
    }
    saved = migrate_from_repo(tmp_path, files)
    saved.assert_comes_back()
    assert set(saved.sources) == {"net", "pkg", "pkg.wanted"}


def test_modules_that_all_star_import_one_another(tmp_path):
    names = [f"m{number}" for number in range(20)]
    stars = "".join(f"from {name} import *\n" for name in names)
    files = {f"{name}.py": stars for name in names}
    files["m19.py"] = DOUBLE + stars
    files["net.py"] = net("return f(abs(x))", "from m0 import *")
    migrate_from_repo(tmp_path, files).assert_comes_back()


def test_a_cycle_is_entered_where_the_repo_entered_it(tmp_path):
    files = {
        "net.py": "from pkg import Net",
        "pkg/__init__.py": "from . import first\nfrom .model import Net",
        "pkg/first.py": "from . import b",
        "pkg/model.py": net("return f(x)", "from .a import f"),
        "pkg/a.py": "from .b import g\ndef f(x): return g(x)\nK = 2",
        "pkg/b.py": "def g(x): return x * K\nfrom .a import K",
    }
    migrate_from_repo(tmp_path, files).assert_comes_back()


@pytest.mark.parametrize(
    ("body", "is_kept"),
    [
        ("if len(name) > 9: raise ImportError(name)", False),
        ("print(name); warnings.filterwarnings('ignore', 'never said')", False),
        ("torch.set_printoptions(precision=4)", True),
        ("nn.Identity.marker = None; del nn.Identity.marker", True),
        ("import plugin", True),
    ],
)
def test_a_call_at_the_top_level_stays_unless_it_can_change_nothing(tmp_path, body, is_kept):
    files = {
        "checks.py": f"import warnings\ndef inner(name):\n    {body}\ndef check(name): inner(name)",
        "net.py": net("return x", "from checks import check\ncheck('tokenizers'[:3])"),
        "plugin.py": "",
    }
    assert ("check(" in migrate_from_repo(tmp_path, files).sources["net"]) == is_kept


def test_a_librarys_own_module_is_not_taken_for_an_absent_namesake(tmp_path):
    files = {
        "net.py": "from lib.model import Net",
        "lib/__init__.py": "",
        "lib/model.py": net("return x") + "    def show(self):\n        import easel\n",
        "lib/tools/easel.py": "",
    }
    assert "easel" not in migrate_from_repo(tmp_path, files).sources


@pytest.mark.parametrize("missing", ["Net", "Outer.Inner"])
@pytest.mark.parametrize("top", ["", "from os.path import *", "setattr(nn, 'Module', nn.Module)"])
def test_a_class_that_the_source_has_lost_is_an_error(tmp_path, top, missing):
    then = "class Outer:\n    class Inner(nn.Module): ...\nclass Net(nn.Module): ..."
    with repo(tmp_path / "then", with_prelude({"net.py": then})) as imported:
        torch.save(attrgetter(missing)(imported("net"))(), tmp_path / "old.pt")
    source = write_files(tmp_path / "now", with_prelude({"net.py": f"{top}\nclass Outer: ..."}))
    with pytest.raises(modelarchive.MigrationError, match=f"net.{missing}"):
        modelarchive.migrate(tmp_path / "old.pt", source=source)
