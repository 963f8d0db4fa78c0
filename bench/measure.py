"""Serves `turns.Contender`: runs a workload's first round at once, and then a timed round at each turn.

The arguments are the workload, the mode (eager, compile, jit, backend, onnx or jax) and
optionally the device.
"""

from __future__ import annotations

import gc
import json
import resource
import sys
import time
from pathlib import Path
from typing import Any, Callable

sys.path.insert(0, str(Path(__file__).with_name("workloads")))

import torch
import wider
import workloads
from run import timed_round


def start(name: str, mode: str, device: str = "cpu") -> tuple[Callable[[int], Any], int]:
    job, steps = {**workloads.WORKLOADS, **wider.WORKLOADS}[name]
    torch.manual_seed(0)
    if mode == "jax":
        import on_jax

        return getattr(on_jax, name)(), steps
    if mode == "onnx":
        import on_onnx_runtime

        return job(on_onnx_runtime.Exported, "cpu"), steps
    if mode == "backend":
        return job(lambda f: torch.compile(f, backend="rushlight"), device), steps
    if mode == "jit":
        step = job(torch.jit, device)
        is_whole = not name.endswith("_train")  # Otherwise a backward pass and an update follow.
        return step if is_whole else torch.jit(step), steps
    return job(torch.compile if mode == "compile" else lambda f: f, device), steps


def backend_costs(first_s: float, import_s: float) -> dict[str, Any]:
    """Our part of the first round. Importing is in it, since a user's first call would do that."""
    stats = sys.modules["rushlight"].compiler.backend_stats()
    ours = stats["compile_seconds"] + import_s
    return {"first_s": first_s + import_s, "backend_s": ours, "fallbacks": list(stats["fallbacks"])}


def import_backend() -> float:
    import torch._dynamo.backends.common  # noqa: F401

    gc.collect()  # Otherwise the collection that PyTorch's imports have made due falls among ours.
    began = time.perf_counter()
    import rushlight._torch_backend.program  # noqa: F401

    return time.perf_counter() - began


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    import_s = import_backend() if sys.argv[2] == "backend" else 0
    step, steps = start(*sys.argv[1:])
    first, results = timed_round(step, 0, steps)
    values = [part.abs().mean().item() for r in results[:3] for part in (r, r.flatten()[:4])]
    costs = backend_costs(first, import_s) if import_s else {"first_s": first}
    print(json.dumps({**costs, "values": values}), file=answers, flush=True)
    for turn, _ in enumerate(sys.stdin, 1):
        seconds = timed_round(step, turn * steps, steps)[0]
        report = {"round_s": seconds, "step_ms": 1000 * seconds / steps}
        report["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        if torch.__name__ == "rushlight":
            report["compile_seconds"] = torch.compiler.stats()["compile_seconds"]
        print(json.dumps(report), file=answers, flush=True)


if __name__ == "__main__":
    main()
