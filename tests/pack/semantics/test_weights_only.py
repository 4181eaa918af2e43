"""Source from before torch 2.6 still reads any object with `torch.load`, and only with trust."""

import io
import pickle
from fractions import Fraction

import pytest
import torch

import modelarchive
from modelarchive.releases import Release
from modelarchive.testing import assert_migrates, migrate_source
from support.capture import as_if_saved_with, save

HALF = Fraction(1, 2)


@pytest.fixture
def path(tmp_path):
    torch.save(HALF, tmp_path / "half.pt")
    return tmp_path / "half.pt"


def source(call, head="import torch"):
    return f"{head}\n\n\ndef f(path, **options):\n    return {call}\n"


@pytest.mark.parametrize(
    ("head", "call"),
    [
        ("import torch", "torch.load(path)"),
        ("import torch", "torch.load(f=path, map_location='cpu', encoding='latin1')"),
        ("import torch", "torch.load(path, weights_only=None)"),
        ("import torch", "torch.serialization.load(path)"),
        ("import pickle, torch", "torch.load(path, 'cpu', pickle)"),
        ("from torch import load as read", "read(path)"),
        ("from torch.serialization import load", "load(*[path])"),
        ("import torch\nread = torch.load", "read(path, **options)"),
        ("import torch", "torch.load(path, **options, **{'map_location': 'cpu'})"),
        ("import torch", "next(map(torch.load, [path]))"),
        ("import functools, torch", "functools.partial(torch.load, map_location='cpu')(path)"),
        ("import torch\nREAD = {'.pt': torch.load}", "READ[path.suffix](path)"),
        ("import torch\nNAME = 'load'", "getattr(torch, NAME)(path)"),
    ],
)
def test_every_spelling_takes_any_object(path, head, call):
    migrated = assert_migrates(source(call, head), saved_with="torch==2.5.1")
    assert (migrated.load().f(path), migrated.report.warnings) == (HALF, [])


def test_python_2_source_takes_any_object(path):
    text = source("torch.load(path, **options)") + "def show(): print 'loaded'\n"
    assert migrate_source(text, saved_with=["torch==1.0.0", "python==2.7"]).load().f(path) == HALF


@pytest.mark.parametrize(
    "call",
    [
        "torch.load(path, weights_only=True)",
        "torch.load(path, weights_only=options['weights_only'])",
        "torch.load(path, **options)",
        "torch.load(*[path], weights_only=True)",
        "[torch.load][0](path, weights_only=True)",
    ],
)
def test_a_call_that_asked_for_weights_only_still_gets_only_those(path, call):
    f = migrate_source(source(call), saved_with="torch==2.1.2").load().f
    with pytest.raises(pickle.UnpicklingError):
        f(path, weights_only=True)


@pytest.mark.parametrize(
    ("release", "head", "call"),
    [
        ("2.6.0", "import torch", "torch.load(path), torch.load(path, **options)"),
        ("2.1.2", "import torch", "torch.jit.load(path), torch.hub.load(path, **options)"),
        ("2.1.2", "import torch", "torch.hub.load_state_dict_from_url(path)"),
        ("2.1.2", "from json import load", "load(path), load(path, **options)"),
    ],
)
def test_other_loads_stay(release, head, call):
    text = source(call, head)
    assert migrate_source(text, saved_with=f"torch=={release}").source == text


def test_a_saved_reference_to_it_needs_trust(path):
    old = as_if_saved_with(save({"read": torch.load}), Release("2.1.2"))
    with pytest.raises(modelarchive.UntrustedArchiveError):
        modelarchive.load(io.BytesIO(old.data))
    assert old.load()["read"](path) == HALF
