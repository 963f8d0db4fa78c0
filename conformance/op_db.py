"""Runs the samples of PyTorch's own operator database on Rushlight, and compares the answers.

python conformance/op_db.py --torch-python PATH [--update] [ENTRY ...]

The samples and PyTorch's answers are recorded once, in a cache. docs/compatibility.md explains the verdicts.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from op_db_parts import table
from op_db_parts.check import Problem, check
from op_db_parts.shared import each_in_a_process

HERE = Path(__file__).resolve().parent
LEAST_PASSING = 350


def record(interpreter: str, cache: Path) -> None:
    print(f"Recording PyTorch's samples and answers in {cache}", flush=True)
    command = [str(Path(interpreter).absolute()) if "/" in interpreter else interpreter]
    try:
        subprocess.run([*command, "-m", "op_db_parts.record", str(cache)], cwd=HERE, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"could not read the database with {interpreter}, which needs torch and expecttest: {error}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Compares Rushlight with PyTorch on its operator database.")
    parser.add_argument("entries", nargs="*", metavar="ENTRY", help="names or patterns, such as 'linalg.*'")
    parser.add_argument("--torch-python", metavar="PATH", help="an interpreter that has PyTorch")
    parser.add_argument("--cache", type=Path, default=HERE.parent / "build" / "op_db", metavar="FOLDER")
    parser.add_argument("--refresh", action="store_true", help="record again, as after a change of PyTorch")
    parser.add_argument("--problems", type=int, default=1, metavar="N", help="show up to N for each entry")
    parser.add_argument("--update", action="store_true", help="rewrite the table in docs/compatibility.md")
    args = parser.parse_args()
    args.refresh |= not (args.cache / "index.json").exists()
    if args.refresh and not args.torch_python:
        parser.error(f"recording into {args.cache} needs --torch-python")
    if args.update and args.entries:
        parser.error("--update needs a run of all entries")
    if args.problems < 1:
        parser.error("--problems must be at least 1")
    return args


def main() -> int:
    args = parse_arguments()
    if args.refresh:
        record(args.torch_python, args.cache.resolve())
    index = json.loads((args.cache / "index.json").read_text())
    names = [name for name in index["entries"] if any(fnmatchcase(name, x) for x in args.entries or ["*"])]
    if not names:
        sys.exit(f"no entry matches {' or '.join(args.entries)}")

    deliberate, expected = table.listed_as_deliberate(), table.listed_as_passing()
    verdicts, reasons, samples = {}, {}, 0
    for name, found in each_in_a_process(partial(check, args.cache, args.problems), names):
        count, problems = found or (0, [Problem("failure", "", "the process died")])
        verdicts[name] = "pass" if not problems else "deliberate" if name in deliberate else problems[0].kind
        samples += 0 if problems else count
        for problem in problems:
            reasons.setdefault(name, f"{problem.where.partition(', ')[2]}: {problem.what}")
            if args.entries or name in expected:
                print(
                    f"{name} [{problem.where}] {problem.kind}: {problem.what} {problem.arguments}", flush=True
                )

    counts = Counter(verdicts.values())
    print(", ".join(f"{heading}: {counts[verdict]}" for verdict, heading in table.HEADINGS.items()))
    if args.update:
        table.write(index["version"], verdicts, reasons, samples)
    if lost := sorted(name for name in expected if verdicts.get(name, "pass") != "pass"):
        print(f"docs/compatibility.md lists these as passing, and they do not: {' '.join(lost)}")
        return 1
    if not args.entries and counts["pass"] < LEAST_PASSING:
        print(f"At least {LEAST_PASSING} entries must pass.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
