"""Losses and attention take what they took. `test_recorded.py` has the calls in source."""

import pytest
import torch

import modelarchive
from modelarchive.testing import migrate_source
from support.semantics import DATA

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


@pytest.mark.parametrize(
    ("release", "count"), [("1.1.0", 7), ("1.3.1", 8), ("1.8.1", 11), ("1.9.1", 9)]
)
def test_saved_layers_give_their_old_outputs_without_trust(release, count, tmp_path):
    old, archive = DATA / "semantics" / "layers" / f"{release}.pt", tmp_path / "layers.marz"
    assert modelarchive.migrate(old, archive, saved_with=f"torch=={release}").warnings == []
    cases = modelarchive.load(archive)
    assert len(cases) == count
    for layer, arguments, outputs in cases:
        torch.testing.assert_close(layer(*arguments), outputs, equal_nan=True)


@pytest.mark.parametrize(
    ("release", "call"),
    [
        ("1.10.2", "F.cosine_embedding_loss(a, b, c), nn.CosineEmbeddingLoss()"),
        ("1.9.1", "F.gaussian_nll_loss(a, b, c), nn.GaussianNLLLoss()"),
        ("1.11.0", "F.multilabel_soft_margin_loss(a, b), F.cross_entropy(a, b, c)"),
        ("1.10.2", "F.cross_entropy(a, b, reduction='sum')"),
        ("1.4.0", "F.multi_margin_loss(a, b), F.multilabel_margin_loss(a, b)"),
        ("1.3.1", "F.poisson_nll_loss(a, b), nn.PoissonNLLLoss(full=False)"),
        ("1.1.0", "F.poisson_nll_loss(a, b, full=True), F.ctc_loss(a, b, c, c)"),
        ("2.1.2", "F.triplet_margin_loss(a, b, c, margin=0.2)"),
        (
            "2.4.1",
            "F.triplet_margin_loss(a, b, c, c), F.triplet_margin_with_distance_loss(a, b, c)",
        ),
        ("2.0.0", "F.multi_head_attention_forward(*a), nn.MultiheadAttention(4, 2)"),
        ("1.1.0", "a.cosine_embedding_loss(b), a.multi_head_attention_forward(b)"),
    ],
)
def test_what_cannot_differ_stays(release, call):
    text = f"{HEAD}def f(a, b, c):\n    return {call}\n"
    migrated = migrate_source(text, saved_with=f"torch=={release}")
    assert (migrated.source, migrated.report.warnings) == (text, [])


@pytest.mark.parametrize(
    "call",
    [
        "torch.ops.aten.cosine_embedding_loss(a, b, c, 0.0, 1)",
        "[F.cosine_embedding_loss][0](a, b, target=c)",
        "F.cosine_embedding_loss(*[a, b, c])",
    ],
)
def test_other_spellings_of_a_loss(call):
    cases = modelarchive.load(DATA / "semantics" / "layers" / "1.8.1.pt", saved_with="torch==1.8.1")
    [(arguments, loss)] = [rest for layer, *rest in cases if "Cosine" in type(layer).__name__]
    text = f"{HEAD}def f(a, b, c):\n    return {call}\n"
    f = migrate_source(text, saved_with="torch==1.8.1").load().f
    torch.testing.assert_close(f(*arguments), loss)
