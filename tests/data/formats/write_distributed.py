"""Writes distributed/<release>/: a checkpoint that two ranks saved with torch's own writer.

Usage: python write_distributed.py, in the folder tests/data/formats (torch 2.1 and later).
"""
import os
import tempfile

import torch


def whole():
    """The state before it is sharded."""
    def counting(*shape):
        return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).reshape(shape)

    model = {
        "rows.weight": counting(5, 3),
        "columns.weight": counting(2, 3, 4).bfloat16(),
        "short": counting(1, 2).long(),
        "transposed": counting(3, 4).t(),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 2),
    }
    groups = [{"lr": 0.1, "betas": (0.9, 0.99), "moment": counting(2)}]
    return {"model": model, "optimizer": {"groups": groups}, "step": 7, "name": "run"}


def save(rank, meeting):
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed._tensor import DeviceMesh, Shard, distribute_tensor

    dist.init_process_group("gloo", init_method="file://" + meeting, rank=rank, world_size=2)
    mesh, state = DeviceMesh("cpu", [0, 1]), whole()
    for name, axis in [("rows.weight", 0), ("columns.weight", 1), ("short", 0)]:
        tensor = state["model"][name]
        if name == "short" and torch.__version__.startswith("2.1."):
            continue  # It cannot leave a rank without rows.
        # gloo cannot scatter bfloat16 in every release.
        state["model"][name] = distribute_tensor(tensor.float(), mesh, [Shard(axis)]).to(tensor.dtype)
    folder = os.path.join("distributed", torch.__version__.split("+")[0].split(".post")[0])
    write = getattr(dcp, "save", None) or dcp.save_state_dict
    write(state, storage_writer=dcp.FileSystemWriter(folder))
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(save, (os.path.join(scratch, "meeting"),), nprocs=2)
