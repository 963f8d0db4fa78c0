"""Starts the programs of these tests as jobs."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
PYTHON = [sys.executable, "-m", "rushlight"]
LAUNCHER = [*PYTHON, "-m", "torch.distributed.run"]
PATIENCE = 600


def environment(variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(ranks, program, *arguments, flags=(), may_fail=False, **variables):
    command = [*LAUNCHER, "--nproc-per-node", ranks, *flags, PROGRAMS / program, *arguments]
    run = subprocess.run(
        list(map(str, command)), env=environment(variables), capture_output=True, text=True, timeout=PATIENCE
    )
    assert may_fail or run.returncode == 0, run.stdout[-3000:] + run.stderr[-9000:]
    return run


@contextlib.contextmanager
def started(commands, variables):
    """Processes, none of which outlives the block. Each has its own environment variables."""
    with contextlib.ExitStack() as stack:
        processes = []
        for command, own in zip(commands, variables):
            process = subprocess.Popen(
                list(map(str, command)),
                env=environment(own),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def ranks(count, program, *arguments, own=lambda rank: {}, **variables):
    """Without the launcher, which would end the survivors of a failure."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": count, "OMP_NUM_THREADS": 1}
    return started(
        [[*PYTHON, PROGRAMS / program, *arguments]] * count,
        [{**job, "RANK": rank, **variables, **own(rank)} for rank in range(count)],
    )


def output_of(process):
    return process.communicate(timeout=PATIENCE)[0]


def wait_until(is_so):
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)
