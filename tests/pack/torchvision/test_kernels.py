"""The adapters give what torchvision's own kernels gave, as tests/data/torchvision recorded it."""

import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from modelarchive_migrations.torchvision import deform_conv, empty, nms, roi_align, roi_pool

DATA = Path(__file__).parents[2] / "data" / "torchvision"
TODAY = {
    "deform_conv2d": deform_conv.deform_conv2d,
    "nms": nms.nms,
    "qnms": nms.qnms,
    "qroi_align": roi_align.qroi_align,
    "roi_align": roi_align.roi_align,
    "roi_align_backward": roi_align.roi_align_backward,
    "roi_align_forward": roi_align.roi_align,
    "roi_pool": roi_pool.roi_pool,
    "roi_pool_backward": roi_pool.roi_pool_backward,
    "roi_pool_forward": roi_pool.roi_pool,
}
ADAPTERS = {
    "0.3": TODAY | {"nms": nms.nms_0_4},
    "0.5": TODAY | {"nms": nms.nms_0_6, "deform_conv2d": deform_conv.deform_conv2d_0_8},
    "0.8": TODAY | {"nms": nms.nms_0_9, "deform_conv2d": deform_conv.deform_conv2d_0_8},
    "0.29": TODAY,
}


def recorded():
    cases = defaultdict(dict)
    for release in ADAPTERS:
        with np.load(DATA / f"{release}.npz") as arrays:
            for name, value in arrays.items():
                case, _, key = name.partition("/")
                cases[f"{release} {case}"][key] = value
    return cases


CASES = recorded()


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients(name):
    release, operator, *_ = name.split()
    case = {key: torch.tensor(a) if a.ndim else a.item() for key, a in CASES[name].items()}
    learned = {key: case[f"arg{key[4:]}"].requires_grad_() for key in case if "grad" in key}
    result = ADAPTERS[release][operator](*(case[key] for key in sorted(case) if "arg" in key))
    results = result if isinstance(result, tuple) else (result,)
    wanted = tuple(case[key] for key in sorted(case) if "out" in key)
    # A mean that is halfway between two integers may be rounded either way.
    tolerance = {"atol": 1, "rtol": 0} if operator == "qroi_align" else {}
    torch.testing.assert_close(results, wanted, **tolerance)
    assert all(each.is_contiguous() for each in results)
    if learned:
        (results[0] * case["weights"]).sum().backward()
    for key, tensor in learned.items():
        torch.testing.assert_close(tensor.grad, case[key])


def test_a_chain_of_boxes_is_suppressed_in_turn():
    boxes = torch.arange(300.0)[:, None] * torch.tensor([1, 0, 1, 0]) + torch.tensor([0, 0, 2, 1])
    assert nms.nms(boxes, -torch.arange(300.0), 0.3).tolist() == list(range(0, 300, 2))


def test_an_old_release_warns_only_of_a_tie_that_decides_which_box_stays():
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 4], [9, 9, 10, 10], [0, 0, 4, 5]])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert nms.nms_0_9(boxes[:3], torch.ones(3), 0.5).tolist() == [0, 2]
        assert nms.nms(boxes, torch.ones(4), 0.5).tolist() == [0, 2]
    with pytest.warns(UserWarning, match="may have kept another"):
        nms.nms_0_9(boxes, torch.ones(4), 0.5)


def test_0_6_widened_an_aligned_region():
    image, small = torch.randn(1, 2, 6, 6), torch.tensor([[0, 2, 2, 2.2, 2.2]])
    wanted = roi_align.roi_align(image, torch.tensor([[0.0, 2, 2, 3, 3]]), 1.0, 2, 2, 2, True)
    torch.testing.assert_close(roi_align.roi_align_0_6(image, small, 1.0, 2, 2, 2, True), wanted)


def test_regions_in_several_batches_give_what_each_gives_alone():
    image = torch.randn(2, 3, 40, 40)
    rois = torch.cat([torch.arange(30.0)[:, None] % 2, torch.rand(30, 4) * 9], 1)
    rois[:, 3:] += 25
    alone = torch.cat([roi_align.roi_align(image, each[None], 1.0, 14, 14, 6) for each in rois])
    torch.testing.assert_close(roi_align.roi_align(image, rois, 1.0, 14, 14, 6), alone)


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_results_have_the_dtype_and_the_graph_of_the_input(count, dtype):
    image = torch.ones(1, 2, 4, 4, dtype=dtype, requires_grad=True)
    rois = torch.tensor([[0, 0, 0, 3, 3]], dtype=dtype)[:count]
    for result in (
        roi_align.roi_align(image, rois, 1.0, 2, 3, -1),
        roi_pool.roi_pool(image, rois, 1.0, 2, 3)[0],
        empty.new_empty_tensor(image, [count, 2, 2, 3]),
    ):
        assert (result.shape, result.dtype, result.requires_grad) == ((count, 2, 2, 3), dtype, True)


def test_wrong_shapes_are_refused():
    with pytest.raises(RuntimeError, match="N x 4 boxes and N scores"):
        nms.nms(torch.ones(3, 4), torch.ones(2), 0.5)
    with pytest.raises(RuntimeError, match="K x 5 regions"):
        roi_align.roi_align(torch.ones(1, 1, 4, 4), torch.ones(2, 4), 1.0, 2, 2, 2)
    tensors = torch.ones(1, 1, 4, 4), torch.ones(1, 1, 1, 1), torch.ones(1, 2, 1, 1), torch.ones(1)
    with pytest.raises(RuntimeError, match=r"offset must be \[1, 2, 4, 4\]"):
        deform_conv.deform_conv2d_0_8(*tensors, 1, 1, 0, 0, 1, 1, 1, 1)
