"""`module.submodules`, in a saved model, in source and under `build=`."""

import argparse
import io
from collections import OrderedDict

import pytest
import torch
from torch import nn

import modelarchive
from modelarchive import register_module_loader
from modelarchive.testing import migrate_source, scoped_hooks
from support.state_dicts import built, model_of

X = torch.tensor([[1.0, -2.0], [0.5, 3.0]])


def named(**layers):
    return nn.Sequential(OrderedDict(layers))


def after(hook, model, target=nn.Sequential):
    modelarchive.save(model, stream := io.BytesIO())
    register_module_loader(target)(hook)
    return modelarchive.load(io.BytesIO(stream.getvalue()), trust=True)


def names(model):
    return [name for name, _ in model.named_modules() if name]


def test_a_child_is_read_and_edited_at_any_depth():
    seen = []

    def hook(module):
        if "inner" in module.submodules:
            child = module.submodules["inner"].submodules["fc"]
            seen.append((child.class_name, child.state["in_features"], list(child.submodules)))
            child.tensors["weight"] = child.tensors["weight"] * 2

    model = named(inner=named(fc=nn.Linear(2, 2, bias=False)))
    assert torch.equal(after(hook, model)(X), model(X) * 2)
    assert seen == [("torch.nn.modules.linear.Linear", 2, [])]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("at_once", [False, True])
def test_renamed_children_keep_their_places(order, at_once):
    def hook(module):
        children = module.submodules
        taken = ((name, children.pop(name)) for name in order)
        for name, child in list(taken) if at_once else taken:
            children[name.upper()] = child

    model = named(a=nn.Linear(2, 2), b=nn.ReLU(), c=nn.Linear(2, 2))
    loaded = after(hook, model)
    assert names(loaded) == ["A", "B", "c"]
    assert torch.equal(loaded(X), model(X))


def test_a_layer_is_inserted_among_numbered_ones():
    def hook(module):
        module.submodules["2"] = module.submodules.pop("1")
        module.submodules["1"] = nn.Tanh()

    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    assert torch.equal(after(hook, model)(X), model[1](model[0](X).tanh()))


def regroup(module):
    children = module.submodules
    children["body"] = nn.Sequential(children.pop("fc"), children.pop("act"), nn.Dropout(0.5))
    children["head"].submodules["out"] = children.pop("out")
    children["head"] = children.pop("head")
    del children["unused"]


def ungrouped():
    layers = {"fc": nn.Linear(2, 2), "act": nn.Tanh(), "unused": nn.Identity()}
    return named(**layers, out=nn.Linear(2, 1), head=nn.Sequential()).eval()


def test_children_move_into_a_new_container_and_into_each_other():
    model = ungrouped()
    loaded = after(lambda module: "fc" in module.submodules and regroup(module), model)
    assert names(loaded) == ["body", "body.0", "body.1", "body.2", "head", "head.out"]
    assert not any(each.training for each in loaded.modules())
    assert torch.equal(loaded(X), model(X))


def test_the_same_hook_converts_a_state_dict(tmp_path):
    source = """
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Dropout(0.5))
                self.head = nn.ModuleDict({"out": nn.Linear(2, 1)})

            def forward(self, x):
                return self.head.out(self.body(x))
    """
    model = ungrouped()
    register_module_loader("net.Net")(regroup)
    with scoped_hooks():
        report = built(tmp_path, model.state_dict(), "net:Net()", {"net.py": source})
    assert not report.warnings
    assert torch.equal(model_of(report).eval()(X), model(X))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("through_state", [False, True])
def test_a_new_layer_takes_its_parents_mode_and_dtype(training, through_state):
    new = nn.ModuleList([nn.BatchNorm1d(2), nn.Dropout().eval()])

    def hook(module):
        (module.state["_modules"] if through_state else module.submodules).setdefault("new", new)

    loaded = after(hook, nn.Sequential(nn.Linear(2, 2)).double().train(training))
    norm, dropout = loaded.new
    assert (loaded.new.training, norm.training, dropout.training) == (training, training, False)
    assert (norm.weight.dtype, norm.running_var.dtype) == (torch.float64, torch.float64)
    assert norm.weight.requires_grad
    assert norm.num_batches_tracked.dtype is torch.int64
    assert (new.training, new[0].weight.dtype) == (True, torch.float32)


def test_a_parent_without_tensors_goes_by_the_rest_of_the_model():
    def hook(module):
        module.submodules["new"] = nn.Linear(2, 2)

    model = nn.ModuleList([nn.Linear(2, 2, device="meta").half(), nn.Sequential()])
    weight = after(hook, model)[1].new.weight
    assert (weight.dtype, weight.device.type) == (torch.float16, "meta")


def test_what_is_no_module_has_none_and_takes_none():
    def hook(module):
        module.state["count"] = len(module.submodules)
        with pytest.raises(TypeError, match="not a torch"):
            module.submodules["new"] = nn.ReLU()

    assert vars(after(hook, argparse.Namespace(a=1), argparse.Namespace)) == {"a": 1, "count": 0}


@pytest.mark.parametrize(("name", "child"), [("new", torch.ones(1)), ("a.b", nn.ReLU())])
def test_what_torch_would_refuse_is_refused(name, child):
    with pytest.raises(modelarchive.MigrationError, match=name):
        after(lambda module: module.submodules.update({name: child}), nn.Sequential())


def test_at_a_mention_in_source_the_rest_of_the_hook_still_runs():
    @register_module_loader("torch.nn.ReLU")
    def _(module):
        regroup(module)
        module.target = "torch.nn.Tanh"

    assert migrate_source("import torch\nlayer = torch.nn.ReLU\n").load().layer is nn.Tanh
