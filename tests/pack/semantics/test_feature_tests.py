"""However code asks whether torch has a name, it gets the old release's answer."""

import pytest
import torch

from modelarchive.releases import Release
from modelarchive.testing import assert_migrates, migrate_source
from support.capture import X, as_if_saved_with, net, save_from_repo

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def source(body):
    return f"{HEAD}def f():\n    " + body.replace("\n", "\n    ") + "\n"


@pytest.mark.parametrize(
    "body",
    [
        "return 'SiLU' in dir(nn)",
        "return 'SiLU' in vars(torch.nn)",
        "return 'silu' in F.__dict__",
        "return 'SiLU' in nn.__dict__.keys()",
        "return 'SiLU' in set(dir(nn.modules.activation))",
        "return 'SiLU' in nn.modules.__all__",
        "return not ('SiLU' not in dir(nn))",
        "known = dir(nn)\nreturn 'SiLU' in known",
        "return nn.__dict__.get('SiLU') is not None",
        "return vars(F).get('silu', abs) is not abs",
        "return hasattr(nn.modules, 'SiLU')",
        "return all(hasattr(nn, name) for name in ['ReLU', 'SiLU'])",
        "return all(name.lower() in dir(F) for name in ['ReLU', 'SiLU'])",
        "try:\n    return bool(vars(nn)['SiLU'])\nexcept KeyError:\n    return False",
        "try:\n    return bool(getattr(nn, 'SiLU'))\nexcept AttributeError:\n    return False",
        "if 'SiLU' in dir(nn): return True\nelif nn: return False\nelse: raise OSError",
    ],
)
@pytest.mark.parametrize(("release", "answer"), [("1.6.0", False), ("1.7.1", True)])
def test_every_spelling_has_the_old_answer(body, release, answer):
    migrated = assert_migrates(source(body), saved_with=f"torch=={release}")
    assert (migrated.load().f(), migrated.report.warnings) == (answer, [])


@pytest.mark.parametrize(
    "body",
    [
        "return 'ReLU' in dir(nn)",
        "return 'SiLU' in dir(f)",
        "dir = lambda owner: []\nreturn 'SiLU' in dir(nn)",
        "return 'SiLU' in ['SiLU'], vars(nn)['SiLU']",
        "return [hasattr(nn, name) for name in ['ReLU', 'Tanh']]",
        "assert 'SiLU' in dir(nn)",
        "if 'SiLU' not in vars(nn):\n    raise ImportError",
    ],
)
def test_what_chooses_no_fallback_stays(body):
    migrated = migrate_source(source(body), saved_with="torch==1.6.0")
    assert (migrated.source, migrated.report.warnings) == (source(body), [])


def test_an_answer_that_is_not_known_is_a_warning():
    migrated = migrate_source(
        source("return 'LinearCrossEntropyLoss' in dir(nn)"), saved_with="torch==2.8.0"
    )
    assert [
        "torch.nn.LinearCrossEntropyLoss exists" in text for text in migrated.report.warnings
    ] == [True]


@pytest.mark.parametrize(("name", "function"), [("silu", torch.abs), ("relu", torch.relu)])
def test_a_test_of_a_saved_name(tmp_path, name, function):
    text = net("return getattr(nn.functional, self.act, torch.abs)(x)")
    make = f"from net import Net; model = Net(); model.act = {name!r}"
    saved = as_if_saved_with(save_from_repo(tmp_path, {"net.py": text}, make), Release("1.6.0"))
    assert saved.report.warnings == []
    assert torch.equal(saved.load()(X), function(X))


def test_the_branch_for_later_releases_is_left_as_it_is():
    body = "if 'rfft' in dir(torch):\n    return 1\nreturn torch.full((1,), 2)"
    assert "torch.full((1,), 2)" in migrate_source(source(body), saved_with="torch==1.4.0").source
