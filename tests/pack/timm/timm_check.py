"""Migrates what `timm_zoo.py` saved to the installed timm, and checks each model."""

import traceback
import warnings
from functools import cache

import numpy as np
import timm_zoo as zoo
import torch
from torch.testing import assert_close

import modelarchive

#: In float64, only the order of sums differs.
CLOSE = {"rtol": 1e-8, "atol": 1e-9}
#: `create_model` records these, and timm reads each with a default.
RECORDS = {"_model_args", "_traits", "pretrained_model_args", "pretrained_cfg", "default_cfg"}


@cache
def built_today(name):
    return zoo.MODELS[name][1]() if name in zoo.MODELS else None


def attributes(layer):
    return {*vars(layer), *layer._modules, *layer._parameters, *layer._buffers}


def check_layout(model, fresh):
    """Today's constructor makes nothing that it lacks, and the weights go by the same names."""
    assert model.state_dict().keys() == fresh.state_dict().keys()
    todays = {type(layer): attributes(layer) for layer in fresh.modules()}
    for place, layer in model.named_modules():
        if type(layer).__module__.startswith("timm."):
            lacking = todays.get(type(layer), set()) - attributes(layer) - RECORDS
            assert not lacking, (place, lacking)
    for name in ("in_chans", "stage_ends", "feature_ends"):
        assert getattr(model, name, None) == getattr(fresh, name, None), name
    assert type(model) is type(fresh)
    assert list(model._modules) == list(fresh._modules)
    assert getattr(model, "pretrained_cfg", None) == getattr(model, "default_cfg", None)


def check_fine_tuning(model, x):
    features = model.eval().forward_features(x)
    assert model.num_features in (features.shape[1], features.shape[-1])
    assert torch.equal(model.forward_head(features), model(x))
    assert model.forward_head(features, pre_logits=True).shape == (len(x), model.head_hidden_size)
    if hasattr(model, "forward_intermediates"):
        last, stages = model.forward_intermediates(x)
        assert_close(last, features, **CLOSE)
        assert [each.shape[1] for each in stages] == [f["num_chs"] for f in model.feature_info]
    check_training(model, x)


def check_training(model, x):
    model.reset_classifier(3)
    model.set_grad_checkpointing()
    model.zero_grad()
    output = zoo.in_training(model)(x)
    output = output[0] + output[1] if isinstance(output, tuple) else output
    assert output.shape == (len(x), 3)
    output.sum().backward()
    assert all(each.grad is not None for each in model.parameters())
    before = model.eval()(x)
    torch.optim.SGD(model.parameters(), lr=1e-3).step()
    assert model(x).isfinite().all()
    assert not torch.equal(model(x), before)


def check(name, model, wanted):
    x = zoo.images()
    assert not any(layer.training for layer in model.modules())
    homes = {type(layer).__module__.partition(".")[0] for layer in model.modules()}
    assert homes == {"timm", "torch"}
    assert_close(zoo.results(model, x), wanted, **CLOSE)
    if fresh := built_today(name):
        check_layout(model, fresh)
    if hasattr(model, "reset_classifier"):
        check_fine_tuning(model, x[:2])


def verdict(function, *args):
    try:
        function(*args)
    except Exception:
        return traceback.format_exc()
    return "ok"


def migrated(file, folder, **options):
    """The object, and what was said of it. The archive is needed no longer."""
    archive = folder / "migrated.marz"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", modelarchive.ArchiveWarning)
        report = modelarchive.migrate(file, archive, trust=file.suffix == ".marz", **options)
        loaded = modelarchive.load(archive, trust=True)
    archive.unlink()
    said = [str(each.message) for each in caught if each.category is modelarchive.ArchiveWarning]
    return loaded, "\n".join(dict.fromkeys([*report.warnings, *said]))


def verdicts(folder):
    """By model, "ok" or what is wrong."""
    models, said = migrated(folder / "models.pt", folder)
    results = torch.load(folder / "results.pt")
    found = {name: verdict(check, name, models[name], wanted) for name, wanted in results.items()}
    return found | ({"the file": said} if said else {})


def check_recorded(case, folder):
    """`case` has a file and its outputs, from an old Python and torch."""
    model, said = migrated(case / "model.pt", folder)
    assert not said
    assert type(model).__module__.startswith("timm.")
    with np.load(case / "io.npz") as io:
        x, wanted = torch.tensor(io["in0"]), torch.tensor(io["out0"])
    assert_close(model.eval()(x), wanted, rtol=1e-4, atol=1e-5)
    check_fine_tuning(model, x)
