"""What Accelerate adds to a model and its optimizer, where a pickle of that fails or is not whole.

A pack's reducers would not do: they make a library a requirement, and the model's outputs rest on
these wrappers' code, which should travel with it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from modelarchive.capture.objects.walker import Reduction, Substitute

#: With it, `Accelerator.prepare` would hand the loaded model back untouched.
_MARK = "_is_accelerate_prepared"

_UNWRAPPED = (
    "What Accelerate wrapped for training is stored without the wrapper, and without a gradient "
    "scaler. Prepare it again after loading."
)
_MIXED_PRECISION = (
    "The model keeps the mixed precision that Accelerate gave it. To store it without, first take "
    "that off with accelerator.unwrap_model(model, keep_fp32_wrapper=False)."
)
_DEVICE_MAP = (
    "The model keeps Accelerate's hooks, and so needs the devices of its device map. To store it "
    "without, first call accelerate.hooks.remove_hook_from_module(model, recurse=True)."
)


def _without_addresses(hook: Any) -> Reduction:
    """It finds tied weights by their address, which another weight may have after loading."""
    maker, args, state, *rest = hook.__reduce_ex__(4)
    return (maker, args, state | {"tied_params_map": None, "tied_params_names": set()}, *rest)


#: By class: how it is stored, and what the report says of that.
_RECIPES: dict[str, tuple[Callable[[Any], Reduction], str]] = {
    # These hold the state of this job's processes.
    "accelerate.optimizer.AcceleratedOptimizer": (lambda w: Substitute(w.optimizer), _UNWRAPPED),
    "accelerate.scheduler.AcceleratedScheduler": (lambda w: Substitute(w.scheduler), _UNWRAPPED),
    # It refuses pickle, which cannot store the closure that it holds.
    "accelerate.utils.operations.ConvertOutputsToFp32": (
        lambda wrapper: (type(wrapper), (wrapper.model_forward,)),
        _MIXED_PRECISION,
    ),
    # It only names the files that hold the weights.
    "accelerate.utils.offload.OffloadedWeightsLoader": (
        lambda weights: Substitute(dict(weights)),
        _DEVICE_MAP,
    ),
    "accelerate.hooks.AlignDevicesHook": (_without_addresses, _DEVICE_MAP),
}


def recipe_for(cls: type) -> tuple[Callable[[Any], Reduction], str] | None:
    """A carried copy's classes count too. Their modules have a prefix."""
    _, package, rest = f"{cls.__module__}.{cls.__qualname__}".rpartition("accelerate.")
    return _RECIPES.get(package + rest)


def unprepared(reduction: Any) -> Any:
    """A module's reduction, without the mark that says that it is prepared for this job."""
    match reduction:
        case (maker, args, dict() as state, *rest) if _MARK in state:
            return (maker, args, {k: v for k, v in state.items() if k != _MARK}, *rest)
    return reduction
