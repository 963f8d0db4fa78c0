"""What programs expect of a GPU holds for XLA's devices too."""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")
for _file in ("test_devices.py", "test_exported.py"):
    _tests = runpy.run_path(str(Path(__file__).parents[1] / "gpu" / _file))
    globals().update({name: test for name, test in _tests.items() if name.startswith("test_")})
