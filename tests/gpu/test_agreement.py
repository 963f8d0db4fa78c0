"""The CPU's test programs give the same on the device, and their kernels compile for NVIDIA and AMD.

Compiling a kernel for each of thousands of programs would take an hour on PoCL. So all of them run on the
interpreter, which shares its arithmetic and its plan of threads with generated code, and some run generated.
"""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from rushlight import _C


@pytest.mark.parametrize("part", ["samples", "cases", "programs 0 400"])
def test_interpreted(compare, part):
    compare(*part.split(), RUSHLIGHT_GPU_LOOPS="interpreted")


@pytest.mark.parametrize("part", ["samples 150", "programs 400 404"])
def test_generated(compare, part):
    compare(*part.split(), RUSHLIGHT_GPU_LOOPS="generated")


def joined_sources(folder, suffix):
    """All the kernels as one program. Each file is the same prelude and one kernel."""
    parts = [path.read_text().partition("\ntypedef struct") for path in sorted(folder.glob(f"*{suffix}"))]
    assert len(parts) > 50 and len({prelude for prelude, _, _ in parts}) == 1
    return parts[0][0] + "".join(mark + kernel for _, mark, kernel in parts)


def test_workloads_agree_and_their_kernels_compile_for_both_vendors(compare, tmp_path):
    # These run for long enough to repay PoCL's optimizer.
    compare("workloads", RUSHLIGHT_GPU_SOURCES=tmp_path, RUSHLIGHT_CACHE_MB=0, POCL_EXTRA_BUILD_FLAGS="")
    clang = shutil.which("clang++")
    if clang is None:
        pytest.skip("the workloads agree, but there is no clang++ to compile their kernels for AMD")
    (tmp_path / "all.hip.cpp").write_text(joined_sources(tmp_path, ".hip"))
    command = [
        clang,
        "-x",
        "hip",
        "--offload-arch=gfx906",
        "-nogpulib",
        "-nogpuinc",
        "--cuda-device-only",
        "-O1",
        "-S",
    ]
    with ThreadPoolExecutor() as pool:
        amd = pool.submit(
            subprocess.run, [*command, "all.hip.cpp"], cwd=tmp_path, capture_output=True, text=True
        )
        cuda = joined_sources(tmp_path, ".cu")
        for architecture in ("sm_80", "sm_90"):
            assert _C.compile_source(cuda, architecture).startswith(b"\x7fELF")
    assert amd.result().returncode == 0, amd.result().stderr[:3000]
