"""Compares whole programs with real PyTorch: the workloads' values, and GPT-2's greedy tokens.

With --record it instead rewrites the answers from PyTorch that the tests use.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "bench"), str(ROOT / "examples")]

import frameworks  # noqa: E402

RECORDED = ROOT / "tests" / "python" / "recorded"
MODEL = "openai-community/gpt2"
PROMPT = "Alan Turing theorized that computers would one day become"
TOKENS = 50


def read_float32_file(path: Path) -> dict[str, Any]:
    """A safetensors reader for PyTorch, so that the reference owes nothing to ours."""
    import torch

    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    entries = {
        name: entry for name, entry in json.loads(data[8:start]).items() if entry.get("dtype") == "F32"
    }
    spans = {name: memoryview(data)[start:][slice(*entry["data_offsets"])] for name, entry in entries.items()}
    return {
        name: torch.frombuffer(span, dtype=torch.float32).clone().view(entries[name]["shape"])
        for name, span in spans.items()
    }


def print_greedy_tokens(folder: str, prompt: str, mode: str) -> None:
    """Runs examples/generate.py on whichever framework `torch` is in this process."""
    import torch

    if torch.__name__ == "torch":
        sys.modules["rushlight"] = torch
        sys.modules["rushlight.nn"], sys.modules["rushlight.nn.functional"] = torch.nn, torch.nn.functional
        sys.modules["rushlight.safetensors"] = SimpleNamespace(load_file=read_float32_file)
    import generate

    model = generate.load_model(Path(folder))
    tokens = generate.decode(torch.compile(model) if mode == "compile" else model, json.loads(prompt), TOKENS)
    print(json.dumps(list(tokens)))


def gpt2_inputs(model: str) -> tuple[str, list[int]]:
    """The model's folder and the prompt's tokens."""
    import generate

    folder = generate.fetch(model)
    return str(folder), list(generate.load_tokenizer(folder).encode(PROMPT).ids)


def greedy_tokens(framework: frameworks.Framework, folder: str, prompt: list[int], mode: str) -> list[int]:
    return json.loads(framework.output(__file__, "--decode", folder, json.dumps(prompt), mode))


def check_workloads(theirs: frameworks.Framework) -> list[bool]:
    passed = []
    for name in frameworks.WORKLOADS:
        expected = theirs.measure(name, "eager", 1)["values"]
        for mode in ("eager", "compile"):
            error = frameworks.largest_error(
                frameworks.rushlight().measure(name, mode, 1)["values"], expected
            )
            passed.append(error <= frameworks.TOLERANCE)
            print(
                f"{'ok  ' if passed[-1] else 'FAIL'} {name}, {mode}: relative error {error:.1e}", flush=True
            )
    return passed


def check_gpt2(theirs: frameworks.Framework, model: str) -> list[bool]:
    folder, prompt = gpt2_inputs(model)
    expected, passed = greedy_tokens(theirs, folder, prompt, "eager"), []
    for mode in ("eager", "compile"):
        tokens = greedy_tokens(frameworks.rushlight(), folder, prompt, mode)
        passed.append(tokens == expected and len(tokens) == TOKENS)
        print(
            f"ok   GPT-2, {mode}: the same {TOKENS} tokens"
            if passed[-1]
            else f"FAIL GPT-2, {mode}: {tokens}, not {expected}"
        )
    return passed


def record(theirs: frameworks.Framework, model: str) -> None:
    rows = (f'"{name}": {theirs.measure(name, "eager", 1)["values"]}' for name in frameworks.WORKLOADS)
    (RECORDED / "workloads.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    folder, prompt = gpt2_inputs(model)
    answer = {"text": PROMPT, "prompt": prompt, "tokens": greedy_tokens(theirs, folder, prompt, "eager")}
    (RECORDED / "gpt2.json").write_text(json.dumps(answer) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", help="a Python that has real PyTorch")
    parser.add_argument("--model", default=MODEL, help="a folder that holds GPT-2 (default: from the hub)")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--decode", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.decode:
        print_greedy_tokens(*args.decode)
        return 0
    if not args.torch_python:
        parser.error("--torch-python is required")
    theirs = frameworks.pytorch(args.torch_python)
    if args.record:
        record(theirs, args.model)
        return 0
    passed = check_workloads(theirs) + check_gpt2(theirs, args.model)
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
