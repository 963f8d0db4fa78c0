"""Trains `gpt_train`'s model on several ranks, each with a batch of its own. bench/distributed.py drives it.

usage: ranks.py speed|memory eager|compile RANKS

The first rank starts the others. It prints a line of JSON when it is ready, and one for each line it reads.
"""

import gc
import json
import os
import resource
import socket
import subprocess
import sys
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from models import Transformer
from torch import nn
from torch.distributed.fsdp import fully_shard

STEPS = 5


def join(size):
    if "RANK" not in os.environ:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(probe.getsockname()[1]), RANK="0")
        for rank in range(1, size):
            own = {**os.environ, "RANK": str(rank)}
            subprocess.Popen([sys.executable, *sys.argv], env=own, stdin=subprocess.DEVNULL)
    dist.init_process_group("gloo", world_size=size)
    return dist.get_rank()


def stepper(model, mode, rank, rows):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    ids = torch.randint(65, (rows, 65), generator=torch.Generator().manual_seed(rank))

    def loss_of(ids):
        return F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())

    loss_of = torch.compile(loss_of) if mode == "compile" else loss_of

    def step():
        optimizer.zero_grad()
        loss_of(ids).backward()
        optimizer.step()

    for _ in range(3):
        step()
    return step


def speed(mode, rank, size):
    model = nn.Sequential(Transformer(65, 64, 128, 4, 4), nn.Linear(128, 65))
    step = stepper(nn.parallel.DistributedDataParallel(model) if size > 1 else model, mode, rank, 12)
    answer = None
    while True:
        if rank == 0:
            print(json.dumps(answer), flush=True)
            sys.stdin.readline()
        dist.barrier()
        step()
        began = time.perf_counter()
        for _ in range(STEPS):
            step()
        answer = (time.perf_counter() - began) / STEPS


def memory(mode, rank, size):
    """With 38 million parameters, made on the meta device so that no rank ever has them all."""
    with torch.device("meta"):
        model = nn.Sequential(Transformer(65, 64, 512, 8, 12), nn.Linear(512, 65))
    if size > 1:
        for block in model[0].blocks:
            fully_shard(block)
        fully_shard(model)
    for parameter in model.to_empty(device="cpu").parameters():
        nn.init.normal_(parameter, std=0.02)
    step = stepper(model, mode, rank, 1)
    gc.collect()
    if rank == 0:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        print(json.dumps({"held": torch._C.memory_stats()["in_use"], "peak": peak}), flush=True)
    del step


if __name__ == "__main__":
    measure, mode, size = {"speed": speed, "memory": memory}[sys.argv[1]], sys.argv[2], int(sys.argv[3])
    torch.set_num_threads(1)
    torch.manual_seed(0)
    measure(mode, join(size), size)
