"""Makes one self-contained HTML page from the logs that `RUSHLIGHT_TRACE=folder` wrote."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ._diagnostics.page import page_of
from ._diagnostics.reading import read_logs

__all__: list[str] = []


def _main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m rushlight.report", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of logs, or one log")
    parser.add_argument(
        "-o", "--output", type=Path, help="the page to write; by default report.html beside them"
    )
    options = parser.parse_args(arguments)
    folder = options.folder.parent if options.folder.is_file() else options.folder
    output = options.output or folder / "report.html"
    try:
        paths = [options.folder] if options.folder.is_file() else sorted(folder.iterdir())
        processes, problems = read_logs([path for path in paths if path.name != "report.html"])
        for problem in problems:
            print(f"report: {problem}", file=sys.stderr)
        if not processes:
            sys.exit(
                f"report: {options.folder} has no trace logs; run a program that compiles something with "
                "RUSHLIGHT_TRACE set to a folder"
            )
        if any(output.resolve() == process.path.resolve() for process in processes):
            sys.exit(f"report: {output} is one of the logs; name another file for the page")
        output.write_text(page_of(processes, problems), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        sys.exit(f"report: {error}")
    print(output)


if __name__ == "__main__":
    _main(sys.argv[1:])
