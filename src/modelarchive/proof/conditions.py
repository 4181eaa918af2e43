"""What a call's outputs depend on beside the model: seeds and devices."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from modelarchive.releases import release_numbers

_SEED = 0


def _random_states(on_mps: bool) -> list[Any]:
    legacy: Any = np.random.get_state()
    accelerators = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    accelerators += [torch.mps.get_rng_state()] if on_mps else []
    torch_states = [state.tolist() for state in (torch.get_rng_state(), *accelerators)]
    return [random.getstate(), legacy[1].tobytes(), legacy[2:], torch_states]


@contextmanager
def seeded(devices: list[str]) -> Iterator[Callable[[], bool]]:
    """Fix the global seeds for a while. Yields a test of whether anything has been drawn."""
    on_mps = "mps" in devices
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        random.seed(_SEED)
        np.random.seed(_SEED)
        # torch.manual_seed would also seed accelerators that are yet to start, for good.
        torch.default_generator.manual_seed(_SEED)
        if torch.cuda.is_initialized():
            undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            torch.cuda.manual_seed_all(_SEED)
        if on_mps:
            undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(_SEED)
        start = _random_states(on_mps)
        yield lambda: _random_states(on_mps) != start


def devices_of(values: list[Any]) -> list[str]:
    """The kinds of device that a call runs on. An accelerator's model sets its own precision."""
    devices = {value.device for value in values if isinstance(value, torch.Tensor)}
    names = {torch.cuda.get_device_name(d) if d.type == "cuda" else d.type for d in devices}
    return sorted(names - {"cpu"}) or ["cpu"]


def random_libraries() -> dict[str, str]:
    return {"torch": str(torch.__version__), "numpy": np.__version__}


def unmatched(record: dict[str, Any], devices: list[str], drew: bool) -> str | None:
    """Why a replay here may differ from `record` through no fault of the model."""
    if record["devices"] is not None and record["devices"] != devices:
        return f"it was recorded on {', '.join(record['devices'])} and ran on {', '.join(devices)}"
    if record["devices"] is None:
        return "it draws random numbers, from an unknown seed" if drew else None
    for library, version in random_libraries().items():
        then = (record["random"] or {}).get(library, version)
        if release_numbers(then) != release_numbers(version):
            return f"it draws random numbers, and was recorded with {library} {then}"
    return None
