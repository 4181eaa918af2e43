"""How batch and instance normalisation track their running statistics."""

import ast
from typing import Any

import torch

from modelarchive.hooks import Meta, Module, import_hook, register_module_loader

_BATCH_NORM = "torch.nn.modules.batchnorm._BatchNorm"


@register_module_loader(_BATCH_NORM, saved_with="torch<0.4.1")
def count_batches(module: Module) -> None:
    """Add `track_running_stats` and the count of batches."""
    if module.is_instance:
        tracks = module.state.setdefault("track_running_stats", True)
        count = torch.tensor(0) if tracks else None
        module.state["_buffers"].setdefault("num_batches_tracked", count)


@register_module_loader(_BATCH_NORM, saved_with="torch<1.6")
def ignore_untracked_stats(module: Module) -> None:
    """Drop statistics that a layer had stopped tracking, and that it would now use."""
    if module.is_instance and not module.state.get("track_running_stats", True):
        buffers = module.state["_buffers"]
        for name in ("running_mean", "running_var"):
            if buffers.get(name) is not None:
                buffers[name] = None


@import_hook(saved_with="torch<1.6", per="module")
def warn_of_untracking(meta: Meta) -> None:
    """Warn where code turns `track_running_stats` off in a layer that has its statistics."""
    if ".track_running_stats" not in meta.module_src or not (source := meta.parse()):
        return
    for node in source.nodes(ast.Assign):
        if ast.unparse(node).endswith(".track_running_stats = False"):
            source.warn(
                node,
                "Turning track_running_stats off made a batch norm evaluate with each batch's "
                "statistics. Saved layers still do, but one that this line changes does not.",
            )


class UnusedStats:
    """Accepts the running statistics that instance normalisation saved, unused, until torch 0.4."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        for name in ("running_mean", "running_var"):
            state_dict.pop(prefix + name, None)
        super()._load_from_state_dict(state_dict, prefix, *args)  # type: ignore[misc]


class InstanceNorm1d(UnusedStats, torch.nn.InstanceNorm1d):
    pass


class InstanceNorm2d(UnusedStats, torch.nn.InstanceNorm2d):
    pass


class InstanceNorm3d(UnusedStats, torch.nn.InstanceNorm3d):
    pass


_INSTANCE_NORMS = {
    f"torch.nn.{cls.__name__}": cls for cls in (InstanceNorm1d, InstanceNorm2d, InstanceNorm3d)
}


def _match_saved_stats(module: Module) -> None:
    """A port may have turned `track_running_stats` on, only to have the saved statistics load."""
    buffers = module.state["_buffers"]
    if "running_mean" not in buffers or buffers.get("num_batches_tracked") is not None:
        return  # It has been saved again by a release that tracks only when asked to.
    if buffers["running_mean"] is not None and module.predates("torch<0.2"):
        if module.state["track_running_stats"]:
            return
        module.warn(
            "torch 0.1 evaluated instance normalisation with its running statistics, and this "
            "layer does not. Give it track_running_stats=True, and pass source_for=."
        )
    module.state["track_running_stats"] = False
    buffers.update(running_mean=None, running_var=None, num_batches_tracked=None)


@register_module_loader(*_INSTANCE_NORMS, saved_with="torch<0.4")
def use_instance_stats(module: Module) -> None:
    """Normalise by each instance's own statistics, in evaluation too."""
    if module.constructions:
        module.target = _INSTANCE_NORMS[module.target]
    elif module.from_state_dict:
        _match_saved_stats(module)
    elif module.is_instance and "track_running_stats" not in module.state:
        # torch 0.1 did use its running statistics, once the layer was out of training mode.
        module.state["track_running_stats"] = module.predates("torch<0.2")
        module.state["_buffers"].setdefault("num_batches_tracked", None)
