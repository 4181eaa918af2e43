"""The operator with which layers gave a result for an empty batch, until torchvision 0.9."""

import torch


def new_empty_tensor(input: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """The sum of no elements keeps the result in the autograd graph."""
    return input.new_zeros(shape) + input.flatten()[:0].sum(dtype=input.dtype)
