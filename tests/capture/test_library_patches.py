"""A library that patches torch on import, as torch_geometric does, concerns only some models."""

import pytest
import torch
from torch import nn

from support.capture import net, save, save_from_repo
from support.libraries import library

PATCHER = """
    def wrapped(function):
        def _new(*args, **kwargs):
            return function(*args, **kwargs)
        return _new

    torch.select = wrapped(torch.select)
    nn.functional.softsign = wrapped(nn.functional.softsign)
"""


@pytest.fixture
def patched(tmp_path, monkeypatch):
    for owner, name in ((torch, "select"), (nn.functional, "softsign")):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    with library(tmp_path, {"acme/__init__.py": PATCHER}) as imported:
        imported()
        yield


def test_a_model_that_never_calls_it_is_left_alone(patched, tmp_path):
    source = net("return self.act(torch.relu(x.select(0, 1)))", init="self.act = nn.Tanh()")
    for saved in (save(nn.Linear(4, 1)), save_from_repo(tmp_path, {"net.py": source})):
        assert (saved.report.warnings, saved.report.libraries) == ([], {})


CALLERS = {
    "by its name": net("return torch.select(x, 0, 1)"),
    "imported": net("return pick(x, 0, 1)", "from torch import select as pick"),
    "imported by another module": net("return pick(x, 0, 1)", "from names import pick"),
    "imported in the function": net("import torch as t; return t.select(x, 0, 1)"),
    "through a variable": net("backend = torch; return backend.select(x, 0, 1)"),
    "through an attribute": net("return self.ops.select(x, 0, 1)", init="self.ops = torch"),
    "by a saved name": net("return getattr(torch, self.op)(x, 0, 1)", init="self.op = 'select'"),
}


@pytest.mark.parametrize("source", CALLERS.values(), ids=CALLERS)
def test_a_model_that_calls_it_is_warned_of(patched, tmp_path, source):
    files = {"net.py": source, "names.py": "from torch import select as pick"}
    [warning] = save_from_repo(tmp_path, files).report.warnings
    assert warning.startswith("torch.select has been replaced")


def test_a_stock_layer_that_calls_it_takes_the_patch_along(patched):
    assert save(nn.Softsign()).report.libraries == {"acme": "archived"}


def test_a_tensors_method_that_calls_it_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "unique", torch.unique)
    source = "def doubled(x, *args, **kwargs):\n    return x * 2\ntorch.unique = doubled"
    with library(tmp_path, {"acme/__init__.py": source}) as imported:
        imported()
        assert torch.ones(1).unique() == 2
        report = save_from_repo(tmp_path, {"net.py": net("return x.unique()")}).report
    [warning] = report.warnings
    assert warning.startswith("torch.unique has been replaced")
