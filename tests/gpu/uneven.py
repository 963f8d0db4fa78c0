"""Data-parallel steps on a GPU under a timeout of one second. Each rank says what it compiled.

usage: uneven.py DEVICE [RANK THAT DIES WHILE IT COMPILES]
"""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

device, doomed = sys.argv[1], sys.argv[2:]
torch.empty(0, device=device)
dist.init_process_group("gloo", timeout=timedelta(minutes=10))
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
layers = [nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4), nn.Softmax(-1)]
model, x = nn.Sequential(*layers).to(device), torch.randn(5, 8).to(device)


def alone():
    """The other rank waits for the kernels that this one has claimed, and must then take over."""
    if doomed == [str(rank)]:
        # No Python runs during a compile, so the alarm's default action ends the process.
        dist.barrier()
        signal.setitimer(signal.ITIMER_REAL, 0.5)
    else:
        dist.barrier()
        time.sleep(0.2)
    torch.compile(lambda: model(x).square().sum().backward())()
    return model[0].weight.grad


def together():
    hasty = dist.new_group(timeout=timedelta(seconds=1))
    parallel = nn.parallel.DistributedDataParallel(model, process_group=hasty, init_sync=False)
    step = torch.compile(lambda: parallel(x).square().sum().backward(), fullgraph=True)
    for _ in range(2):
        model.zero_grad()
        step()
    return model[0].weight.grad


found = (alone if doomed else together)().cpu()
model.cpu().zero_grad()
model(x.cpu()).square().sum().backward()
torch.testing.assert_close(found, model[0].weight.grad, rtol=1e-4, atol=1e-6)
totals = torch.compiler.stats()
os.write(1, f"compiled {totals['kernels']} in {totals['compile_seconds']:.2f} s\n".encode())
