"""Recording outputs, and judging a replay, in one process."""

import collections
import copy
import dataclasses
import random

import numpy as np
import pytest
import torch
from torch import nn

from modelarchive import CaptureError, Example, UntrustedArchiveError
from modelarchive.proof.example import as_examples
from modelarchive.proof.outputs import differences, flatten
from modelarchive.proof.replay import record_outputs, replay, to_record
from support.objects import assert_same


def recorded(obj, *examples):
    records = [to_record(example) for example in as_examples(examples)]
    record_outputs(obj, records)
    return records


class Restless(nn.Module):
    """Changes everything that a forward pass can."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(3, 4, max_norm=0.1)
        self.norm, self.lazy = nn.BatchNorm1d(4), nn.LazyLinear(2)
        self.register_buffer("total", torch.zeros(2))
        self.calls, self.seen, self.rng = 0, [], torch.Generator().manual_seed(1)

    def forward(self, ids):
        self.calls += 1
        self.seen.append(ids.clone())
        out = self.lazy(self.norm(self.embed(ids)))
        self.total = self.total + out.sum(0)
        self.cache = out
        ids.zero_()
        noise = torch.rand(1) + np.random.rand() + random.random()
        return out + noise + torch.rand(1, generator=self.rng) + self.calls


@pytest.mark.parametrize("training", [False, True])
def test_recording_leaves_the_model_its_inputs_and_the_seeds_as_they_were(training):
    def state():
        tensors = [model.embed.weight, *model.buffers(), ids, model.rng.get_state()]
        seeds = [torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()]
        modes = [(type(m), m.training, len(m._forward_hooks)) for m in model.modules()]
        return copy.deepcopy([tensors, seeds, model.calls, model.seen, list(vars(model))]), modes

    model, ids = Restless(), torch.tensor([1, 2])
    model.embed.eval()
    before = state()
    records = recorded(model, Example(ids, training=training))
    assert_same(state(), before)
    assert records[0]["random"] is not None
    torch.rand(5)
    assert replay(model, records).verified


def test_a_mismatch_names_the_first_submodule_that_differs():
    model = nn.Sequential(nn.Linear(3, 500), nn.Sequential(nn.GELU(), nn.Tanh()), nn.Linear(500, 2))
    records = recorded(model, torch.randn(8, 3))
    model[1][0] = nn.SiLU()
    (mismatch,) = replay(model, records).mismatches
    assert "output differs by up to" in mismatch
    assert "first submodule to differ is 1.0 (SiLU), by at least 0." in mismatch


def test_paths_keywords_and_methods():
    state = {"nets": [None, nn.MultiheadAttention(4, 2)]}
    x = torch.randn(3, 4)
    by_text = Example((x, x, x), {"need_weights": False}, path="nets.1")
    by_keys = Example((x, x, x), path=["nets", 1, "forward"])
    records = recorded(state, by_text, by_keys)
    assert [record["outputs"]["output[1]"] is None for record in records] == [True, False]
    assert replay(state, records).verified


def test_all_failing_examples_are_listed_with_the_remedy():
    x = torch.ones(5)
    with pytest.raises(CaptureError) as caught:
        recorded({"net": nn.Linear(2, 2)}, x, Example(x, path="net"), Example(x, path="nte"))
    assert ["path='net'" in p for p in caught.value.problems] == [True, False, False]


def test_a_model_that_differentiates_inside_forward():
    def force(x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(x.square().sum(), x)[0]

    assert recorded(force, torch.ones(2))[0]["outputs"]["output"].tolist() == [2, 2]


def test_precision_flags_are_replayed():
    model = nn.Linear(8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        records = recorded(model, torch.randn(2, 8))
    assert records[0]["outputs"]["output"].dtype == torch.bfloat16
    assert replay(model, records).verified


@pytest.mark.parametrize(
    "then", [{"devices": ["NVIDIA A100"]}, {"random": {"torch": "1.13.1"}}], ids=str
)
def test_conditions_that_cannot_be_matched_give_not_verified(then):
    model = nn.Linear(2, 2)
    records = [recorded(model, torch.ones(2))[0] | then]
    nn.init.zeros_(model.weight)
    verdict = replay(model, records)
    assert (verdict.verified, verdict.mismatches, len(verdict.inconclusive)) == (False, [], 1)


def test_an_output_with_nothing_in_it_proves_nothing():
    assert not replay(print, recorded(print, ())).verified


def test_without_trust_an_example_calls_only_layers(tmp_path):
    record = to_record(Example(str(tmp_path / "out"), path="array.tofile", outputs=1))
    with pytest.raises(UntrustedArchiveError):
        replay({"array": np.ones(2)}, [record], trusted=False)
    assert list(tmp_path.iterdir()) == []


@dataclasses.dataclass
class Detections:
    boxes: torch.Tensor
    labels: list


def test_nested_outputs_are_flattened_by_place():
    out = {"found": [Detections(torch.ones(1), ["cat"])], "p": torch.distributions.Normal(0.0, 1.0)}
    assert list(flatten(out)) == [
        "output['found'][0].boxes",
        "output['found'][0].labels[0]",
        "output['p'].loc",
        "output['p'].scale",
    ]


T = torch.tensor


@pytest.mark.parametrize(
    ("got", "wanted", "words"),
    [
        (T([1.0, float("nan")]), T([1.00001, float("nan")]), None),
        (T([True, False]), np.array([1, 0], np.uint8), None),
        (T(0.1), 0.1, None),
        (T([2e-9, 1e-9]), T([1e-9, 2e-9]), "differs by up to 1e-09"),
        (T([-1e9, -1e9, 0.1]), T([-1e9, -1e9, 0.2]), "in 1 of 3"),
        (T([1.0]), T([float("nan")]), "differs"),
        (T([1, 2]), T([1.0, 2.0]), "has dtype"),
        (T([10**9]), T([10**9 + 1]), "differs in 1 of 1"),
        (T([[1.0]]), T([1.0]), "has shape"),
        (("a", 1), ("b", 1), "is 'a', was 'b'"),
        ({"a": 1}, {"a": 1, "b": 2}, "output['b'] is missing"),
    ],
)
def test_what_counts_as_the_same_output(got, wanted, words):
    found = differences(flatten(got), flatten(wanted), None, None)
    assert (found == []) if words is None else (words in found[0])


class Encoder(nn.Module):
    def forward(self, ids, mask=1):
        return ids * mask


class TakesABatch(nn.Module):
    def forward(self, batch):
        return batch["batch"] + 1


@pytest.mark.parametrize("kind", [dict, collections.UserDict])
def test_a_dictionary_is_taken_as_keywords_only_if_the_model_fails_on_it(kind):
    x = torch.ones(2)
    [record] = recorded(Encoder(), kind(ids=x, mask=x * 3))
    assert (record["args"], list(record["kwargs"])) == ((), ["ids", "mask"])
    assert_same(record["outputs"], flatten(x * 3))
    assert replay(Encoder(), [record]).verified
    [record] = recorded(TakesABatch(), kind(batch=x))
    assert (type(record["args"][0]), record["kwargs"]) == (kind, {})


def test_a_dictionary_that_fits_neither_way_shows_both_errors():
    with pytest.raises(CaptureError, match=r"unsupported operand.*as keywords.*argument 'idz'"):
        recorded(Encoder(), {"idz": torch.ones(2)})


def test_a_dictionary_with_known_outputs_is_told_how_to_be_keywords():
    x = torch.ones(2)
    [mismatch] = replay(Encoder(), recorded(Encoder(), Example({"ids": x}, outputs=x))).mismatches
    assert "Example(kwargs=dict(inputs))" in mismatch
    assert replay(Encoder(), recorded(Encoder(), Example(kwargs={"ids": x}, outputs=x))).verified
