"""Under torch.fx, torch.compile and torch.export, a migrated model is right or raises."""

import json
import warnings

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import modelarchive
from modelarchive.testing import migrate_source
from support.semantics import DATA

SOURCE = """\
import numpy as np
import torch
import torch.nn.functional as F


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stretch = np.float64(2.5)

    def forward(self, ids, scores):
        rows = ids.size(0)
        both = (scores > 0) + (scores > 1)
        kept = scores.masked_fill(~(scores > 0).byte(), 0)
        return (
            ids / rows, ids // 2, ids * (rows / 2), ids * self.stretch, 9 / ids, ids.clamp(0.5),
            both, kept, kept.min(0)[1], kept.argmin(), scores * (-rows // 2),
            torch.full((1,), rows),
        )
"""


def compiled(model, inputs):
    torch.compiler.reset()
    return torch.compile(model, backend="eager")


def exported(model, inputs):
    shapes = [{0: torch.export.Dim.AUTO}] * len(inputs)
    return torch.export.export(model, inputs, dynamic_shapes=shapes).module()


def traced(model, inputs):
    tracer = torch.fx.Tracer()
    # By default fx reads a buffer once, while tracing, whether or not the model was migrated.
    tracer.proxy_buffer_attributes = True
    return torch.fx.GraphModule(model, tracer.trace(model))


@pytest.mark.parametrize("transform", [traced, compiled, exported])
def test_adapters_decide_when_the_graph_runs(transform):
    if transform is exported and not hasattr(getattr(torch.export, "Dim", None), "AUTO"):
        pytest.skip("this torch cannot find dynamic shapes by itself")
    model = migrate_source(SOURCE, saved_with="torch==1.1.0").load().Mixed()
    if transform is traced:  # torch.fx cannot write a NumPy scalar into its code.
        model.stretch = float(model.stretch)
    ids, scores = torch.tensor([7, -7, 2, -5, 9]), torch.tensor([-1.0, 0.5, 2.0, -3.0, 1.5])
    transformed = transform(model, (ids, scores))
    for rows in (5, 3):
        inputs = ids[:rows], scores[:rows]
        torch.testing.assert_close(transformed(*inputs), model(*inputs))


def _has_source(folder):
    case = json.loads((folder / "case.json").read_text())
    return case["source"] and case["entry"] == [] and folder.name.startswith("torch")


@pytest.mark.slow
@pytest.mark.parametrize("transform", [traced, compiled])
@pytest.mark.parametrize("name", [p.name for p in sorted(DATA.glob("corpus/*")) if _has_source(p)])
def test_corpus_is_right_or_raises(name, transform):
    folder = DATA / "corpus" / name
    case, io = json.loads((folder / "case.json").read_text()), np.load(folder / "io.npz")
    inputs = tuple(torch.tensor(io[key]) for key in sorted(io) if key.startswith("in"))
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        hints = {"source": folder / case["source"], "saved_with": case["hint"]}
        model = modelarchive.load(folder / case["file"], map_location="cpu", trust=True, **hints)
        try:
            outputs = transform(model.eval(), inputs)(*inputs)
        except Exception as error:
            pytest.skip(f"raises {type(error).__name__}")
    recorded = [io[key] for key in sorted(io) if key.startswith("out")]
    for output, old in zip(tree_leaves(outputs), recorded, strict=True):
        np.testing.assert_allclose(output.numpy(), old, rtol=1e-4, atol=1e-5)
