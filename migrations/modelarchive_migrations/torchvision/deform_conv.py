"""Deformable convolution: each tap of the kernel reads the input at an offset of its own."""

from typing import Any

import torch


def sampled(planes: torch.Tensor, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """Bilinear samples of N x G x C x H x W planes at N x G x P places, with zeros outside."""
    height, width = planes.shape[3:]
    top, left = y.detach().floor(), x.detach().floor()
    total = planes.new_zeros(())
    for row, down in ((top, 1 - (y - top)), (top + 1, y - top)):
        for column, across in ((left, 1 - (x - left)), (left + 1, x - left)):
            is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            pixels = torch.where(is_inside, row.long() * width + column.long(), 0)
            values = planes.flatten(3).gather(3, pixels[:, :, None].expand(*planes.shape[:3], -1))
            total = total + values * (down * across * is_inside)[:, :, None]
    return total


def deform_conv2d(
    input: torch.Tensor,
    weight: torch.Tensor,
    offset: torch.Tensor,
    mask: torch.Tensor,
    bias: torch.Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> torch.Tensor:
    """One tap at a time, so that the input is never held unfolded."""
    (batch, channels), (taps_h, taps_w) = input.shape[:2], weight.shape[2:]
    height = (input.shape[2] + 2 * pad_h - dilation_h * (taps_h - 1) - 1) // stride_h + 1
    width = (input.shape[3] + 2 * pad_w - dilation_w * (taps_w - 1) - 1) // stride_w + 1
    taps, dtype = taps_h * taps_w, torch.promote_types(input.dtype, torch.float32)
    for name, tensor, depth in [("offset", offset, 2), ("mask", mask, 1)][: 1 + use_mask]:
        if list(tensor.shape) != (wanted := [batch, depth * offset_groups * taps, height, width]):
            raise RuntimeError(f"The {name} must be {wanted}, not {list(tensor.shape)}.")
    planes = input.to(dtype).unflatten(1, (offset_groups, -1)).contiguous()
    shifts = offset.to(dtype).unflatten(1, (offset_groups, taps, 2))
    rows = torch.arange(height, device=input.device)[:, None] * stride_h - pad_h
    columns = torch.arange(width, device=input.device) * stride_w - pad_w
    output = bias.to(dtype)[:, None, None]
    for tap in range(taps):
        i, j = divmod(tap, taps_w)
        y = rows + i * dilation_h + shifts[:, :, tap, 0]
        x = columns + j * dilation_w + shifts[:, :, tap, 1]
        values = sampled(planes, y.flatten(2), x.flatten(2))
        if use_mask:
            values = values * mask[:, tap::taps].flatten(2)[:, :, None].to(dtype)
        values = values.reshape(batch, channels, height, width)
        kernel = weight[:, :, i, j, None, None].to(dtype)
        output = output + torch.nn.functional.conv2d(values, kernel, groups=groups)
    return output.to(input.dtype)


def deform_conv2d_0_8(
    input: torch.Tensor, weight: torch.Tensor, offset: torch.Tensor, bias: torch.Tensor, *sizes: int
) -> torch.Tensor:
    """It had no mask."""
    arguments: list[Any] = [*sizes, False]
    return deform_conv2d(input, weight, offset, offset, bias, *arguments)
