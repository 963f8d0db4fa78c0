"""Reads the table in samples.txt, and runs a sample on Rushlight or on PyTorch."""

import functools
import itertools
import math
import random
import re
import warnings
import zlib
from pathlib import Path

TABLE = Path(__file__).with_name("samples.txt")
TOLERANCES = {"float64": 1e-9, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 30.0, -110.0, 1e-30, 1e30]


def expanded(line):
    """The line with each choice of its `{a; b}`."""
    pieces = re.split(r"\{(.*?)\}", line)
    choices = [piece.split("; ") if n % 2 else [piece] for n, piece in enumerate(pieces)]
    return ["".join(chosen) for chosen in itertools.product(*choices)]


def load():
    """Every sample's text."""
    lines = [line for line in TABLE.read_text().splitlines() if line and line[0] not in "#!"]
    return list(dict.fromkeys(text for line in lines for text in expanded(line)))


@functools.cache
def faulty_in_pytorch():
    """The pairs of sample and dtype whose gradient PyTorch gets wrong."""
    notes = [line[1:].split(": ", 1) for line in TABLE.read_text().splitlines() if line.startswith("!")]
    return {(text, dtype) for dtypes, line in notes for dtype in dtypes.split() for text in expanded(line)}


def uniform(generator, count, low, high):
    """Random numbers that float32 holds exactly, so that both precisions see the same input."""
    return [round((low + (high - low) * generator.random()) * 2**16) / 2**16 for _ in range(count)]


def strided(x):
    """The same values with gaps between them, and with the dimensions in reverse order in memory."""
    order = list(reversed(range(x.ndim)))
    spread = x.permute(order).unsqueeze(-1).expand(*x.shape[::-1], 2).contiguous()
    return spread[..., 1].permute(order)


def flattened(result):
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in flattened(item)]
    return [result]


class Sample:
    """One expression. Its first evaluation makes the inputs, and later ones use them again."""

    def __init__(self, torch, text, dtype):
        self.torch, self.dtype = torch, dtype
        self.code = compile(text, "<sample>", "eval")
        self.seed = zlib.crc32(text.encode())
        self.random = random.Random(self.seed)
        self.inputs = []
        self.used = 0
        # Chosen values sit on kinks, and other precisions round: finite differences suit neither.
        self.smooth = not re.search(r"\bt\(|half|float|double|detach", text)
        self.names = {
            "torch": torch,
            "F": torch.nn.functional,
            "inf": math.inf,
            "nan": math.nan,
            "strided": strided,
            "last": lambda x: x.contiguous(memory_format=torch.channels_last),
            "f": lambda *shape: self._real(shape, -2, 2),
            "p": lambda *shape: self._real(shape, 0.2, 2),
            "u": lambda *shape: self._real(shape, 0.05, 0.95),
            "i": lambda *shape: self._whole(shape, -9, 10),
            "k": lambda count, *shape: self._whole(shape, 0, count),
            "b": lambda *shape: self._whole(shape, 0, 2).bool(),
            "t": lambda data: self._input(lambda: torch.tensor(data, dtype=dtype, requires_grad=True)),
            "n": lambda data: torch.tensor(data),
            "c": lambda data: torch.tensor(data, dtype=dtype),
            "special": lambda: torch.tensor(SPECIAL, dtype=dtype),
        }

    def _input(self, make):
        if self.used == len(self.inputs):
            self.inputs.append(make())
        self.used += 1
        return self.inputs[self.used - 1]

    def _filled(self, shape, values, dtype):
        return self.torch.tensor(values, dtype=dtype).reshape(shape).clone()

    def _real(self, shape, low, high):
        def make():
            values = uniform(self.random, math.prod(shape), low, high)
            return self._filled(shape, values, self.dtype).requires_grad_()

        return self._input(make)

    def _whole(self, shape, low, high):
        def make():
            values = [low + int((high - low) * self.random.random()) for _ in range(math.prod(shape))]
            return self._filled(shape, values, self.torch.int64)

        return self._input(make)

    @property
    def variables(self):
        return [x for x in self.inputs if x.requires_grad]

    def evaluate(self):
        """The results, as a flat list."""
        self.used = 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return flattened(eval(self.code, self.names))

    def directions(self, tensors, salt):
        """A fixed random tensor like each of `tensors`."""
        generator = random.Random(self.seed + salt)
        return [self._filled(x.shape, uniform(generator, x.numel(), -1, 1), x.dtype) for x in tensors]

    def gradients(self, results, salt=1, create_graph=False):
        """For each variable, the gradient of a fixed random combination of the results."""
        real = [y for y in results if isinstance(y, self.torch.Tensor) and y.is_floating_point()]
        pairs = [(y, weight) for y, weight in zip(real, self.directions(real, salt)) if y.requires_grad]
        found = [None] * len(self.variables)
        if pairs:
            outputs, weights = zip(*pairs)
            found = self.torch.autograd.grad(
                outputs, self.variables, weights, create_graph=create_graph, allow_unused=True
            )
        return [self.torch.zeros_like(x) if g is None else g for x, g in zip(self.variables, found)]


def described(torch, result):
    """A result as plain data: its dtype's name, its shape and its elements."""
    if not isinstance(result, torch.Tensor):
        return [type(result).__name__, [], [result]]
    return [str(result.dtype).split(".")[-1], list(result.shape), result.detach().flatten().tolist()]


def outcome(torch, text, dtype="float32", compiled=False, with_gradients=True):
    """The class of the exception that the sample raises, or its results followed by its gradients."""
    sample = Sample(torch, text, getattr(torch, dtype))
    try:
        results = (torch.compile(sample.evaluate) if compiled else sample.evaluate)()
        gradients = sample.gradients(results) if with_gradients else []
        return [described(torch, x) for x in results + gradients]
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError) as error:
        return type(error).__name__


def comparable_outcome(torch, text, dtype="float32", compiled=False):
    """The part of the outcome on which the two frameworks must agree."""
    return outcome(torch, text, dtype, compiled, with_gradients=(text, dtype) not in faulty_in_pytorch())


def tolerance_of(text, dtype):
    """Relative and absolute. A sample is as precise as the narrowest float in it, gradients included."""
    for name, pattern in (
        ("bfloat16", "bfloat16"),
        ("float16", "half|float16"),
        ("float32", r"float\b|float32"),
    ):
        if re.search(pattern, text):
            return TOLERANCES[name]
    return TOLERANCES[dtype]


def close(actual, expected, tolerance):
    if not isinstance(expected, float) or math.isinf(expected):
        return actual == expected
    if math.isnan(expected):
        return math.isnan(actual)
    return abs(actual - expected) <= tolerance * (1 + abs(expected))


def difference(actual, expected, tolerance, compare_dtypes=True):
    """Says how two outcomes differ, or gives None."""
    if isinstance(actual, str) or isinstance(expected, str) or len(actual) != len(expected):
        brief = [x if isinstance(x, str) else f"{len(x)} results and gradients" for x in (actual, expected)]
        return None if actual == expected else "got {}, expected {}".format(*brief)
    for number, (ours, theirs) in enumerate(zip(actual, expected)):
        if ours[1] != theirs[1] or (compare_dtypes and ours[0] != theirs[0]):
            return f"result {number} is {ours[0]} {ours[1]}, expected {theirs[0]} {theirs[1]}"
        # Integer inputs give float32 even in a float64 run.
        allowed = max(tolerance, TOLERANCES.get(theirs[0], 0))
        for position, (a, b) in enumerate(zip(ours[2], theirs[2])):
            if not close(a, b, allowed):
                return f"result {number}, element {position} is {a}, expected {b}"
    return None
