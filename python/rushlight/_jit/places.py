"""Where in the user's code a trace is, and the error for needing data there."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Iterable
from types import FrameType

from .._diagnostics import split_place

_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename)), "")


class GuardOnDataDependentSymNode(RuntimeError):
    """Python needed the value of something that depends on a tensor's data, while `jit` traced it."""


GuardOnDataDependentSymNode.__module__ = "rushlight"


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_PACKAGE)


def place() -> str:
    """`file:line` of the innermost frame outside this package."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_users(frame):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}".encode(errors="backslashreplace").decode()


def _with_source(text: str) -> str:
    source = linecache.getline(*split_place(text)).strip()
    return f"{text}\n    {source}" if source else text


def needs_data(formula: str, sources: Iterable[tuple[str, str]], is_branch: bool) -> Exception:
    """The error for Python code that needs `formula`. `sources` says where each symbol was read."""
    named = [
        f"{name} comes from {_with_source(origin)}"
        for name, origin in sources
        if name in formula and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", formula)
    ]
    mend = (
        "If the answer is always the same, say so with torch._check(...) before this line. "
        "To take either path, use torch.cond or torch.where."
        if is_branch
        else "Keep it symbolic: x.size(0) in place of len(x), sym_int and sym_float in place of int and "
        "float, and torch.while_loop in place of range. Or fix it with torch._check(n == ...)."
    )
    need = f"branches on `{formula}`" if is_branch else f"needs the value of `{formula}`"
    return GuardOnDataDependentSymNode(
        "\n".join(
            [
                f"jit: this line {need}, which depends on data and so may differ in each call: "
                + _with_source(place()),
                *named[:4],
                f"{mend} Under compile, any Python works.",
            ]
        )
    )
