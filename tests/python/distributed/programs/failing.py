"""The last rank misbehaves. Each rank prints the error that it gets, and how long that took.

usage: failing.py FAULT TIMEOUT [COMMAND THAT CUTS THE LINK...]
"""

import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

fault, timeout = sys.argv[1], timedelta(seconds=float(sys.argv[2]))
backend = os.environ.get("BACKEND", "gloo")
torch.set_default_device("cuda" if backend == "nccl" else "cpu")
dist.init_process_group(backend, timeout=timedelta(minutes=5))
rank, last = dist.get_rank(), dist.get_world_size() - 1
group = dist.new_group(timeout=timeout, group_desc="hasty")
dist.barrier()


def call():
    if fault == "message":
        return dist.send(torch.ones(5), 0, group) if rank == last else dist.recv(torch.ones(4), last, group)
    if fault == "split":
        counts = [1 + (rank == last)] * (last + 1)
        return dist.all_to_all_single(torch.ones(last + 1), torch.ones(sum(counts)), None, counts, group)
    if rank == last and fault == "kind":
        return dist.broadcast(torch.ones(4), 0, group)
    is_odd = rank == last
    tensor = torch.ones(
        4 + (is_odd and fault == "size"), dtype=torch.int32 if is_odd and fault == "dtype" else None
    )
    dist.all_reduce(tensor, group=group)
    return tensor


if rank == last:
    time.sleep(0.2)  # The others must have left the barrier.
    if fault in ("killed", "stopped"):
        os.kill(os.getpid(), signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    elif fault == "raised":
        raise ValueError("a fault of the program")
    elif fault == "late":
        time.sleep(600)
    elif fault == "cut":
        subprocess.run(sys.argv[3:], check=True)
if fault == "cut":
    time.sleep(0.5)

for attempt in (torch.compile(call) if rank == 1 else call, call):
    try:
        attempt()
    except RuntimeError as error:
        print(f"error: {error}", flush=True)
time.sleep(0.5)  # So that the others hear the cause, not that this rank has left.
