"""A job: `ranks.py ACTION FOLDER RANK WORLD_SIZE`, where RANK is a number or `all`."""

import argparse
import contextlib
import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

from modelarchive.distributed import ArchiveReader, ArchiveWriter


def whole_state(scale=1):
    return {
        "model": {
            "rows": torch.arange(35.0).view(7, 5) * scale,
            "columns": torch.arange(60.0).view(3, 10, 2).bfloat16() * scale,
            "short": torch.ones(1, 3) * scale,
            "count": torch.tensor(3) * scale,
        },
        "groups": [{"lr": 0.1 * scale, "betas": (0.9, 0.99)}],
        "args": argparse.Namespace(scale=scale),
    }


def sharded(state, mesh):
    for name, dim in {"rows": 0, "columns": 1, "short": 0}.items():
        state["model"][name] = distribute_tensor(state["model"][name], mesh, [Shard(dim)])
    return state


class FailsOnOneRank(ArchiveWriter):
    def write_data(self, plan, planner):
        if dist.get_rank() == 1:
            raise OSError("the disk is full")
        return super().write_data(plan, planner)


def save(folder, mesh):
    dcp.save(sharded(whole_state(5), mesh), storage_writer=ArchiveWriter(f"{folder}/step"))
    dcp.async_save(
        sharded(whole_state(), mesh), storage_writer=ArchiveWriter(f"{folder}/step")
    ).result()
    for target in ("kept", "unfinished"):
        if target == "kept":
            dcp.save(sharded(whole_state(), mesh), storage_writer=ArchiveWriter(f"{folder}/kept"))
        try:
            state = sharded(whole_state(7), mesh)
            dcp.save(state, storage_writer=FailsOnOneRank(f"{folder}/{target}"))
        except dcp.CheckpointException:
            continue
        raise AssertionError("the failure went unnoticed")


def save_with_cached_plans(folder, mesh):
    """The plans stay the same, then the coordinator's alone changes, and then a rank fails."""
    planner = dcp.DefaultSavePlanner(enable_plan_caching=True, dedup_save_to_lowest_rank=True)

    def save_as(writer, scale, **more):
        state = sharded(whole_state(scale), mesh) | (more if dist.get_rank() == 0 else {})
        dcp.save(state, storage_writer=writer(f"{folder}/step"), planner=planner)

    for scale, more in [(3, {}), (2, {}), (1, {"extra": torch.ones(2)})]:
        save_as(ArchiveWriter, scale, **more)
        load(folder, mesh, scale)
    with contextlib.suppress(dcp.CheckpointException):
        save_as(FailsOnOneRank, 7)
    load(folder, mesh)
    save_as(ArchiveWriter, 1)


def load(folder, mesh, scale=1):
    state, wanted = sharded(whole_state(0), mesh), whole_state(scale)
    dcp.load(state, storage_reader=ArchiveReader(f"{folder}/step"))
    for name, tensor in state.pop("model").items():
        whole = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
        assert torch.equal(whole, wanted["model"][name]), name
    assert state == {key: wanted[key] for key in state}


def run(rank, action, folder, size):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    dist.init_process_group("gloo", f"file://{folder}/{action}.store", None, size, rank)
    actions = {"save": save, "save-with-cached-plans": save_with_cached_plans, "load": load}
    actions[action](folder, init_device_mesh("cpu", (size,)))
    dist.barrier()
    dist.destroy_process_group()
    # The mesh keeps gloo's threads alive. One that frees the last collective's tensors while
    # Python is being torn down aborts the process, so the rank leaves without that step.
    os._exit(0)


if __name__ == "__main__":
    action, folder, rank, size = sys.argv[1:]
    if rank == "all":
        # Forked ranks share one import of torch, which is most of their time.
        arguments = (action, folder, int(size))
        torch.multiprocessing.start_processes(run, arguments, int(size), start_method="fork")
    else:
        run(int(rank), action, folder, int(size))
