"""What both interpreters use: the plain form of a sample, and how an entry is called."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import os
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, Callable, NamedTuple

SEED = 42  # The one that the database sets around its random operators.


class Stored(NamedTuple):
    """A tensor argument. Those that share memory have the same `memory` object."""

    memory: bytearray
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool


class Named(NamedTuple):
    """An attribute of the library, such as a dtype, or what calling it on `arguments` gives."""

    name: str
    arguments: tuple[Any, ...] | None = None


class Result(NamedTuple):
    """A result: its dtype or Python type, and its elements as a NumPy array would hold them."""

    dtype: str
    shape: tuple[int, ...]
    element_type: str
    elements: bytes


def lookup(library: Any, path: str) -> Any:
    return reduce(getattr, path.removeprefix("torch.").split("."), library)


def leaves(tree: Any) -> list[Any]:
    """The items of nested lists, tuples and dicts."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, (tuple, list)):
        return [leaf for item in tree for leaf in leaves(item)]
    return [tree]


def described(torch: Any, value: Any) -> Result:
    if not isinstance(value, torch.Tensor):
        import numpy

        array = numpy.array(0 if value is None else value)
        return Result(type(value).__name__, (), array.dtype.str, array.tobytes())
    plain = value.detach()
    if plain.is_complex():
        plain = torch.stack([plain.real, plain.imag], -1)
    array = (plain.float() if plain.dtype is torch.bfloat16 else plain).numpy()
    return Result(str(value.dtype).partition(".")[2], tuple(value.shape), array.dtype.str, array.tobytes())


def call_form(torch: Any, form: str, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Calls another form of an entry: `out=`, `.method`, `.method_`, or an alias by its name."""
    if form == "out=":
        result = function(*args, **kwargs)
        out = [torch.empty(0, dtype=tensor.dtype) for tensor in leaves(result)]
        function(*args, **kwargs, out=out[0] if isinstance(result, torch.Tensor) else tuple(out))
        return out
    if not form.startswith("."):
        return lookup(torch, form)(*args, **kwargs)
    if not form.endswith("_") or form.endswith("__"):
        return getattr(args[0], form[1:])(*args[1:], **kwargs)
    written = args[0].clone()
    getattr(written, form[1:])(*args[1:], **kwargs)
    return written


def each_in_a_process(function: Callable[[str], Any], names: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Gives each name with its result as that arrives, or with None if its process died."""
    context = multiprocessing.get_context("fork")
    workers = int(os.environ.get("JOBS") or len(os.sched_getaffinity(0)))
    waiting, running = list(names)[::-1], {}
    while waiting or running:
        while waiting and len(running) < workers:
            name, (receiver, sender) = waiting.pop(), context.Pipe(duplex=False)
            process = context.Process(target=lambda: sender.send(function(name)))  # noqa: B023
            process.start()
            sender.close()
            running[receiver] = name, process
        for receiver in multiprocessing.connection.wait(running):
            name, process = running.pop(receiver)
            try:
                result = receiver.recv()
            except EOFError:
                result = None
            process.join()
            yield name, result
