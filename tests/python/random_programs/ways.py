"""The ways of running a program. Each is called with one, and gives an `Outcome` for each of its calls."""

import contextlib
import functools
import importlib
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

from .program import PRELUDE

BUG = "Rushlight has a bug"
SERVE = f"import sys, {__name__} as ways; ways.serve(*sys.argv[1:])"
WRAPPERS = {
    "eager": lambda torch, body: body,
    "compile": lambda torch, body: torch.compile(body),
    "jit": lambda torch, body: torch.jit(body),
    "static": lambda torch, body: torch.compile(body, dynamic=False),
}
# What jit refuses, it refuses under its own name.
# And a replay gives the right value where an overlap at its sizes makes eager mode refuse a write.
EXCUSED = {"jit": ("jit: ", "a single memory location")}


class Seen(NamedTuple):
    """All that a caller can tell of a tensor."""

    dtype: str
    shape: tuple
    requires_grad: bool
    strides: tuple  # Of the dimensions in which they matter.
    place: tuple  # The first tensor on the same storage, and the offset.
    elements: list


class Outcome(NamedTuple):
    tensors: list  # After an error, just the inputs.
    error: str = ""
    message: str = ""


@functools.cache
def namespace(torch):
    """The prelude's names, with `torch` standing for the given library."""
    names = {"torch": torch, "F": torch.nn.functional}
    exec(PRELUDE.replace("import torch.nn.functional as F", "").replace("import torch", ""), names)
    return names


def storage_of(tensor):
    """The address of the storage, or None for an empty tensor."""
    if tensor.numel() == 0:
        return None
    return tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()


def observe(tensors):
    storages = [storage_of(tensor) for tensor in tensors]
    return [
        Seen(
            str(tensor.dtype).split(".")[-1],
            tuple(tensor.shape),
            tensor.requires_grad,
            tuple(stride for stride, size in zip(tensor.stride(), tensor.shape) if size > 1 and storage),
            (storages.index(storage), tensor.storage_offset()) if storage else (),
            tensor.detach().flatten().tolist(),
        )
        for tensor, storage in zip(tensors, storages)
    ]


def class_of(error):
    """The name of the first built-in class that it belongs to."""
    return next(cls.__name__ for cls in type(error).__mro__ if cls.__module__ == "builtins")


def run(torch, wrap, program):
    names = dict(namespace(torch))
    exec(program.definitions(), names)
    function, outcomes = wrap(torch, names["body"]), []
    for sizes, numbers in names["CALLS"]:
        torch.manual_seed(0)
        inputs = []
        try:
            inputs = names["setup"](*sizes)
            outputs = function(*inputs, *numbers)
            outcomes.append(Outcome(observe([*inputs, *outputs, *names["after"](*inputs, *outputs)])))
        except Exception as error:
            outcomes.append(Outcome(observe(inputs), class_of(error), str(error)))
    return outcomes


class Way:
    """Runs programs in this process. An error whose message has a part in `excused` is no difference."""

    rounds_alike = True  # Whether `exp` and its like give eager mode's bits.

    def __init__(self, wrap, excused=()):
        self.wrap, self.excused = wrap, excused
        # PyTorch and jit order some results otherwise in memory, and leave other state behind an error.
        self.is_strict = wrap is not WRAPPERS["jit"]

    def __call__(self, program):
        return run(importlib.import_module("rushlight"), self.wrap, program)


EAGER = Way(WRAPPERS["eager"])


class Worker(contextlib.AbstractContextManager):
    """Runs programs in another process, which has its own settings and whose crash is an outcome too."""

    def __init__(self, wrapper, cpu=None, torch_python=None, excused=()):
        library = "torch" if torch_python else "rushlight"
        self.command = [torch_python or sys.executable, "-c", SERVE, library, wrapper]
        self.environment = {**os.environ, **({"RUSHLIGHT_CPU": cpu} if cpu else {})}
        self.is_strict = not torch_python and wrapper != "jit"
        self.rounds_alike = not torch_python and cpu != "evaluator"
        self.excused, self.process = excused, None

    def __call__(self, program):
        self.process = self.process or subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
            cwd=Path(__file__).parents[1],
        )
        try:
            pickle.dump(program, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            return [Outcome([], "a crash", f"status {self.close()}")] * len(program.calls)

    def close(self):
        process, self.process = self.process, None
        if process:
            process.communicate()
        return process and process.returncode

    def __exit__(self, *_):
        self.close()


def serve(library, wrapper):
    warnings.simplefilter("ignore")
    torch = importlib.import_module(library)
    if library == "torch":  # Its fused attention has no second derivative, and can turn NaN into zero.
        torch.backends.cuda.enable_flash_sdp(False)
    while sys.stdin.buffer.peek(1):
        pickle.dump(run(torch, WRAPPERS[wrapper], pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
