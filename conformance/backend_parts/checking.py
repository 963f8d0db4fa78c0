"""What the checks of the backend share."""

import sys
import time
import traceback

import torch
from torch.utils._pytree import tree_leaves

from rushlight.compiler import backend_stats

# Of the largest expected magnitude.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def assert_agree(ours, theirs, what="a result", scale=0.0):
    """`scale` is the least magnitude to measure errors against, for what may cancel to nearly nothing."""
    ours, theirs = tree_leaves(ours), tree_leaves(theirs)
    assert len(ours) == len(theirs), f"{what}: {len(ours)} values, not {len(theirs)}"
    for got, want in zip(ours, theirs):
        allowed = 0.0
        if isinstance(want, torch.Tensor) and want.is_floating_point() and want.numel():
            largest = want.detach().nan_to_num(0, 0, 0).abs().max().item()
            allowed = TOLERANCES[want.dtype] * max(largest, scale)
        torch.testing.assert_close(
            got, want, rtol=0, atol=allowed, equal_nan=True, msg=lambda text: f"{what}: {text}"
        )


def run_cases(cases):
    """Runs those that the command line names, or all, and exits."""
    failed = False
    for name in sys.argv[1:] or cases:
        torch.manual_seed(0)
        torch._dynamo.reset()
        began, before = time.perf_counter(), backend_stats()
        try:
            cases[name]()
        except Exception:
            failed = True
            print(f"FAIL {name}\n{traceback.format_exc()}", flush=True)
        else:
            ours = backend_stats()["compile_seconds"] - before["compile_seconds"]
            print(
                f"ok   {name}: {time.perf_counter() - began:.1f} s, {ours:.2f} of them ours to compile",
                flush=True,
            )
    sys.exit(failed)
