"""Which lines are edited, how small the edits are, and which raise a doubt."""

import re
import textwrap

import pytest

from modelarchive.testing import migrate_source

MODEL = """\
import math
import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width, heads, rate=0.5):
        super().__init__()
        self.rate = rate
        self.conv = nn.Conv2d(width, width // 2, 3)
        self.head = nn.Sequential(nn.Linear(width, heads), nn.ReLU())

    def forward(self, x, y):
{}
"""


def migrated(body, release):
    source = MODEL.format(textwrap.indent(body, " " * 8))
    result = migrate_source(source, saved_with=f"torch=={release}")
    return textwrap.dedent(result.source.partition("x, y):\n")[2]).rstrip(), result.report


@pytest.mark.parametrize(
    "body",
    [
        "b, c, h, w = x.shape\nreturn (h * w) // c, h / 2, c % 3, -h // 2",
        "return x.float() / 2, x * 2, 1 - x",
        "return (x > 0).float(), x[x > 0.5], (x == y.size(0)).sum()",
        "mask = (x != 0).unsqueeze(1)\nreturn y.masked_fill(~mask, 0)",
        "if x.dim() == 2 and y > 0:\n    return x",
        "for i in range(3):\n    x[i] = y",
        "return x.max(1)[0], x.max()",
        "values, _ = torch.min(x, dim=1)\nreturn values",
        "return x.view(x.size(0), -1).clone(), x.t().contiguous().view(-1)",
        "return F.interpolate(x, scale_factor=2), F.interpolate(x, (4, 4), mode='bilinear')",
        "return F.grid_sample(x, y, align_corners=False), F.pad(x, (1, 0), 'reflect')",
        "return torch.full((2,), 0.5), torch.full((2,), 1, dtype=torch.long), torch.tensor([1, 2])",
        "return 'a%d' % x, [1] * y.size(0)",
        "nn.init.normal_(x)\nx.data.uniform_()\nreturn x.topk(2)[0], F.dropout(x, 0.1, True)",
    ],
)
def test_what_cannot_be_affected_is_left_alone(body):
    after, report = migrated(body, "1.1.0")
    assert after == body
    assert (report.changes, report.warnings) == ([], [])


@pytest.mark.parametrize(
    "body",
    [
        "h = self.conv(x)\nh = h.long()\nreturn h * self.rate",
        "h = self.conv(x)\nif y is None:\n    h = x\nreturn h * self.rate",
        "h = self.conv(x)\nfor _ in range(2):\n    out = h * 1.5\n    h = y",
        "h = 1\nwhile y:\n    h = x\n    if y:\n        break\n    h = 2\nreturn h * 1.5",
        "h = 1\ntry:\n    h = x\n    h = int(y)\nexcept TypeError:\n    pass\nreturn h * 1.5",
        "h = 1\nscale = lambda: h * 1.5\nh = x\nreturn scale()",
        "h = 1\nreturn [h * 1.5 for h in x]",
        "h = 1\nh, y = y, h\nreturn h * 1.5",
        "self.rate = x\nreturn self.rate * 1.5",
        "return self.inherited(x) * 1.5",
        "return self.conv(x).mean() * y.long()",
        "mask = x > 0\nreturn y[mask], mask",
    ],
)
def test_what_may_be_affected_is_adapted(body):
    assert migrated(body, "1.1.0")[0] != body


@pytest.mark.parametrize(
    ("release", "before", "after"),
    [
        ("1.3.1", "F.grid_sample(x, y)", "F.grid_sample(x, y, align_corners=True)"),
        ("1.4.0", "F.grid_sample(x, y)", "F.grid_sample(x, y)"),
        ("1.4.0", "torch.full((2, 3), -5)", "torch.full((2, 3), -5.0)"),
        ("1.7.1", "x.masked_fill(y, 0)", "x.masked_fill(as_mask(y), 0)"),
        ("1.7.1", "x[:, y] = 0", "x[:, as_mask(y)] = 0"),
        ("1.4.0", "x.t().clone().view(-1)", "x.t().clone().reshape(-1)"),
        ("0.4.1", "F.dropout(x, 0.2)", "F.dropout(x, 0.2, training=False)"),
        ("0.4.1", "F.dropout(x, training=self.training)", "F.dropout(x, training=self.training)"),
        (
            "0.3.1",
            "F.upsample(x, (8, 8), mode='bilinear')",
            "F.upsample(x, (8, 8), mode='bilinear', align_corners=True)",
        ),
    ],
)
def test_small_edits(release, before, after):
    assert re.sub(r"\b_as_mask", "as_mask", migrated(before, release)[0]) == after


@pytest.mark.parametrize(
    ("release", "body", "warning"),
    [
        ("1.1.0", "return x.topk(2)", "Equal values"),
        ("1.4.0", "return x.sort()[1]", "Equal values"),
        ("1.4.0", "return torch.svd(x)", "opposite sign"),
        ("1.4.0", "return torch.multinomial(x, 1)", "same draws"),
        ("1.0.0", "return x.unique()", "hash table"),
        ("1.7.1", "return torch.linspace(0, x.size(0), 9).long()", "linspace"),
        ("1.7.1", "return torch.autograd.grad(torch.max(x, y).sum(), x)", "gradient of max"),
        ("0.1.12", "return x + y", "broadcasting"),
        ("1.4.0", "return x.topk(2), torch.svd(x)[1], x.multinomial(1, True)", None),
        ("1.4.0", "y.sort()", None),
        ("1.12.1", "return x.sort(), x.argsort(), torch.multinomial(x, 1)", None),
    ],
)
def test_doubts(release, body, warning):
    warnings = migrated(body, release)[1].warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])
