"""A changed function that a saved string names is migrated, or is a warning."""

import io

import pytest
import torch

import modelarchive
from modelarchive.releases import Release
from support.capture import X, as_if_saved_with, net, save_from_repo

TOP = """\
import functools, importlib, operator, pydoc
from torch import div
def pick(name): return getattr(torch, name)
"""
#: Before torch 1.5, the quotient of integers was truncated.
OLD_QUOTIENT = [-1, 0, 1, 3]
#: Strings and attributes that are named like changed functions, and that name none.
BYSTANDERS = "model.mode = 'topk'; model.up = nn.Upsample(2); model.norm = nn.Identity()"


def migrated(tmp_path, forward, held, others="pass", top=TOP):
    """The saved value is nowhere in the archived source."""
    make = f"import argparse\nfrom net import Net\nmodel = Net()\nmodel.held = {held}\n{others}"
    files = {"net.py": net(f"k = (x * 3).long()\n        {forward}", top)}
    return as_if_saved_with(save_from_repo(tmp_path, files, make), Release("1.4.0"))


@pytest.mark.parametrize(
    ("forward", "held"),
    [
        ("return getattr(torch, self.held)(k, 2)", "'div'"),
        ("f = getattr(torch, self.held, None); return f(k, 2)", "'div'"),
        ("return getattr(torch, self.held[-1])(k, 2)", "['abs', 'div']"),
        ("return getattr(torch, self.held['op'])(k, 2)", "{'op': 'div', 'other': 'topk'}"),
        ("return getattr(torch, self.held.get('op', 'mul'))(k, 2)", "{'op': 'div'}"),
        ("return getattr(torch, self.held.op)(k, 2)", "argparse.Namespace(op='div', b='topk')"),
        ("for step in self.held: return getattr(torch, step['op'])(k, 2)", "[{'op': 'div'}]"),
        ("for name, by in self.held.items(): return getattr(torch, name)(k, by)", "{'div': 2}"),
        (
            "for _, (op, by) in enumerate(self.held): return getattr(torch, op)(k, by)",
            "[('div', 2)]",
        ),
        ("for op in self.held: return getattr(torch, op)(k, 2)", "nn.ModuleDict({'div': None})"),
        ("return getattr(torch, self.held.lower())(k, 2)", "'DIV'"),
        ("return getattr(torch, f'd{self.held}')(k, 2)", "'iv'"),
        ("return getattr(torch, self.held.split('.')[-1])(k, 2)", "'torch.div'"),
        ("return torch.__dict__[self.held](k, 2)", "'div'"),
        ("return vars(torch).get(self.held)(k, 2)", "'div'"),
        ("return globals()[self.held](k, 2)", "'div'"),
        ("return operator.attrgetter(self.held)(torch)(k, 2)", "'div'"),
        ("return getattr(operator, self.held)(k, 2)", "'truediv'"),
        ("return getattr(torch.Tensor, self.held)(k, 2)", "'div'"),
        ("return getattr(k, self.held)(2)", "'div'"),
        ("return getattr(k, self.held + 'v')(2)", "'di'"),
    ],
)
def test_a_saved_name_is_migrated(tmp_path, forward, held):
    saved = migrated(tmp_path, forward, held, BYSTANDERS)
    assert saved.report.warnings == []
    assert saved.load()(X).tolist() == OLD_QUOTIENT
    assert not modelarchive.migrate(io.BytesIO(saved.data), io.BytesIO()).changes


def test_a_name_that_cannot_be_followed_may_be_any_saved_string(tmp_path):
    saved = migrated(tmp_path, "return pick(self.held)(k, 2)", "'div'", "model.up = nn.Upsample(2)")
    assert (saved.load()(X).tolist(), saved.report.warnings) == (OLD_QUOTIENT, [])


def test_the_name_is_computed_once_and_may_be_another(tmp_path):
    forward = "return getattr(torch, self.held.pop())(k, 2)"
    model = migrated(tmp_path, forward, "['mul', 'div', 'div']").load()
    model.held = ["mul", "div"]
    assert [model(X).tolist() for _ in range(2)] == [OLD_QUOTIENT, [-6, 0, 6, 12]]


def test_a_removed_function_is_found_again(tmp_path):
    forward = "return getattr(torch, self.held)(x, 1) if hasattr(torch, self.held) else x"
    outputs = migrated(tmp_path, forward, "'rfft'").load()(X)
    assert torch.equal(outputs, torch.view_as_real(torch.fft.rfft(X)))


def test_a_method_of_another_object_is_left_to_it(tmp_path):
    top = "class Other:\n    def div(self, by): return torch.ones(1)\n"
    others = "from net import Other; model.other = Other()"
    saved = migrated(tmp_path, "return getattr(self.other, self.held)(2)", "'div'", others, top)
    assert saved.load()(X).tolist() == [1]


@pytest.mark.parametrize(
    ("forward", "held", "warning"),
    [
        ("return getattr(torch, self.held)(x.abs(), 1)", "'multinomial'", "same draws"),
        ("return getattr(x.abs(), self.held)(1)", "'multinomial'", "same draws"),
        ("return eval(self.held)(k, 2)", "'torch.div'", "may be torch.div"),
        ("return eval('torch.' + self.held)(k, 2)", "'div'", "may be torch.div"),
        ("return pydoc.locate(self.held)(k, 2)", "'torch.div'", "may be torch.div"),
        ("return operator.methodcaller(self.held, 2)(k)", "'div'", "may be torch.Tensor.div"),
        (
            "return functools.reduce(getattr, self.held.split('.'), torch)(k, 2)",
            "'div'",
            "torch.div",
        ),
        (
            "ops = torch if x.dim() else nn; return getattr(ops, self.held)(k, 2)",
            "'div'",
            "torch.div",
        ),
        (
            "home, name = self.held.rsplit('.', 1)\n"
            "        return getattr(importlib.import_module(home), name)(k, 2)",
            "'torch.div'",
            "may be torch.div",
        ),
    ],
)
def test_what_cannot_be_migrated_is_a_warning(tmp_path, forward, held, warning):
    assert [warning in text for text in migrated(tmp_path, forward, held).report.warnings] == [True]


@pytest.mark.parametrize(
    ("forward", "held"),
    [
        ("return getattr(torch, self.held)(x)", "'tanh'"),
        ("return getattr(torch, self.held['act'])(x)", "{'act': 'tanh', 'mode': 'div'}"),
        ("return getattr(x, self.held)()", "'tanh'"),
        ("return getattr(self, self.held)(x)", "'norm'"),
        ("return eval(self.held)(x)", "'torch.tanh'"),
    ],
)
def test_a_saved_name_that_has_not_changed_costs_nothing(tmp_path, forward, held):
    saved = migrated(tmp_path, forward, held, BYSTANDERS, top="")
    assert (saved.report.warnings, forward in saved.sources["net"]) == ([], True)
    saved.assert_comes_back()
