"""Our side of NVIDIA's and AMD's libraries: against their real headers, and on a mock of them."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
HEADERS = ROOT / "build" / "gpu-headers"
COMPILE = ["c++", "-std=c++20", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}"]
VENDORS = {
    "cuda": (12040, ["libcuda.so.1", "libnvrtc.so.12", "libcublas.so.12"]),
    "hip": (60200000, ["libamdhip64.so.6", "libhiprtc.so.6", "librocblas.so.4"]),
}

pytestmark = pytest.mark.skipif(
    os.environ.get("RUSHLIGHT_TEST_DEVICE") == "cuda", reason="the real libraries are being tested"
)


@pytest.mark.parametrize("release", ["cuda", "nccl", "rocm5", "rocm6"])
def test_our_declarations_match_the_real_headers(release):
    if release == "rocm6" and not (HEADERS / release).exists():
        pytest.skip(
            "scripts/install-gpu-headers.sh could not get ROCm 6's headers from Debian's testing suite"
        )
    flags = ["-DCHECK_HIP" if release.startswith("rocm") else f"-DCHECK_{release.upper()}"]
    flags += ["-isystem", HEADERS / release, *["-isystem", HEADERS / "cuda"] * (release == "nccl")]
    subprocess.run(
        [*COMPILE, "-fsyntax-only", *flags, HERE / "vendor_headers.cpp"],
        check=True,
    )


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    library = tmp_path_factory.mktemp("mock") / "mock.so"
    subprocess.run([*COMPILE, "-O1", "-shared", "-fPIC", *HERE.glob("mock_*.cpp"), "-o", library], check=True)
    return library


@pytest.fixture
def installed(mock, tmp_path):
    """The environment of a machine with these libraries."""

    def install(version, names):
        for name in names:
            (tmp_path / name).symlink_to(mock)
        return {
            "LD_LIBRARY_PATH": tmp_path,
            "MOCK_FOLDER": tmp_path,
            "MOCK_VERSION": version,
            "RUSHLIGHT_CACHE_MB": 0,
        }

    return install


@pytest.mark.parametrize(
    ("vendor", "chosen", "dtypes"),
    [
        ("cuda", "not large and not wide", {0, 1, 2, 14}),
        ("hip", "products or replays or streams or scatters", {150, 151, 152, 168}),
    ],
)
def test_on_the_mock(python, installed, tmp_path, vendor, chosen, dtypes):
    (tmp_path / "rocblas").mkdir()
    (tmp_path / "rocblas" / "TensileLibrary_gfx906.dat").touch()
    tests = HERE / "test_devices.py", HERE / "test_routines.py"
    python(
        "-m",
        "pytest",
        "-q",
        "-x",
        "-p",
        "no:cacheprovider",
        *tests,
        "-k",
        chosen,
        RUSHLIGHT_TEST_DEVICE="cuda",
        **installed(*VENDORS[vendor]),
    )
    assert set(map(int, (tmp_path / "products").read_text().split())) == dtypes


@pytest.mark.parametrize(
    ("program", "arguments"), [("collectives.py", ["cuda", "nccl"]), ("failing.py", ["size", 3600])]
)
def test_nccl_on_the_mock(python, installed, tmp_path, program, arguments):
    version, names = VENDORS["cuda"]
    machine = {**installed(version, [*names, "libnccl.so.2"]), "RUSHLIGHT_GPU_LOOPS": "interpreted"}
    launcher = "-m", "rushlight", "-m", "torch.distributed.run", "--nproc-per-node", 3
    programs = ROOT / "tests/python/distributed/programs"
    output = python(*launcher, programs / program, *arguments, BACKEND="nccl", **machine).stdout
    assert output.count("passed" if program == "collectives.py" else "failed on rank") == 3
    assert program == "collectives.py" or output.count("rank 2 called all_reduce (sum) of 5 float32") == 6


PRODUCT = """
import rushlight as t
x = t.ones(9, 9).cuda()
print((x @ x)[0, 0].item(), t.version.cuda, t.version.hip, t.accelerator.current_accelerator())
"""


def test_a_card_that_rocblas_leaves_out_uses_our_kernels(python, installed, tmp_path):
    machine = installed(*VENDORS["hip"])
    assert python("-c", PRODUCT, **machine).stdout == "9.0 None 6.2 cuda\n"
    assert not (tmp_path / "products").exists()
    report = python("-m", "rushlight.info", **machine).stdout
    assert "cuda:1: Mock GPU (gfx906:sramecc+:xnack-)" in report and "has no kernels for gfx906" in report


@pytest.mark.parametrize(
    ("version", "mend"),
    [
        (11080, "pip install nvidia-cuda-nvrtc-cu11"),
        (10020, "too old, at version 10.2; for an NVIDIA GPU, install its driver"),
    ],
)
def test_what_is_missing_is_named_and_the_cpu_goes_on(python, installed, version, mend):
    machine = installed(version, ["libcuda.so.1"])
    assert mend in python("-c", PRODUCT, may_fail=True, **machine).stderr
    assert mend in python("-m", "rushlight.info", **machine).stdout
    assert (
        python("-c", "import rushlight as t; print(t.cuda.is_available(), t.ones(2).sum())", **machine).stdout
        == "False tensor(2.)\n"
    )


def test_a_missing_opencl_driver_is_named(python, tmp_path):
    assert "finds no device: install" in python("-m", "rushlight.info", OCL_ICD_VENDORS=tmp_path).stdout
