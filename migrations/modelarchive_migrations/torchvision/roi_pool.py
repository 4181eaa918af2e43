"""RoIPool: each bin of a region is the maximum of the whole pixels that it touches."""

import torch

from ._regions import checked_regions, pixel_rows


def bin_edges(
    first: torch.Tensor, last: torch.Tensor, bins: int, length: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """For each region, the pixels at which its bins start and stop on one axis."""
    step = (last - first + 1).clamp(min=1) / torch.full_like(first, bins)
    edges = torch.arange(bins + 1, device=first.device) * step[:, None]
    starts, stops = edges[:, :-1].floor() + first[:, None], edges[:, 1:].ceil() + first[:, None]
    return starts.clamp(0, length).long(), stops.clamp(0, length).long()


def bin_pixels(starts: torch.Tensor, stops: torch.Tensor) -> torch.Tensor:
    """A row of pixels for each bin. Short rows repeat their last, which changes no maximum."""
    steps = torch.arange(max(1, int((stops - starts).max())), device=starts.device)
    return torch.minimum(starts[:, None] + steps, stops[:, None] - 1).clamp(min=0)


def roi_pool(
    input: torch.Tensor, rois: torch.Tensor, spatial_scale: float, height: int, width: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The maxima, and where each is in its image. An empty bin has 0 and -1."""
    rois = checked_regions(input, rois)
    channels, rows, columns = input.shape[1:]
    corners = rois[:, 1:] * spatial_scale
    corners = corners.trunc() + (2 * corners.frac()).trunc()  # Halves go away from zero.
    left, right = bin_edges(corners[:, 0], corners[:, 2], width, columns)
    top, bottom = bin_edges(corners[:, 1], corners[:, 3], height, rows)
    table, origins = pixel_rows(input, input.dtype), rois[:, 0].long() * (rows * columns)
    places = origins.new_empty(len(rois), height * width, channels)
    for k in range(len(rois)):
        down, across = bin_pixels(top[k], bottom[k]), bin_pixels(left[k], right[k])
        pixels = (down[:, None, :, None] * columns + across[:, None]).reshape(height * width, -1)
        pixels += origins[k]
        places[k] = pixels.gather(1, table.detach()[pixels].max(1).indices)
    shape = (len(rois), height, width, channels)
    output = table.gather(0, places.flatten(0, 1)).view(shape).permute(0, 3, 1, 2).contiguous()
    found = (places.int() - origins.int()[:, None, None]).view(shape).permute(0, 3, 1, 2)
    is_empty = (bottom <= top)[:, None, :, None] | (right <= left)[:, None, None, :]
    return output.masked_fill(is_empty, 0), found.contiguous().masked_fill_(is_empty, -1)


def roi_pool_backward(
    grad: torch.Tensor,
    rois: torch.Tensor,
    argmax: torch.Tensor,
    spatial_scale: float,
    height: int,
    width: int,
    *shape: int,
) -> torch.Tensor:
    """The gradient of an input of that shape."""
    result = grad.new_zeros(shape)
    planes = rois[:, :1].long() * shape[1] + torch.arange(shape[1], device=grad.device)
    places = planes[:, :, None, None] * (shape[2] * shape[3]) + argmax
    result.view(-1).index_add_(0, places[argmax >= 0], grad[argmax >= 0])
    return result
