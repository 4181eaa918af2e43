"""Writes layers/RELEASE.pt: layers, arguments that today's refuse or read otherwise, and outputs.

Run it with each old Python. What a release cannot do is left out of its file.
"""
import inspect
import os

import torch
from probe import inputs

CASES = [
    ("nn.MultiheadAttention(4, 2)", "real(3, 2, 4), other(2, 3, 2, 4), prob(2, 3, 2, 4)"),
    ("nn.MultiheadAttention(4, 2, bias=False)", "real(3, 2, 4), other(6, 1, 4), prob(6, 1, 4)"),
    ("nn.MultiheadAttention(4, 2)", "real(3, 2, 4), other(5, 2, 4), prob(5, 2, 4), bits(2, 5).long()"),
    ("nn.TransformerEncoderLayer(4, 2, 8)", "real(3, 2, 4), None, T([[1, 1, 1], [0, 0, 1]]).byte()"),
    ("nn.CosineEmbeddingLoss()", "real(2, 3, 4), other(2, 3, 4), signs(2, 4)"),
    ("nn.CrossEntropyLoss(prob(1, 3))", "real(4, 3), labels(4)"),
    ("nn.GaussianNLLLoss()", "real(2, 3), other(2, 3), prob(2, 3)"),
    ("nn.MultiLabelSoftMarginLoss(reduction='none')", "real(2, 3, 4), bits(2, 3, 4)"),
    ("nn.PoissonNLLLoss(full=True)", "prob(2, 3), prob(2, 3) * 4"),
    ("nn.TripletMarginLoss(margin=0)", "real(2, 3), other(2, 3), prob(2, 3)"),
    ("nn.TripletMarginWithDistanceLoss()", "real(2, 3, 4), other(2, 3, 4), prob(2, 3, 4)"),
]

saved = []
for construction, arguments in CASES:
    try:
        layer, given = eval("filled(%s), (%s)" % (construction, arguments), inputs())
        with torch.no_grad():
            saved.append((layer, given, layer(*given)))
    except (AttributeError, AssertionError, RuntimeError, ValueError):
        continue
inspect.getsourcefile = None  # Or old releases put the text and path of torch's classes in the file.
release = torch.__version__.partition("+")[0]
torch.save(saved, os.path.join(os.path.dirname(os.path.abspath(__file__)), "layers", release + ".pt"))
