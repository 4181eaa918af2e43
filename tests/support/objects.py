"""Round trips, and what it means for an object to come back exactly."""

import io

import numpy as np
import torch

import modelarchive


def saved(obj, **options):
    file = io.BytesIO()
    modelarchive.save(obj, file, **options)
    file.seek(0)
    return file


def round_trip(obj, *, compression="zstd", **load_options):
    return modelarchive.load(saved(obj, compression=compression), **load_options)


def storage_bytes(tensor):
    return (
        torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).clone().numpy().tobytes()
    )


def assert_same(got, wanted):
    """Equal in type, layout and bits."""
    assert type(got) is type(wanted)
    if isinstance(wanted, torch.Tensor):
        for trait in ("dtype", "shape", "layout", "device", "requires_grad"):
            assert getattr(got, trait) == getattr(wanted, trait), trait
        if wanted.layout is not torch.strided:
            assert torch.equal(got.to_dense(), wanted.to_dense())
        elif not wanted.is_meta:
            assert (got.stride(), got.storage_offset()) == (
                wanted.stride(),
                wanted.storage_offset(),
            )
            assert storage_bytes(got) == storage_bytes(wanted)
    elif isinstance(wanted, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.hasobject:
            assert_same(got.tolist(), wanted.tolist())
        else:
            assert got.tobytes() == wanted.tobytes()
    elif isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()))
    elif isinstance(wanted, list | tuple):
        assert len(got) == len(wanted)
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    else:
        assert got == wanted or (got != got and wanted != wanted)
