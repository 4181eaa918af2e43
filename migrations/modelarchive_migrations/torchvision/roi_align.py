"""RoIAlign: each bin of a region is the mean of a grid of bilinear samples."""

import torch

from ._regions import checked_regions, pixel_rows


def neighbours(position: torch.Tensor, length: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The two pixels around each position on one axis, and their weights."""
    # Up to one pixel outside, a sample takes the edge's value. Beyond that it is zero.
    is_near = (position >= -1) & (position <= length)
    position = torch.where(is_near, position, 0).clamp(0, length - 1)
    low = position.long()
    share = position - low
    pixels = torch.stack([low, (low + 1).clamp(max=length - 1)], 1)
    return pixels, torch.stack([1 - share, share], 1) * is_near[:, None]


def bin_means(
    table: torch.Tensor,
    shape: torch.Size,
    images: torch.Tensor,
    starts: torch.Tensor,
    steps: torch.Tensor,
    grids: torch.Tensor,
) -> torch.Tensor:
    """Each bin has its image, and as (x, y) its corner, its size and its number of samples."""
    height, width = shape[2:]
    counts = grids[:, 0] * grids[:, 1]
    firsts = counts.cumsum(0) - counts
    owner = torch.repeat_interleave(counts)
    number, grid = torch.arange(len(owner), device=owner.device) - firsts[owner], grids[owner]
    cell = torch.stack([number % grid[:, 0], number // grid[:, 0]], 1).to(table.dtype)
    positions = starts[owner] + (cell + 0.5) * steps[owner] / grid
    columns, across = neighbours(positions[:, 0], width)
    rows, down = neighbours(positions[:, 1], height)
    pixels = (rows + images[owner, None] * height)[:, :, None] * width + columns[:, None]
    weights = (down[:, :, None] * across[:, None]).flatten()
    # This sums the rows as it reads them, so the samples are never held with all their channels.
    sums = torch.nn.functional.embedding_bag(
        pixels.flatten(), table, 4 * firsts, mode="sum", per_sample_weights=weights
    )
    return sums / counts.clamp(min=1)[:, None]


def align(
    input: torch.Tensor,
    rois: torch.Tensor,
    scale: float,
    height: int,
    width: int,
    sampling_ratio: int,
    shift: float,
    widens: bool,
) -> torch.Tensor:
    """With `widens`, a region is at least one pixel each way."""
    rois = checked_regions(input, rois)
    output = input.new_zeros(len(rois), input.shape[1], height, width)
    if output.numel() == 0 or input.numel() == 0:
        return output + input.flatten()[:0].sum()  # It is still a part of the autograd graph.
    corners = rois[:, 1:] * scale - shift
    sizes = corners[:, 2:] - corners[:, :2]
    steps = (sizes.clamp(min=1) if widens else sizes) / rois.new_tensor([width, height])
    grids = steps.ceil().nan_to_num(0, 0, 0).clamp(min=0).long()
    if sampling_ratio > 0:
        grids.fill_(sampling_ratio)
    table, bins = pixel_rows(input, rois.dtype), height * width
    number = torch.arange(bins, device=rois.device)
    cells = torch.stack([number % width, number // width], 1)
    # The regions go in batches, to bound the memory of their samples and of their results.
    costs = bins * (32 * grids[:, 0] * grids[:, 1] + input.shape[1])
    end = 0
    for count in (costs.cumsum(0) // 2**22).cpu().unique(return_counts=True)[1].tolist():
        part, end = slice(end, end + count), end + count
        starts = (corners[part, None, :2] + cells * steps[part, None]).flatten(0, 1)
        images, step, grid = (
            each[part].repeat_interleave(bins, 0) for each in (rois[:, 0].long(), steps, grids)
        )
        means = bin_means(table, input.shape, images, starts, step, grid)
        output[part] = means.view(count, height, width, -1).permute(0, 3, 1, 2)
    return output


def roi_align(
    input: torch.Tensor,
    rois: torch.Tensor,
    spatial_scale: float,
    height: int,
    width: int,
    sampling_ratio: int,
    aligned: bool = False,
) -> torch.Tensor:
    """`aligned` moves the regions by half a pixel, and lets them be smaller than one."""
    shift = 0.5 if aligned else 0.0
    return align(input, rois, spatial_scale, height, width, sampling_ratio, shift, not aligned)


def roi_align_0_6(
    input: torch.Tensor,
    rois: torch.Tensor,
    spatial_scale: float,
    height: int,
    width: int,
    sampling_ratio: int,
    aligned: bool = False,
) -> torch.Tensor:
    """An aligned region, too, was at least one pixel each way."""
    shift = 0.5 if aligned else 0.0
    return align(input, rois, spatial_scale, height, width, sampling_ratio, shift, True)


def roi_align_backward(
    grad: torch.Tensor,
    rois: torch.Tensor,
    spatial_scale: float,
    height: int,
    width: int,
    *rest: int,
) -> torch.Tensor:
    """The input's gradient, given the input's shape and then the sampling ratio."""
    with torch.enable_grad():
        # The operator is linear, so any input has the same gradient.
        input = grad.new_zeros(rest[:4], requires_grad=True)
        output = align(input, rois, spatial_scale, height, width, rest[4], 0.0, True)
        return torch.autograd.grad(output, input, grad)[0].contiguous()


def qroi_align(
    input: torch.Tensor,
    rois: torch.Tensor,
    input_scale: float,
    input_zero: int,
    rois_scale: float,
    rois_zero: int,
    spatial_scale: float,
    height: int,
    width: int,
    sampling_ratio: int,
    aligned: bool,
) -> torch.Tensor:
    """Takes and gives the integers of quantized tensors. It has only ever taken one image."""
    if len(input) != 1:
        raise RuntimeError(f"A quantized roi_align takes one image, not {len(input)}.")
    regions = (rois.float() - rois_zero) * rois_scale
    regions[:, 0] = 0
    values = input.float() - input_zero
    means = roi_align(values, regions, spatial_scale, height, width, sampling_ratio, aligned)
    limits = torch.iinfo(input.dtype)
    return (means.round().double() + input_zero).clamp(limits.min, limits.max).to(input.dtype)
