"""Memory and compiling stay bounded. `bench/` has the same jobs at full size."""

import json
from pathlib import Path

import rushlight as torch

BENCH = Path(__file__).parents[2] / "bench"


def peaks(python, job, count):
    run = python(BENCH / "memory_limits.py", job, count)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_a_long_loop_needs_few_plans_and_no_more_memory(python):
    report = peaks(python, "long_loop", 200_000)
    assert report["peak_mb"][-1] <= report["peak_mb"][1] + 16
    assert report["compiles"] <= 8


def test_ever_changing_calls_stop_taking_memory(python):
    report = peaks(python, "changing_structure", 16_000)
    assert report["compiles"] >= 16_000
    assert report["peak_mb"][-1] <= report["peak_mb"][1] + 8
    assert max(report["code_mappings"]) <= 16  # Of a megabyte each. All the code would take over 20.


def test_no_workload_builds_a_plan_after_its_third_step(python):
    script = f"""
import sys, torch
sys.path.insert(0, {str(BENCH / "workloads")!r})
from workloads import WORKLOADS
for name, (job, steps) in WORKLOADS.items():
    step, totals = job(torch.compile, "cpu"), []
    for index in range(min(steps, 10)):
        step(index)
        totals.append(torch.compiler.stats()["compiles"])
    print(name, totals[-1] - totals[2])
"""
    run = python("-m", "rushlight", "-c", script)
    assert run.returncode == 0, run.stderr
    late_plans = dict(map(str.split, run.stdout.splitlines()))
    assert len(late_plans) == 8 and set(late_plans.values()) == {"0"}, late_plans


def test_writes_through_an_ever_longer_chain_of_views_run_in_short_pieces():
    @torch.compile(fullgraph=True)
    def staircase(x):
        for _ in range(len(x)):
            x = x[1:]
            x.add_(1)

    x, before = torch.zeros(3000), torch.compiler.stats()
    staircase(x)
    plans, hits = (torch.compiler.stats()[name] - before[name] for name in ("compiles", "cache_hits"))
    assert x.tolist() == list(range(3000))
    assert plans <= 3 and hits >= 50
