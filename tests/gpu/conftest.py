"""These tests run on the device that RUSHLIGHT_TEST_DEVICE names: by default OpenCL's, which may be PoCL."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight as torch

HERE = Path(__file__).parent
DEVICE = os.environ.get("RUSHLIGHT_TEST_DEVICE", "opencl")

# PoCL's optimizer takes up to 30 s for one kernel, which a test then runs for milliseconds.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")
os.environ.setdefault("POCL_DEVICES", "pthread pthread")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("RUSHLIGHT_REMOTE_CACHE", raising=False)
        yield


@pytest.fixture
def device():
    return torch.empty(0, device=DEVICE).device


@pytest.fixture
def gpu(device):
    """The module that manages the device."""
    return getattr(torch, device.type)


@pytest.fixture
def python(tmp_path):
    """Runs this Python with some arguments, and with keywords as environment variables. It must succeed."""

    def run(*arguments, may_fail=False, **variables):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **{name: str(value) for name, value in variables.items()}},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert may_fail or result.returncode == 0, result.stdout[-6000:] + result.stderr[-6000:]
        return result

    return run


@pytest.fixture
def compare(python):
    """Runs a part of compare.py on the device."""
    return lambda *arguments, **variables: python(
        "-m", "rushlight", HERE / "compare.py", DEVICE, *arguments, **variables
    )
