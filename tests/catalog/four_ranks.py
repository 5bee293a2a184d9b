"""What each of four ranks runs under torchrun, for test_jobs.py."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed._shard.sharded_tensor import Shard as LocalShard
from torch.distributed._shard.sharded_tensor import init_from_local_shards
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

import tensorboard_plugin_tensorview as tv

writer = tv.Writer(sys.argv[1])
rank = int(os.environ["RANK"])
dist.init_process_group("gloo", sys.argv[2], rank=rank, world_size=4)
line = init_device_mesh("cpu", (4,))
square = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
whole = torch.arange(35.0).reshape(5, 7)


def layer():
    linear = torch.nn.Linear(7, 10, bias=False)
    linear.weight.data = torch.arange(70.0).reshape(10, 7)
    return linear


values = {
    "rows": distribute_tensor(whole, line, [Shard(0)]),
    "columns": distribute_tensor(whole.bfloat16(), line, [Shard(1)]),
    "tiles": distribute_tensor(whole, square, [Shard(1), Shard(0)]),
    "twice": distribute_tensor(whole, square, [Shard(1), Shard(1)]),
    "hybrid": distribute_tensor(whole, square, [Replicate(), Shard(0)]),
    "replicated": distribute_tensor(whole, line, [Replicate()]),
    "sum": DTensor.from_local(whole * rank, line, [Partial()]),
    "mean": DTensor.from_local(
        torch.full((3 - rank % 2, 7), float(rank)), square, [Partial("avg"), Shard(0)], shape=(5, 7), stride=(7, 1)
    ),
    "fsdp": fully_shard(layer(), mesh=line).weight,
    "fsdp over tp": fully_shard(
        parallelize_module(layer(), square["tensor"], ColwiseParallel()), mesh=square["data"]
    ).weight,
    "legacy": init_from_local_shards(
        [LocalShard.from_tensor_and_offsets(whole[rank : rank + 1], [rank, 0], rank)], 4, 7
    ),
    "own": torch.tensor(rank),
}
# With the group gone, any collective call would fail.
dist.barrier()
dist.destroy_process_group()
writer.add("x", values, 0)
writer.add("labelled", values["rows"], 0, axes=["token", None], labels={"token": list("abcde")})
if rank != 1:
    writer.add("x", values, 1)
writer.close()
