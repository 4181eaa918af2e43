"""Parallel wrappers remember the GPUs that they ran on."""

from itertools import chain
from typing import Any

import torch

from modelarchive.hooks import Module, register_module_loader


def forget_absent_devices(wrapper: Any, inputs: Any) -> None:
    """Before a `DataParallel` runs: use only the GPUs that exist, and none if it has left them."""
    if wrapper.device_ids:
        first = next(chain(wrapper.module.parameters(), wrapper.module.buffers()), None)
        home = wrapper.src_device_obj
        if (
            home.type != "cuda"
            or not torch.cuda.is_available()
            or (first is not None and first.device != home)
        ):
            wrapper.device_ids = []
        elif home.index not in (None, wrapper.device_ids[0]):
            wrapper.device_ids, wrapper.output_device = [home.index], home.index
        else:
            present = range(torch.cuda.device_count())
            wrapper.device_ids = [index for index in wrapper.device_ids if index in present]
            if wrapper.output_device not in present:
                wrapper.output_device = home.index


@register_module_loader("torch.nn.DataParallel", revision=2)
def run_anywhere(module: Module) -> None:
    """Let the wrapper run on a machine with fewer GPUs, or none."""
    state = module.state
    if module.is_instance and state.get("device_ids"):
        if "src_device_obj" not in state:
            state["src_device_obj"] = torch.device("cuda", state["device_ids"][0])
        state.setdefault("dim", 0)
        hooks = state.setdefault("_forward_pre_hooks", {})
        hooks.setdefault("forget_absent_devices", forget_absent_devices)


@register_module_loader("torch.nn.parallel.DistributedDataParallel", saved_with="torch<2")
def leave_process_group(module: Module) -> None:
    """Replace a distributed wrapper, which cannot load without its processes, by a local one."""
    if module.is_instance and module.class_name.startswith("torch."):
        kept = {"training", *vars(torch.nn.Module())}
        for name in set(module.state) - kept:
            del module.state[name]
        module.state["device_ids"] = []
        module.target = "torch.nn.DataParallel"
