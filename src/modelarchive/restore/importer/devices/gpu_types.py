"""Stand-ins for the legacy types, such as `torch.cuda.FloatTensor`."""

from __future__ import annotations

import copy
import copyreg
from typing import Any

import torch

from modelarchive.restore.importer.devices.whereabouts import Whereabouts


class GpuType(type):
    """Makes its tensors where the model is. Saving stores the real type."""

    real: Any
    whereabouts: Whereabouts

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("device", None)
        is_a_view = len(args) == 1 and isinstance(args[0], torch.Tensor)
        made = args[0] if is_a_view else on_the_cpu(cls.real)(*args, **kwargs)
        # The CPU's type shares an array's memory, which a GPU's could not.
        return made.to(cls.whereabouts.target("cuda"), copy=not is_a_view)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)

    def __eq__(cls, other: object) -> bool:
        return cls.real is real_value(other)

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __repr__(cls) -> str:
        return repr(cls.real)


def stand_in_for(real: Any, whereabouts: Whereabouts) -> GpuType:
    # torch reads a type by its name, so a library that is given this one takes it for the CPU's.
    name = f"torch.{'sparse.' * real.is_sparse}{real.__name__}"
    return GpuType(name, (), {"real": real, "whereabouts": whereabouts})


def real_value(value: Any) -> Any:
    return value.real if type(value) is GpuType else value


def is_gpu_type(value: Any) -> bool:
    return type(value) is type(torch.FloatTensor) and value.is_cuda


def on_the_cpu(real: Any) -> Any:
    return getattr(torch.sparse if real.is_sparse else torch, real.__name__)


def _reduce(stand_in: GpuType) -> tuple[Any, ...]:
    """Plain pickle gets the type that works here. A class's copy is the class itself."""
    is_on_a_gpu = stand_in.whereabouts.is_on_a_gpu()
    return copy.copy, (stand_in.real if is_on_a_gpu else on_the_cpu(stand_in.real),)


copyreg.pickle(GpuType, _reduce)
