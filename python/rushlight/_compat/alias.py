"""Making `import torch` mean Rushlight."""

from __future__ import annotations

import importlib
import os
import sys

FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_alias")


def export_to_children() -> None:
    """Puts the stand-in first on the module path of the processes that this one starts."""
    inherited = os.environ.get("PYTHONPATH")
    if not inherited or inherited.split(os.pathsep)[0] != FOLDER:
        os.environ["PYTHONPATH"] = os.pathsep.join([FOLDER, inherited]) if inherited else FOLDER


def alias_as_torch() -> None:
    """Does what `python -m rushlight` does, from inside a program. Call it before importing any library."""
    present = sys.modules.get("torch")
    if present is not None and present.__name__ != "rushlight":
        raise RuntimeError("alias_as_torch: PyTorch is already imported; restart, and call this first")
    if FOLDER not in sys.path:
        sys.path.insert(0, FOLDER)
    export_to_children()
    importlib.import_module("torch")
