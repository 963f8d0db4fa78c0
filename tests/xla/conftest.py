"""These tests need jaxlib, and run on its CPU client."""

import os
import runpy
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS / "python" / "operators"))
os.environ.update(RUSHLIGHT_TEST_DEVICE="xla", JAX_PLATFORMS="cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

# The fixtures are a GPU's.
_shared = runpy.run_path(str(TESTS / "gpu" / "conftest.py"))
globals().update({name: _shared[name] for name in ("private_caches", "device", "gpu", "python", "compare")})
