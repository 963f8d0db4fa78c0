"""Trains a GPT data-parallel and sharded, to the weights of one process. It passes on PyTorch too."""

import functools

import gpt
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

STEPS = 6

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
is_ours = "rushlight" in torch.__version__
expected = gpt.trained_alone(STEPS, size)

builders = [
    lambda: DistributedDataParallel(gpt.new_gpt(seed=rank), bucket_cap_mb=0.01),
    lambda: gpt.sharded(gpt.new_gpt()),
]
if size == 4:
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("copies", "shards"))
    builders.append(lambda: gpt.sharded(gpt.new_gpt(), mesh=mesh, reshard_after_forward=False))

for build in builders:
    for turn in range(2 if is_ours else 1):
        model = build()
        step = functools.partial(gpt.take_step, model, gpt.new_optimizer(model))
        # In one job, each rank runs in another way.
        way = ("eager", "compile", "jit", "compiled model")[(rank + 2 * turn) % 4 if is_ours else 0]
        if way == "compiled model":
            model.compile()
        elif way != "eager":
            step = torch.compile(step, fullgraph=True) if way == "compile" else torch.jit(step)
        for number in range(STEPS):
            step(gpt.batch(number, rank))
            if number == 2 and is_ours:
                before = torch.compiler.stats()
        if is_ours:
            after = torch.compiler.stats()
            assert (after["compiles"], after["breaks"]) == (before["compiles"], before["breaks"]), (
                way,
                after,
            )
        torch.testing.assert_close(gpt.whole_state(model), dict(expected), rtol=1e-4, atol=2e-6)

dist.barrier()
dist.destroy_process_group()
print(f"rank {rank} passed")
