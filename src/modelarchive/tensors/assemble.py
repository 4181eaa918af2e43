"""Builds a torch tensor of each layout from its storage or parts."""

from __future__ import annotations

from typing import Any

import torch

from modelarchive.graph.nodes import Tensor


def strided(node: Tensor, dtype: torch.dtype, storage: torch.UntypedStorage) -> torch.Tensor:
    tensor = torch.empty(0, dtype=dtype, device=storage.device)
    tensor.set_(storage, node.offset, node.shape, node.strides)
    if node.options:
        if node.options.get("conj"):
            tensor = tensor.conj().detach()
        if node.options.get("neg"):
            tensor = torch._neg_view(tensor).detach()
    return tensor


def quantized(
    node: Tensor, dtype: torch.dtype, storage: torch.UntypedStorage, parts: dict[str, torch.Tensor]
) -> torch.Tensor:
    options: Any = node.options
    if parts:
        if not len(parts["scales"]) == len(parts["zero_points"]) == node.shape[options["axis"]]:
            raise ValueError("it does not have one scale and zero point for each channel")
        tensor = torch._empty_per_channel_affine_quantized(
            [0] * len(node.shape),
            scales=parts["scales"],
            zero_points=parts["zero_points"],
            axis=options["axis"],
            dtype=dtype,
            device=storage.device,
        )
    else:
        tensor = torch._empty_affine_quantized(
            [0],
            scale=options["scale"],
            zero_point=options["zero_point"],
            dtype=dtype,
            device=storage.device,
        )
    return tensor.set_(storage, node.offset, node.shape, node.strides)


def from_parts(node: Tensor, parts: list[torch.Tensor]) -> torch.Tensor:
    """Indices are checked, since torch's kernels read wherever they point."""
    if node.layout == "mkldnn":
        return parts[0].to_mkldnn()
    if node.layout == "nested":
        return _nested(*parts)
    checked = not parts[0].is_meta
    if node.layout == "sparse_coo":
        coalesced = bool((node.options or {}).get("coalesced"))
        return torch.sparse_coo_tensor(
            parts[0],
            parts[1],
            node.shape,
            device=parts[1].device,
            is_coalesced=coalesced,
            check_invariants=checked,
        )
    return _compressed(node, checked, *parts)


def _compressed(
    node: Tensor, checked: bool, starts: torch.Tensor, indices: torch.Tensor, values: torch.Tensor
) -> torch.Tensor:
    def build(indices: torch.Tensor, check: bool) -> torch.Tensor:
        layout = getattr(torch, node.layout)
        return torch.sparse_compressed_tensor(
            starts,
            indices,
            values,
            node.shape,
            layout=layout,
            device=values.device,
            check_invariants=check,
        )

    try:
        return build(indices, checked)
    except RuntimeError as error:
        # torch's own products leave indices unsorted, so order is not demanded; bounds are.
        if "sorted and distinct" not in str(error):
            raise
    axis = starts.dim() - 1 + (node.layout in ("sparse_csr", "sparse_bsr"))
    block = values.shape[axis + 1] if node.layout in ("sparse_bsr", "sparse_bsc") else 1
    ordered = (starts.diff() >= 0).all() and (starts[..., 0] == 0).all()
    inside = (indices >= 0).all() and (indices < node.shape[axis] // block).all()
    if not (ordered and inside and (starts[..., -1] == indices.shape[-1]).all()):
        raise ValueError("its indices point outside it")
    return build(indices, False)


def _nested(
    values: torch.Tensor, sizes: torch.Tensor, strides: torch.Tensor, offsets: torch.Tensor
) -> torch.Tensor:
    sizes, strides, offsets = sizes.cpu(), strides.cpu(), offsets.cpu()
    for size, stride, offset in zip(
        sizes.tolist(), strides.tolist(), offsets.tolist(), strict=True
    ):
        values.as_strided(size, stride, values.storage_offset() + offset)
    return torch._nested_view_from_buffer(values, sizes, strides, offsets).detach()
