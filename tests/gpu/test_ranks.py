"""Ranks on GPUs, whose compiles are really slow."""

import re
import signal
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "python/distributed"))
import jobs

PROGRAM = Path(__file__).with_name("uneven.py")


@pytest.fixture
def run(device, tmp_path):
    """Gives each rank's exit status and output. Each has the caches that `names` gives it."""
    if device.type != "opencl":
        pytest.skip("only OpenCL's compiler is sure to take longer than the timeout")

    def run(names, *arguments, **variables):
        def caches(rank):
            return {
                "RUSHLIGHT_CACHE_DIR": tmp_path / names[rank],
                "POCL_CACHE_DIR": tmp_path / f"{names[rank]}.pocl",
            }

        with jobs.ranks(len(names), PROGRAM, device, *arguments, own=caches, **variables) as processes:
            outputs = list(map(jobs.output_of, processes))
            return [process.returncode for process in processes], outputs

    return run


def compiled(outcome):
    """How many kernels each rank made, and for how many seconds it compiled."""
    statuses, outputs = outcome
    assert not any(statuses), outputs
    found = [re.search(r"compiled (\d+) in (\S+) s", output).groups() for output in outputs]
    return [(int(count), float(seconds)) for count, seconds in found]


def test_a_cold_rank_stretches_the_timeout_and_kernels_are_compiled_once(run, tmp_path, python):
    shared = compiled(run(["warm", "other"]))
    alone = {"RUSHLIGHT_SHARE_KERNELS": 0}
    warm, cold = compiled(run(["warm", "cold"], RUSHLIGHT_TRACE=tmp_path / "trace", **alone))
    assert cold[1] - warm[1] > 1, "the compile is too quick to show anything"
    assert sum(count for count, _ in shared) - 2 * warm[0] == cold[0] - warm[0] > 0
    python("-m", "rushlight.report", tmp_path / "trace", "-o", tmp_path / "report.html")
    assert "for rank 1, which was compiling for" in (tmp_path / "report.html").read_text()

    statuses, outputs = run(["warm", "colder"], RUSHLIGHT_COMPILE_GRACE=0, **alone)
    assert all(statuses)
    for output in outputs:
        assert "rank 1 is alive but has not made the matching call within the timeout of 1 s" in output
        assert "RUSHLIGHT_COMPILE_GRACE allows 0 s" in output


def test_another_rank_takes_over_from_one_that_dies_compiling(run):
    statuses, outputs = run(["first", "second"], 0)
    assert statuses == [-signal.SIGALRM, 0], outputs


def test_collectives_reach_a_gpu_through_the_host(device):
    output = jobs.launch(2, "collectives.py", device, RUSHLIGHT_GPU_LOOPS="interpreted").stdout
    assert output.count("passed") == 2
