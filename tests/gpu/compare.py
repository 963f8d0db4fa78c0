"""Runs the CPU's test programs on a device, prints each difference, and fails if there is one.

python -m rushlight tests/gpu/compare.py DEVICE samples [STEP] | cases | programs FIRST END | workloads [MODE]
"""

import json
import re
import runpy
import sys
import types
import warnings
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests" / "python"
sys.path += [str(TESTS), str(TESTS / "operators"), str(ROOT / "bench" / "workloads")]

# A GPU has a random stream of its own, and its memory cannot be shared with NumPy.
HOST_ONLY = re.compile(
    r"rand\(|randn|randint\(5|_like\(.*rand|dropout|random_|rrelu|gumbel|numpy\(|from_numpy"
)
FACTORIES = re.compile(
    r"tensor|as_tensor|zeros|ones|full|empty|eye|arange|(lin|log)space|scalar_tensor|.*_window|tri[lu]_indices"
)


def with_factories_on(device):
    """Only the sample's own tensors get the device, so that a function which forgets to pass it on fails."""

    def placed(function):
        return lambda *args, **options: function(*args, **{"device": device, **options})

    class Library(types.ModuleType):
        def __getattr__(self, name):
            return placed(getattr(torch, name)) if FACTORIES.fullmatch(name) else getattr(torch, name)

    return Library("torch")


def samples(device, step=1):
    import operator_samples as table

    library = with_factories_on(device)
    for text in [text for text in table.load() if not HOST_ONLY.search(text)][:: int(step)]:
        expected, tolerance = table.outcome(torch, text), table.tolerance_of(text, "float32")
        for compiled in (False, True):
            yield text, table.difference(table.outcome(library, text, compiled=compiled), expected, tolerance)


def cases(device):
    from test_cases import CASES, EXPECTED, plain, same

    for name, expected in EXPECTED.items():
        for mode in (lambda function, **options: function, torch.compile):
            case, before = runpy.run_path(str(CASES / f"{name}.py")), torch.compiler.stats()["compiles"]
            with torch.device(device):
                got = plain(case["run"](mode))
            plans = torch.compiler.stats()["compiles"] - before
            # On a device, a size that depends on data ends one plan and starts another.
            allowed = case.get("MAX_COMPILES", plans) + name.startswith("datadep")
            yield name, f"{plans} plans" if plans > allowed else None if same(got, expected) else got


def programs(device, first, end):
    from random_programs import ways
    from random_programs.compare import difference
    from random_programs.generate import generate

    class OnDevice(ways.Way):
        rounds_alike = False

        def __call__(self, program):
            with torch.device(device):
                return super().__call__(program)

    for seed in range(int(first), int(end)):
        program = generate(seed)
        if HOST_ONLY.search(program.definitions()):
            continue
        for name in ("eager", "compile", "jit"):
            way = ways.WRAPPERS[name], ways.EXCUSED.get(name, ())
            yield f"seed {seed}, {name}", difference(program, OnDevice(*way), ways.Way(*way)(program))


def workloads(device, mode="compile", *names):
    from workloads import WORKLOADS

    recorded = json.loads((TESTS / "recorded" / "workloads.json").read_text())
    for name in names or WORKLOADS:
        torch.manual_seed(0)
        step = WORKLOADS[name][0](torch.compile if mode == "compile" else lambda function: function, device)
        values = [
            part.abs().mean().item()
            for result in [step(i).cpu() for i in range(3)]
            for part in (result, result.flatten()[:4])
        ]
        agrees = all(abs(got - wanted) <= 1e-3 * abs(wanted) for got, wanted in zip(values, recorded[name]))
        yield name, None if agrees else f"{values}, not {recorded[name]}"


def main(device, part, *arguments):
    warnings.simplefilter("ignore")
    count = failures = 0
    for name, problem in globals()[part](device, *arguments):
        count += 1
        if problem is not None:
            failures += 1
            print(f"{name}: {problem}", flush=True)
    print(f"{count - failures} agree, {failures} differ")
    return int(failures > 0 or count == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
