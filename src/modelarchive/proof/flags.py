"""torch's process-wide settings that change what a model computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any

import torch

#: Under `torch.backends`. Setting one may change those after it, and never those before it.
_BACKEND_FLAGS = (
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "mkldnn.enabled",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cudnn.allow_tf32",
    "fp32_precision",
    "cudnn.fp32_precision",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "cuda.matmul.fp32_precision",
    "mkldnn.matmul.fp32_precision",
    "mkldnn.conv.fp32_precision",
    "mkldnn.rnn.fp32_precision",
)
_MATMUL_FLAGS = ("cuda.matmul.fp32_precision", "mkldnn.matmul.fp32_precision")


def _get(flag: str) -> Any:
    """None if this torch lacks the flag, or refuses to say because a newer one contradicts it."""
    try:
        return reduce(getattr, flag.split("."), torch.backends)
    except (AttributeError, AssertionError, RuntimeError):
        return None


def _set_backends(wanted: Mapping[str, Any]) -> None:
    for flag in _BACKEND_FLAGS:
        *path, name = flag.split(".")
        value = wanted.get(flag)
        # A precision of "none" follows its parent, which is most likely how it got its value.
        for attempt in ("none", value) if name == "fp32_precision" else (value,):
            if value is not None and _get(flag) not in (None, value):
                setattr(reduce(getattr, path, torch.backends), name, attempt)


def _matmul_precision() -> str:
    # torch refuses to say while a backend's own flag contradicts the answer.
    backends = {flag: _get(flag) for flag in _MATMUL_FLAGS}
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:
        _set_backends(dict.fromkeys(backends, "ieee"))
        return torch.get_float32_matmul_precision()
    finally:
        _set_backends(backends)


def _autocast_dtypes() -> dict[str, torch.dtype]:
    if hasattr(torch, "get_autocast_dtype"):
        kinds = filter(torch.is_autocast_enabled, ("cpu", "cuda"))
        return {kind: torch.get_autocast_dtype(kind) for kind in kinds}
    states = {
        "cpu": (torch.is_autocast_cpu_enabled(), torch.get_autocast_cpu_dtype()),
        "cuda": (torch.is_autocast_enabled(), torch.get_autocast_gpu_dtype()),
    }
    return {kind: dtype for kind, (enabled, dtype) in states.items() if enabled}


def current_precision() -> dict[str, Any]:
    return {
        "default_dtype": torch.get_default_dtype(),
        "float32_matmul": _matmul_precision(),
        "autocast": _autocast_dtypes(),
        "backends": {flag: value for flag in _BACKEND_FLAGS if (value := _get(flag)) is not None},
    }


def _set(flags: Mapping[str, Any]) -> None:
    torch.set_default_dtype(flags["default_dtype"])
    backends = flags.get("backends", {})
    if _MATMUL_FLAGS[0] not in backends or flags["float32_matmul"] != _matmul_precision():
        torch.set_float32_matmul_precision(flags["float32_matmul"])
    _set_backends(backends)


def _undo_other_settings(undo: ExitStack) -> None:
    """Settings that are not recorded, and that a `forward` may still change."""
    cuda, quantized = torch.backends.cuda, torch.backends.quantized
    settings: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
        (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
        (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        (torch.get_num_threads, torch.set_num_threads),
        (cuda.flash_sdp_enabled, cuda.enable_flash_sdp),
        (cuda.mem_efficient_sdp_enabled, cuda.enable_mem_efficient_sdp),
        (cuda.math_sdp_enabled, cuda.enable_math_sdp),
        (partial(getattr, quantized, "engine"), partial(setattr, quantized, "engine")),
    ]
    for get, put in settings:
        undo.callback(_put_back, get, put, get())


def _put_back(get: Callable[[], Any], put: Callable[[Any], object], value: Any) -> None:
    if get() != value:
        put(value)


@contextmanager
def precision(flags: Mapping[str, Any]) -> Iterator[None]:
    """Run under `flags`. The caller's come back afterwards, even if the model set some itself."""
    callers = current_precision()
    with ExitStack() as undo:
        undo.callback(_set, callers)
        _undo_other_settings(undo)
        _set(flags)
        for kind in {*flags["autocast"], *callers["autocast"]}:
            if kind == "cpu" or torch.cuda.is_available():
                dtype = flags["autocast"].get(kind)
                undo.enter_context(torch.autocast(kind, dtype, enabled=dtype is not None))
        yield
