"""Record what the installed torchvision's CPU kernels give: `python record.py`, on each stack.

It writes `<release>.npz`. A case is an operator, its arguments in order, its result, and the
gradient of `(result * weights).sum()` for each argument that has one.
"""

import os

import numpy as np
import torch
import torchvision

RELEASE = tuple(int(part) for part in torchvision.__version__.split(".")[:2])
KERNELS = torchvision._C if RELEASE < (0, 5) else torch.ops.torchvision
random = np.random.RandomState(0)
arrays = {}


def normal(*shape):
    return torch.tensor(random.randn(*shape)).float()


def record(case, operator, args, learned=()):
    args = [a.clone().requires_grad_() if i in learned else a for i, a in enumerate(args)]
    result = getattr(KERNELS, operator)(*args)
    results = list(result) if isinstance(result, (tuple, list)) else [result]
    found = {"arg%02d" % i: a for i, a in enumerate(args)}
    found.update({"out%d" % i: a for i, a in enumerate(results)})
    if learned:
        found["weights"] = normal(*results[0].shape)
        (results[0] * found["weights"]).sum().backward()
        found.update({"grad%02d" % i: args[i].grad for i in learned})
    for key, value in found.items():
        value = value.detach().numpy() if torch.is_tensor(value) else np.array(value)
        arrays["%s %s/%s" % (operator, case, key)] = value
    return results


corners = torch.tensor(random.rand(300, 2) * 40).float()
boxes = torch.cat([corners, corners + torch.tensor(random.rand(300, 2) * 20).float()], 1)
record("many", "nms", [boxes, normal(300), 0.4])
record("none", "nms", [torch.zeros(0, 4), torch.zeros(0), 0.4])
record("no area", "nms", [torch.zeros(2, 4), torch.tensor([1.0, 2.0]), 0.4])
for tenths in (3, 5, 7):
    for dtype in (torch.float32, torch.float64):
        pair = torch.tensor([[0, 0, 10, 1], [0, 0, tenths, 1]], dtype=dtype)
        scores = torch.tensor([2, 1], dtype=dtype)
        record("at 0.%d in %s" % (tenths, dtype), "nms", [pair, scores, tenths / 10])
if RELEASE >= (0, 10):
    record("ties", "nms", [boxes[:60], normal(60).round(), 0.2])

image = normal(2, 2, 7, 9)
# Inside, the whole, over the edges, outside, tiny, empty, inverted, and on half pixels.
rois = torch.tensor(
    [
        [0, 1.3, 2.2, 11.7, 9.1],
        [1, 0, 0, 18, 14],
        [1, -7, -5, 25, 21],
        [0, 30, 30, 40, 40],
        [1, 4.1, 4.2, 4.6, 4.5],
        [0, 6, 6, 6, 6],
        [0, 9, 8, 3, 2],
        [1, -1, 1, 5, 9],
    ]
)
if RELEASE < (0, 5):
    for ratio in (-1, 2):
        record(ratio, "roi_align_forward", [image, rois, 0.5, 2, 3, ratio])
        record(ratio, "roi_align_backward", [normal(8, 2, 2, 3), rois, 0.5, 2, 3, 2, 2, 7, 9, ratio])
    argmax = record("", "roi_pool_forward", [image, rois, 0.5, 2, 3])[1]
    record("", "roi_pool_backward", [normal(8, 2, 2, 3), rois, argmax, 0.5, 2, 3, 2, 2, 7, 9])
else:
    for ratio in (-1, 3):
        for aligned in [[]] if RELEASE < (0, 6) else [[False], [True]]:
            record([ratio] + aligned, "roi_align", [image, rois, 0.5, 2, 3, ratio] + aligned, [0])
    record("", "roi_pool", [image, rois, 0.5, 2, 3], [0])
    tensors = [normal(2, 4, 5, 6), normal(6, 2, 3, 2), 2 * normal(2, 24, 3, 4), normal(6)]
    sizes = [2, 1, 1, 0, 1, 2, 2, 2]
    if RELEASE < (0, 9):
        record("", "deform_conv2d", tensors + sizes, range(4))
    else:
        tensors.insert(3, normal(2, 12, 3, 4))
        record("masked", "deform_conv2d", tensors + sizes + [True], range(5))
        tensors[2:4] = [tensors[2].round(), torch.zeros(2, 1)]
        record("whole offsets", "deform_conv2d", tensors + sizes + [False], [0, 1, 2, 4])
if RELEASE >= (0, 29):
    ranks = torch.tensor(random.permutation(100)).byte()
    record("", "qnms", [boxes[:100].byte(), ranks, 0.4])
    pixels = (image[:1] * 30 + 100).byte()
    regions = (rois * torch.tensor([0, 4, 4, 4, 4]) + torch.tensor([0, 30, 30, 30, 30])).byte()
    for ratio in (-1, 3):
        record(ratio, "qroi_align", [pixels, regions, 0.1, 90, 0.25, 30, 0.5, 2, 3, ratio, True])

name = "%d.%d.npz" % RELEASE
np.savez_compressed(os.path.join(os.path.dirname(os.path.abspath(__file__)), name), **arrays)
