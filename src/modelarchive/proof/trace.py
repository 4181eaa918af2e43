"""A small sketch of each submodule's output, to tell where a mismatch starts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from modelarchive.proof.outputs import default_rtol, leaves

_SAMPLES = 64
_MOST_CALLS = 5000


def _sketch(tensor: torch.Tensor) -> torch.Tensor:
    """Evenly spaced elements, and the mean size of each stretch so that none goes unseen."""
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    flat = real.detach().cpu().float().flatten()
    if len(flat) <= 2 * _SAMPLES:
        return flat.clone()
    sizes = flat.abs().nan_to_num(0.0, 0.0)
    means = torch.stack([stretch.mean() for stretch in sizes.tensor_split(_SAMPLES)])
    return torch.cat([flat[torch.arange(_SAMPLES) * (len(flat) - 1) // (_SAMPLES - 1)], means])


class Trace:
    """The calls of submodules, in the order that they return."""

    def __init__(self) -> None:
        #: Each call's submodule, class, output shapes, default tolerance and sketch length.
        self.calls: list[tuple[str, str, list[list[int]], float, int]] = []
        self._sketches: list[torch.Tensor] = []

    @contextmanager
    def watching(self, model: torch.nn.Module) -> Iterator[None]:
        with ExitStack() as undo:
            for name, module in model.named_modules():
                if name and not isinstance(module, torch.jit.ScriptModule):
                    undo.enter_context(module.register_forward_hook(partial(self._note, name)))
            yield

    def _note(self, name: str, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        # Reading an iterator would use it up.
        if len(self.calls) >= _MOST_CALLS or isinstance(output, Iterator):
            return
        tensors = [leaf for _, leaf in leaves(output) if isinstance(leaf, torch.Tensor)]
        shapes, dtypes = [list(t.shape) for t in tensors], [t.dtype for t in tensors]
        self.add(name, type(module).__name__, shapes, dtypes, list(map(_sketch, tensors)))

    def add(
        self,
        name: str,
        cls: str,
        shapes: list[list[int]],
        dtypes: list[torch.dtype],
        sketches: list[torch.Tensor],
    ) -> None:
        """Note a call, by the tensors in its output."""
        if sketches:
            rtol = max(default_rtol(dtype) if dtype.is_floating_point else 0.0 for dtype in dtypes)
            self._sketches.append(torch.cat(sketches))
            self.calls.append((name, cls, shapes, rtol, len(self._sketches[-1])))

    def to_record(self) -> dict[str, Any] | None:
        return {"calls": self.calls, "values": torch.cat(self._sketches)} if self.calls else None

    def first_departure(self, record: dict[str, Any], rtol: float | None) -> str | None:
        """The first submodule whose output is not as in `record`, and by how much."""
        then: dict[str, list[tuple[list[list[int]], torch.Tensor]]] = {}
        sketches = record["values"].cpu().split([call[-1] for call in record["calls"]])
        for (name, _, shapes, *_), sketch in zip(record["calls"], sketches, strict=True):
            then.setdefault(name, []).append((shapes, sketch))
        for (name, cls, shapes, usual_rtol, _), got in zip(self.calls, self._sketches, strict=True):
            if not then.get(name):
                continue
            old_shapes, wanted = then[name].pop(0)
            if shapes != old_shapes or got.shape != wanted.shape:
                return f"{name} ({cls}): its shape is {shapes}, and was {old_shapes}"
            scale = float(wanted.abs().nan_to_num(0.0, 0.0).median()) if len(wanted) else 0.0
            limit = usual_rtol if rtol is None else rtol
            apart = ~torch.isclose(got, wanted, limit, limit * scale, equal_nan=True)
            if apart.any():
                return f"{name} ({cls}), by at least {float((got - wanted)[apart].abs().max()):.3g}"
        return None
