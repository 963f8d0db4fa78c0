"""Installs the library, builds examples/embed against it outside the checkout, and compares it with Python.

It also reports how long the C++ program takes from its start to its first result.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from libraries import ROOT, frameworks, with_libraries

TOLERANCE = 1e-5  # Of the elements of unit vectors.
GREETING = [101, 7592, 2088, 102]  # What embed.c asks for.
LENGTHS = [[1], [16], [2, 2], [7, 31, 12], [1, 1, 1], [512, 40], [9] * 33]
BATCHES = [
    [GREETING],
    *(
        [[1000 + 37 * row + 53 * n for n in range(count)] for row, count in enumerate(each)]
        for each in LENGTHS
    ),
]
EXPORT = """
import json, sys, torch
sys.path.insert(0, sys.argv[1])
import export_minilm
encoder = export_minilm.SentenceEncoder().eval().requires_grad_(False)
export_minilm.export(encoder, sys.argv[2])
batches = [list(map(torch.tensor, rows)) for rows in json.loads(sys.argv[3])]
padded = [torch.nn.utils.rnn.pad_sequence(rows, batch_first=True) for rows in batches]
print(json.dumps([encoder(ids).tolist() for ids in padded]))
"""


def output_of(*command: Any, **variables: Any) -> str:
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\n{command[0]} ended with status {done.returncode}")
    return done.stdout


def build_examples(build: Path, folder: Path) -> tuple[Path, Path]:
    """The C++ program, by way of CMake, and the C one, by way of pkg-config."""
    output_of("cmake", "--install", build, "--component", "cpp", "--prefix", folder / "staged")
    prefix = (folder / "staged").rename(folder / "moved")
    source = shutil.copytree(ROOT / "examples/embed", folder / "embed")
    output_of("cmake", "-S", source, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder / "build")
    packages = next(prefix.rglob("pkgconfig"))
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "rushlight", PKG_CONFIG_PATH=packages))
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    output_of(
        "cc", *strict, source / "embed.c", "-o", folder / "embed_c", *flags, f"-Wl,-rpath,{packages.parent}"
    )
    return folder / "build/embed", folder / "embed_c"


def as_words(rows: list[list[int]]) -> list[str]:
    return [" ".join(map(str, ids)) for ids in rows]


def agrees(title: str, printed: str, expected: list[list[float]]) -> bool:
    got = np.loadtxt(printed.splitlines(), ndmin=2)
    error = np.abs(got - expected).max() if got.shape == np.shape(expected) else np.inf
    print(f"{'ok  ' if error <= TOLERANCE else 'FAIL'} {title}: largest difference {error:.1e}")
    return bool(error <= TOLERANCE)


def milliseconds_to_first_result(command: list[Any]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        return 1000 * (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a CMake build folder of Rushlight")
    parser.add_argument("--rounds", type=int, default=5, help="how often to time the start")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, python = Path(temporary), with_libraries(frameworks.rushlight())
        (in_cpp, in_c), model = build_examples(args.build, folder), folder / "minilm.rush"
        expected = json.loads(
            python.output("-c", EXPORT, str(folder / "embed"), str(model), json.dumps(BATCHES))
        )
        passed = [agrees("C", output_of(in_c, model), expected[0])]
        for rows, embeddings in zip(BATCHES, expected):
            title = f"C++, batch {len(rows)}, length {max(map(len, rows))}"
            passed.append(agrees(title, output_of(in_cpp, model, *as_words(rows)), embeddings))
        refusal = subprocess.run([in_cpp, model, "5 " * 513], capture_output=True, text=True).stderr.strip()
        passed.append("length, which is from 1 to 512" in refusal)
        print(f"{'ok  ' if passed[-1] else 'FAIL'} {refusal}")
        times = [
            milliseconds_to_first_result([in_cpp, model, *as_words(BATCHES[2])]) for _ in range(args.rounds)
        ]
    print(
        f"First result for 16 tokens: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
    )
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
