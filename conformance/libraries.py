"""Compares transformers, timm and torchvision, with real weights, on real PyTorch and on Rushlight.

It installs the libraries under build/, and downloads the models (about 1.6 GB) the first time.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "bench"))

import frameworks  # noqa: E402

LIBRARIES = [frameworks.TRANSFORMERS, "safetensors==0.8.0", "pillow"]
# Their dependencies include PyTorch. The rest of them come with the list above.
LIBRARIES_ALONE = ["timm==1.0.32", "torchvision==0.29.2"]
CASES = ["gpt2", "llama", "t5", "minilm", "vit", "resnet", "vision", "tuning"]
MODES = ["eager", "compiled"]
# Of the largest expected magnitude. Integers, such as tokens, must be equal.
TOLERANCE = 1e-4
# Counts that only compiled Rushlight reports.
PLAN_COUNTS = {"plans run": 1, "plans built for longer output": 0}


def with_libraries(framework: frameworks.Framework) -> frameworks.Framework:
    framework = framework.with_packages(LIBRARIES, LIBRARIES_ALONE)
    framework.environment["OMP_NUM_THREADS"] = "1"
    return framework


def run_cases(framework: frameworks.Framework, folder: Path, modes: list[str], cases: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    framework.output(str(Path(__file__).with_name("library_cases.py")), str(folder), ",".join(modes), *cases)


def problem(name: str, ours: Any, theirs: Any) -> str | None:
    if name in PLAN_COUNTS:
        return None if ours == PLAN_COUNTS[name] else f"{ours}, not {PLAN_COUNTS[name]}"
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"{ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
    if ours.dtype.kind != "f":
        return None if np.array_equal(ours, theirs) else f"{ours.tolist()}, not {theirs.tolist()}"
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    return None if error <= TOLERANCE else f"relative error {error:.1e}"


def check(title: str, ours_path: Path, theirs_path: Path) -> bool:
    ours, theirs = dict(np.load(ours_path)), dict(np.load(theirs_path))
    problems = [f"{name}: {text}" for name in ours if (text := problem(name, ours[name], theirs.get(name)))]
    print(f"FAIL {title}: {'; '.join(problems)}" if problems else f"ok   {title}: {', '.join(ours)}")
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has real PyTorch")
    parser.add_argument("--sweep", action="store_true", help="compare many small random models instead")
    parser.add_argument("cases", nargs="*", default=CASES, help=f"some of: {' '.join(CASES)}")
    args = parser.parse_args()
    if set(args.cases) - set(CASES):
        parser.error(f"the cases are: {' '.join(CASES)}")
    cases = ["sweep"] if args.sweep else args.cases
    ours, theirs = (
        with_libraries(frameworks.rushlight()),
        with_libraries(frameworks.Framework([args.torch_python])),
    )
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        mine, reference = Path(temporary, "ours"), Path(temporary, "theirs")
        running = pool.submit(run_cases, theirs, reference, ["eager"], cases)
        run_cases(ours, mine, MODES, cases)
        running.result()
        passed = [
            check(f"{case}, {mode}", mine / f"{case}-{mode}.npz", reference / f"{case}-eager.npz")
            for case in sorted(path.name.removesuffix("-eager.npz") for path in reference.glob("*.npz"))
            for mode in MODES
        ]
        if "tuning" in cases:
            run_cases(theirs, reference, ["eager"], ["reloading"])
            title = "PyTorch loads what save_pretrained wrote"
            passed.append(check(title, reference / "reloading-eager.npz", mine / "tuning-compiled.npz"))
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
