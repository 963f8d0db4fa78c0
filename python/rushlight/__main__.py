"""Runs Python with `import torch` meaning Rushlight, in child processes too.

usage: python -m rushlight script.py [args]
       python -m rushlight -m module [args]
       python -m rushlight -c code [args]
"""

import os
import subprocess
import sys

from . import __version__
from ._compat.alias import export_to_children


def main(arguments: list[str]) -> None:
    if not arguments:
        sys.exit(__doc__)
    if arguments[0] in ("-h", "--help", "-V", "--version"):
        print(__doc__ if arguments[0] in ("-h", "--help") else f"Rushlight {__version__}")
        return
    if sys.flags.ignore_environment or arguments[0] in ("-E", "-I"):
        sys.exit("python -m rushlight works through PYTHONPATH, which the options -E and -I turn off")

    # A fresh interpreter gives the script exactly the sys.argv, __main__, tracebacks and exit codes of
    # plain Python, and its children inherit the path.
    export_to_children()
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    if getattr(sys.stdout, "write_through", False):
        flags.append("-u")
    os.execv(sys.executable, [sys.executable, *flags, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
