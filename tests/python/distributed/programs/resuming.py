"""Trains a sharded GPT from its last checkpoint up to a step, and compares it with one process.

usage: resuming.py FOLDER STEPS [STEP AT WHICH A RANK IS KILLED]
"""

import os
import signal
import sys

import gpt
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

SHARES = 6  # The whole batch is the same at each world size.

folder, steps, fatal = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
is_resumed = os.path.exists(os.path.join(folder, ".metadata"))
model = gpt.sharded(gpt.new_gpt(seed=int(is_resumed)))
optimizer = gpt.new_optimizer(model)


class Progress:
    step = 0

    def state_dict(self):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "step": self.step}

    def load_state_dict(self, state):
        set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        self.step = state["step"]


progress = Progress()
if is_resumed:
    dcp.load({"progress": progress}, checkpoint_id=folder)
print(f"rank {rank} starts at step {progress.step}")
step = torch.compile(gpt.take_step)
while progress.step < steps:
    if fatal == [str(progress.step)] and rank == size - 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os.kill(os.getpid(), signal.SIGKILL)
    step(model, optimizer, *(gpt.batch(progress.step, share) for share in range(rank, SHARES, size)))
    progress.step += 1
    if progress.step % 2 == 0:
        dcp.save({"progress": progress}, checkpoint_id=folder)

torch.testing.assert_close(
    gpt.whole_state(model), dict(gpt.trained_alone(steps, SHARES)), rtol=1e-4, atol=2e-6
)
print(f"rank {rank} passed")
