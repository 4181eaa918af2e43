"""Lazy and parametrized layers need no trust, and the names that they use serve nothing else."""

import copy
import copyreg
import io
import pickle
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import modelarchive
from modelarchive import MigrationError, UntrustedArchiveError, container
from modelarchive.api.audit import audit_file
from modelarchive.api.pipeline import Knowledge
from modelarchive.contents import Contents
from modelarchive.files.inputs import open_input
from modelarchive.graph.nodes import FORMAT_MODULE, Graph, Name, Object, installed
from modelarchive.restore.build import Builder
from support.libraries import library
from support.objects import assert_same, saved
from support.repos import repo

X = torch.linspace(-1, 1, 12).view(2, 2, 3)
LAYERS = {
    "lazy": lambda: nn.Sequential(nn.LazyConv1d(2, 1), nn.LazyBatchNorm1d(), nn.LazyLinear(2)),
    "weight norm": lambda: parametrizations.weight_norm(nn.Conv1d(2, 2, 1)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(3, 2)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(3, 3)),
}


def written(contents):
    file = io.BytesIO()
    container.write_archive(contents, file, compression=None)
    file.seek(0)
    return file


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_stock_layers_need_no_trust(make):
    model = make()
    assert not audit_file(saved(model), Knowledge(), None)["needs_trust"]
    loaded = modelarchive.load(saved(modelarchive.load(saved(model))))
    outputs = []
    for each in (model, loaded):
        torch.manual_seed(0)
        outputs.append(each(X))
    assert torch.equal(*outputs)
    assert repr(loaded) == repr(model)


def test_a_lazy_layer_keeps_its_dtype():
    model = modelarchive.load(saved(nn.LazyBatchNorm1d(dtype=torch.float64)))
    assert model(X.double()).dtype == model.weight.dtype == model.running_var.dtype == torch.float64


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_weight_norms_hook_is_torchs_own_whatever_the_file_says(tmp_path):
    with open_input(saved(LAYERS["weight norm"]())) as input:
        contents = container.read_contents(input)
        [module] = contents.modules()
        module.text += f"\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
        loaded = modelarchive.load(written(contents))
    assert not (tmp_path / "ran").exists()
    older = nn.utils.weight_norm(nn.Conv1d(2, 2, 1))
    loaded.load_state_dict(copy.deepcopy(older.state_dict()))
    assert_same(loaded(X), older(X))


def layer(name="LazyLinear", **fields):
    return Object(installed("torch.nn.modules.linear", name), new=True, **fields)


GETATTR = installed("builtins", "getattr")
SETTER = installed(FORMAT_MODULE, "set_parametrized_state")
HANDLE = installed("torch.utils.hooks", "RemovableHandle")
HOOK = Object(GETATTR, (layer(), "_infer_parameters"))
NEEDS_TRUST = {
    "another attribute": [HOOK, Object(GETATTR, (layer(), "__class__"))],
    "another owner": Object(GETATTR, (layer("Linear"), "_infer_parameters")),
    "getattr held": [HOOK, GETATTR],
    "getattr in a partial": [HOOK, Object(installed("functools", "partial"), (GETATTR,))],
    "the hook called": Object(HOOK),
    "the hook given a state": Object(GETATTR, HOOK.args, state={}),
    "the setter held": [layer(state={}, state_setter=SETTER), SETTER],
    "the setter on no layer": Object(
        installed("argparse", "Namespace"), new=True, state={}, state_setter=SETTER
    ),
    "a constructor with the setter": Object(layer().maker, (1,), state={}, state_setter=SETTER),
    "a handle that spoils the counter": Object(HANDLE, new=True, state=(None, float("inf"))),
    "a lazy tensor on a device": Object(
        installed("torch.nn.parameter", "UninitializedParameter"), (True, "xla")
    ),
    "an item of something else": Object(installed("_operator", "getitem"), ([1], 0)),
    "an AttributeDict with a state": Object(
        installed("lightning.fabric.utilities.data", "AttributeDict"), new=True, state={}
    ),
}


@pytest.mark.parametrize("root", NEEDS_TRUST.values(), ids=NEEDS_TRUST)
def test_any_other_use_needs_trust(root):
    with pytest.raises(UntrustedArchiveError):
        modelarchive.load(written(Contents(Graph(root))))


def test_a_special_attribute_cannot_be_set_under_a_numpy_string():
    class Sly:
        def __reduce__(self):
            return copyreg.__newobj__, (nn.Identity,), (None, {np.str_("__class__"): nn.ReLU})

        __class__ = nn.Identity

    with pytest.raises(UntrustedArchiveError, match="saving never does"):
        modelarchive.load(io.BytesIO(pickle.dumps(Sly())))


def test_a_special_method_cannot_be_parametrized():
    state = {"parametrizations": ["__del__"]}
    with pytest.raises(MigrationError, match="'__del__' is not the name of a tensor"):
        modelarchive.load(written(Contents(Graph(layer(state=state, state_setter=SETTER)))))


def test_a_listed_library_imports_no_stray_file(tmp_path):
    files = {
        "acme.py": "try:\n    import speedups\nexcept ImportError:\n    pass\nclass Table: pass"
    }
    with library(tmp_path, files), repo(tmp_path / "here", {"speedups.py": ""}):
        assert Builder({}, trusted=False).fault_in_importing(Name("acme", "Table")) == ""
        assert "speedups" not in sys.modules
