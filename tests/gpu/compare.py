"""Runs the CPU's test programs on a device, prints each difference, and fails if there is one.

python -m rushlight tests/gpu/compare.py DEVICE PART

A part is `samples [STEP [FIRST]]`, `mathematics [STEP [FIRST]]`, `cases`,
`programs FIRST END` or `workloads [MODE [NAME...]]`.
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
# XLA's CPU client takes subnormal numbers for zero.
SUBNORMAL = re.compile(r"2\.0\*\*-14\d|e-324|nextafter\(c\(\[0\.0.*log\(")
# XLA compiles once for each size that these cases have.
XLA_PLANS = {
    "datadep_boolean_mask": 5,
    "datadep_item_as_index": 5,
    "recompile_batch_zero_one": 5,
    "recompile_growing_kv_cache": 10,
}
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


def samples(device, step=1, first=0):
    import operator_samples as table

    library = with_factories_on(device)
    for text in [text for text in table.load() if not HOST_ONLY.search(text)][int(first) :: int(step)]:
        if device == "xla" and SUBNORMAL.search(text):
            continue
        expected, tolerance = table.outcome(torch, text), table.tolerance_of(text, "float32")
        for compiled in (False, True):
            yield text, table.difference(table.outcome(library, text, compiled=compiled), expected, tolerance)


def mathematics(device, step=1, first=0):
    import mathematics as table

    library = with_factories_on(device)
    library.rand = lambda *args, **options: torch.rand(*args, **options).to(device)
    library.randn = lambda *args, **options: torch.randn(*args, **options).to(device)
    # The device has its own random stream, and a printed tensor names it.
    for text in [text for text in table.load() if not re.search(r"D\.|randn|str\(", text)][
        int(first) :: int(step)
    ]:
        problems = table.differences(table.outcome(library, text, torch.compile), table.outcome(torch, text))
        yield text, problems[0] if problems else None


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
            allowed = XLA_PLANS.get(name, allowed) if device == "xla" else allowed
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
