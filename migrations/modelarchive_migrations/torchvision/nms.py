"""Non-maximum suppression. Releases differ in an overlap that is just at the threshold."""

import warnings

import torch


def overlaps(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The intersection over union of each pair. The boxes are columns."""
    a, b = first[:, :, None], second[:, None, :]
    shared = torch.minimum(a[2], b[2]).sub_(torch.maximum(a[0], b[0])).clamp_(min=0)
    shared *= torch.minimum(a[3], b[3]).sub_(torch.maximum(a[1], b[1])).clamp_(min=0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return shared.div_(areas.sub_(shared))


def suppress(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    threshold: float,
    *,
    rounds: bool = False,
    inclusive: bool = False,
    doubts_ties: bool = False,
) -> torch.Tensor:
    """The indices of the boxes that no better one suppresses, best first.

    `rounds` makes the threshold a float32, and `inclusive` suppresses at the threshold too.
    """
    if boxes.numel() == 0:
        return torch.empty(0, dtype=torch.int64, device=boxes.device)
    if boxes.shape[1:] != (4,) or scores.shape != boxes.shape[:1]:
        raise RuntimeError(
            f"nms takes N x 4 boxes and N scores, not {list(boxes.shape)} and {list(scores.shape)}."
        )
    columns = boxes.detach().to(torch.promote_types(boxes.dtype, torch.float32)).t().contiguous()
    # The kernels for accelerators have always rounded, and have never been inclusive.
    is_cpu = boxes.device.type == "cpu"
    precision = torch.float32 if rounds or not is_cpu else columns.dtype
    limit = torch.tensor(threshold, dtype=precision, device="cpu").item()
    # To exceed a float64 is to reach the float32 that it was rounded up to.
    reaches = is_cpu and (inclusive or (not rounds and limit > threshold))
    exceeds = torch.ge if reaches else torch.gt
    left = scores.detach().argsort(descending=True, stable=True)
    kept, is_tied = [], False
    while len(left):
        size = max(1, min(128, 2**20 // len(left)))
        block, left = left[:size], left[size:]
        beats = exceeds(overlaps(columns[:, block], columns[:, block]), limit).triu_(1)
        # A box rests only on those before it, so each round settles at least one more.
        stays = torch.ones_like(block, dtype=torch.bool)
        while not torch.equal(stays, then := ~beats[stays].any(0)):
            stays = then
        kept.append(best := block[stays])
        later = exceeds(overlaps(columns[:, best], columns[:, left]), limit)
        if doubts_ties and not is_tied:
            pairs = torch.cat([beats[stays], later], 1).nonzero()
            winners, losers = best[pairs[:, 0]], torch.cat([block, left])[pairs[:, 1]]
            differ = (columns[:, winners] != columns[:, losers]).any(0)
            is_tied = bool((differ & (scores[winners] == scores[losers])).any())
        left = left[~later.any(0)]
    if is_tied:
        message = "Of overlapping boxes with one score, the old torchvision may have kept another."
        warnings.warn(message, stacklevel=3)
    return torch.cat(kept)


def nms(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    """Among equal scores, the first box wins."""
    return suppress(boxes, scores, iou_threshold)


def nms_0_9(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    """The order of equal scores came from a sort that is gone."""
    return suppress(boxes, scores, iou_threshold, doubts_ties=True)


def nms_0_6(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    """The threshold was a float32."""
    return suppress(boxes, scores, iou_threshold, rounds=True, doubts_ties=True)


def nms_0_4(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    """On the CPU, an overlap that equalled the threshold was suppressed too."""
    return suppress(boxes, scores, iou_threshold, rounds=True, inclusive=True, doubts_ties=True)


def qnms(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    """Takes the integers of quantized tensors, whose scale makes no difference."""
    return suppress(boxes, scores, iou_threshold)
