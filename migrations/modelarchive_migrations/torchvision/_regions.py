"""What the operators on regions of interest share."""

import torch


def checked_regions(input: torch.Tensor, rois: torch.Tensor) -> torch.Tensor:
    """The regions in the precision to compute in. They have never had a gradient."""
    if input.dim() != 4 or rois.shape[1:] != (5,):
        raise RuntimeError(
            "Expected an N x C x H x W input and K x 5 regions, "
            f"not {list(input.shape)} and {list(rois.shape)}."
        )
    return rois.detach().to(torch.promote_types(input.dtype, torch.float32))


def pixel_rows(input: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """One row for each pixel of the batch, so that its channels are read together."""
    return input.permute(0, 2, 3, 1).flatten(0, 2).to(dtype).contiguous()
