"""What the old process did beside defining the model is done again, or named in a warning."""

import pytest
import torch
from torch import nn

import modelarchive
from support.capture import X, save, with_prelude
from support.formats import DATA, quoting
from support.repos import write_files

NET = "class Net(nn.Module):\n    def forward(self, x): return {}\n"
SAVES = "\ntorch.save(Net(), 'old.pt')\n"
REGISTRY = "ACTS = {}\ndef register(f):\n    ACTS[f.__name__] = f\n    return f\n"


def migrated(folder, files, module="net", saved_with="torch==1.1.0"):
    (folder / "old.pt").write_bytes(quoting(module))
    source = write_files(folder / "repo", with_prelude(files))
    report = modelarchive.migrate(folder / "old.pt", source=source, saved_with=saved_with)
    return report.warnings, lambda: modelarchive.load(report.path, trust=True).forward(X)


UNRECORDED = {
    "a configuration": (
        {
            "config.py": "import argparse\ncfg = argparse.Namespace(k=1)",
            "net.py": "from config import cfg\n" + NET.format("x * cfg.k"),
            "train.py": "from config import cfg\ncfg.k = 3" + SAVES,
        },
        r"reads config.cfg, which .*train.py:4 changes",
    ),
    "a class attribute": (
        {
            "net.py": NET.format("x * self.k") + "    k = 1",
            "train.py": "import net\nnet.Net.k = 3" + SAVES,
        },
        r"reads net.Net, which .*train.py:4 changes",
    ),
    "a constructor's global": (
        {
            "net.py": "K = 1\n"
            + NET.format("x * K")
            + "    def __init__(self, k):\n        global K\n        K = k"
        },
        r"reads net.K, which .*net.py:8 changes",
    ),
    "a global of main": (
        {"train.py": "K = 1\n" + NET.format("x * K") + "def main():\n    global K\n    K = 2"},
        r"reads __main__.K, which .*train.py:8 changes",
    ),
    "an argument that a function fills": (
        {
            "train.py": "class Config: k = 1\ndef setup(c): c.k = 2\ncfg = Config()\nsetup(cfg)\n"
            + NET.format("x * cfg.k")
        },
        r"reads __main__.cfg, which .*train.py:6 changes",
    ),
    "a registry that only the script filled": (
        {
            "net.py": REGISTRY + NET.format("ACTS.get('f', abs)(x)"),
            "extra.py": "from net import register\n@register\ndef f(x): return x",
        },
        r"extra.py adds to a registry that the model reads",
    ),
    "the default dtype": (
        {"net.py": NET.format("x"), "train.py": "torch.set_default_dtype(torch.float64)" + SAVES},
        r"train.py:3 changes torch's default dtype",
    ),
}


@pytest.mark.parametrize("case", UNRECORDED)
def test_a_setting_that_the_file_lacks_is_a_warning_on_every_load(tmp_path, case):
    files, expected = UNRECORDED[case]
    warnings, run = migrated(tmp_path, files, "net" if "net.py" in files else "__main__")
    assert len(warnings) == 1
    with pytest.warns(modelarchive.ArchiveWarning, match=expected):
        run()


def test_a_setting_that_forward_does_not_read_is_no_warning(tmp_path):
    files = UNRECORDED["a configuration"][0] | {
        "train.py": "from config import cfg\ncfg.lr = 3" + SAVES
    }
    assert migrated(tmp_path, files)[0] == []


def test_an_import_that_only_patches_is_kept(tmp_path):
    files = {
        "ops.py": "def act(x): return x",
        "patches.py": "import ops\nops.act = lambda x: x * 3",
        "net.py": "import ops\nimport patches\n" + NET.format("ops.act(x)"),
    }
    warnings, run = migrated(tmp_path, files)
    assert (warnings, run().tolist()) == ([], (X * 3).tolist())


def test_an_import_that_patches_torch_is_kept_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(nn.Hardshrink, "forward", nn.Hardshrink.forward)
    files = {
        "patches.py": "nn.Hardshrink.forward = lambda self, x: x * 3",
        "net.py": "import patches\n" + NET.format("nn.Hardshrink()(x)"),
    }
    with pytest.warns(modelarchive.ArchiveWarning, match="patches.py:3 changes torch itself"):
        assert migrated(tmp_path, files)[1]().equal(X * 3)


def test_a_module_that_is_imported_by_a_computed_name(tmp_path):
    files = {
        "ops/__init__.py": "",
        "ops/fast_ops.py": "def run(x): return x * 3",
        "ops/other_ops.py": "import not_installed_anywhere",
        "net.py": "import importlib\ndef find(kind):\n    name = 'ops.' + kind + '_ops'\n"
        "    return importlib.import_module(name)\n" + NET.format("find('fast').run(x)"),
    }
    assert migrated(tmp_path, files)[1]().equal(X * 3)


@pytest.mark.parametrize(
    "start",
    [
        "try:\n    from torch.nn.functional import silu as act\nexcept ImportError:\n    act = abs",
        "try:\n    act = nn.functional.silu\nexcept AttributeError:\n    act = abs",
        "act = nn.SiLU() if hasattr(nn, 'SiLU') else abs",
        "import torch.nn.functional as F\nact = getattr(F, 'silu', abs)",
    ],
)
@pytest.mark.parametrize(("release", "act"), [("1.6.0", abs), ("1.7.1", nn.functional.silu)])
def test_a_feature_test_has_the_old_answer(tmp_path, start, release, act):
    files = {"net.py": f"{start}\n" + NET.format("act(x)")}
    warnings, run = migrated(tmp_path, files, saved_with=f"torch=={release}")
    assert (warnings, run().tolist()) == ([], act(X).tolist())


def test_a_feature_test_whose_old_answer_is_not_known(tmp_path):
    files = {"net.py": NET.format("x * hasattr(nn, 'LinearCrossEntropyLoss')")}
    [warning], _ = migrated(tmp_path, files, saved_with="torch==2.8.0")
    assert "asks whether torch.nn.LinearCrossEntropyLoss exists" in warning


@pytest.mark.parametrize(
    ("start", "call"),
    [
        ("NAME = ['nn.functional.grid_sample']", "eval(NAME[0])(x, x)"),
        ("def sample(x, ops=nn.functional): return ops.grid_sample(x, x)", "sample(x)"),
        ("def backend(): return nn.functional", "backend().grid_sample(x, x)"),
        ("import os\nops = nn.functional if os.sep else torch", "ops.grid_sample(x, x)"),
    ],
)
def test_a_changed_function_that_no_name_shows(tmp_path, start, call):
    warnings, _ = migrated(tmp_path, {"net.py": f"{start}\n" + NET.format(call)})
    assert any("may be torch.nn.functional.grid_sample, which has changed" in w for w in warnings)


def test_an_attribute_named_like_a_changed_method_is_no_warning(tmp_path):
    text = NET.format("x * len([self.mode])") + "    def start(self): self.mode = 'a'"
    assert migrated(tmp_path, {"net.py": text})[0] == []


@pytest.mark.parametrize("file", sorted((DATA / "quantized").iterdir()), ids=lambda f: f.name)
def test_eagerly_quantized_models(file):
    cases = modelarchive.load(file, trust=True)
    for model, x, expected in cases:
        torch.testing.assert_close(model(x), expected)
    for model, x, expected in save(cases).load():
        torch.testing.assert_close(model(x), expected)


def test_a_loss_that_torch_1_0_summed_by_mistake(tmp_path):
    torch.save(nn.PoissonNLLLoss(reduction="none"), tmp_path / "old.pt")
    report = modelarchive.migrate(tmp_path / "old.pt", saved_with="torch==1.0.0")
    assert any('reduction="none" gave the sum' in warning for warning in report.warnings)


@pytest.mark.parametrize(
    "start",
    [
        "class Own:\n    SiLU = 1\ndef has(nn): return hasattr(nn, 'SiLU')\nk = 3 * has(Own)",
        "try:\n    k = 3 + len([nn.SiLU() for _ in ()])\nexcept AttributeError:\n    k = 0",
        "try:\n    k = 3 or nn.SiLU\nexcept AttributeError:\n    k = 0",
    ],
)
def test_what_only_looks_like_a_feature_test_is_left_alone(tmp_path, start):
    warnings, run = migrated(tmp_path, {"net.py": f"{start}\n" + NET.format("x * k")})
    assert (warnings, run().tolist()) == ([], (X * 3).tolist())


def test_source_that_installs_packages_on_import_is_a_warning(tmp_path):
    start = (
        "import os\ntry:\n    import acme\nexcept ImportError:\n    os.system('pip install acme')\n"
    )
    warnings, _ = migrated(tmp_path, {"net.py": start + NET.format("acme.scale(x)")})
    assert any("net.py:4 may install packages" in warning for warning in warnings)
