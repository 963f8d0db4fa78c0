"""What programs expect of a GPU holds for XLA's devices too."""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")
_tests = runpy.run_path(str(Path(__file__).parents[1] / "gpu" / "test_devices.py"))
globals().update({name: test for name, test in _tests.items() if name.startswith("test_")})
