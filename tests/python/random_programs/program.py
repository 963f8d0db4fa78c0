"""A program is data, and prints as a Python script."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

SIZES = ("a", "b", "c")
NUMBERS = ("p", "q", "j", "k")
TENSOR_NAME = re.compile(r"\bt\d+\b")

PRELUDE = '''\
import numpy as np
import torch
import torch.nn.functional as F

inf, nan = float("inf"), float("nan")


def values(seed, shape, dtype, special=False):
    """Small multiples of a quarter, whose sums are exact in any order."""
    drawn = torch.randint(-8, 9, shape, generator=torch.Generator().manual_seed(seed), device="cpu")
    drawn = drawn.to(torch.get_default_device())
    if not dtype.is_floating_point:
        return drawn > 0 if dtype == torch.bool else drawn.to(dtype)
    x = (drawn / 4).to(dtype)
    for code, value in ((8, inf), (-8, -inf), (7, nan)) if special else ():
        x = x.masked_fill(drawn == code, value)
    return x


def dense(x):
    return x.clone(memory_format=torch.contiguous_format)


def grad(y, x, **options):
    weights = (torch.arange(y.numel()) % 3 - 0.5).reshape(y.shape).to(y.dtype)
    (found,) = torch.autograd.grad(y, x, weights, retain_graph=True, allow_unused=True, **options)
    return torch.zeros_like(x) if found is None else found
'''


class Step(NamedTuple):
    """One line. `target` is None if it only writes."""

    target: object
    code: str

    @property
    def uses(self):
        return TENSOR_NAME.findall(self.code)

    def __str__(self):
        return f"{self.target} = {self.code}" if self.target else self.code


class Noise(NamedTuple):
    """How far two correct runs may differ in a tensor's elements."""

    tolerance: float = 0.0
    is_reordered: bool = False  # By the order of a sum, and not only by how `exp` and its like round.

    def __or__(self, other):
        return Noise(max(self.tolerance, other.tolerance), self.is_reordered or other.is_reordered)


@dataclass(frozen=True)
class Program:
    """`setup` makes the inputs, `body` is what gets compiled, and `after` works on its outputs."""

    setup: tuple
    body: tuple
    outputs: tuple
    after: tuple
    calls: tuple  # For each, the source of every size and number.
    noise: dict = field(default_factory=dict)

    @property
    def inputs(self):
        return targets(self.setup)

    @property
    def results(self):
        return [*self.inputs, *self.outputs, *targets(self.after)]

    def definitions(self):
        """The script without its prelude and its calls."""
        calls = "".join(f"    (({listed(sizes)}), ({listed(numbers)})),\n" for sizes, numbers in self.calls)
        return "\n\n".join(
            [
                function("setup", SIZES, self.setup, self.inputs),
                function("body", [*self.inputs, *NUMBERS], self.body, self.outputs),
                function("after", [*self.inputs, *self.outputs], self.after, targets(self.after)),
                f"CALLS = [\n{calls}]\n",
            ]
        )

    def __str__(self):
        return f"""{PRELUDE}

{self.definitions()}
for function in (body, torch.compile(body)):
    for sizes, numbers in CALLS:
        torch.manual_seed(0)
        inputs = setup(*sizes)
        outputs = function(*inputs, *numbers)
        print(inputs, outputs, after(*inputs, *outputs))
"""


def targets(steps):
    return [step.target for step in steps if step.target]


def listed(items):
    return ", ".join(map(str, items))


def function(name, parameters, steps, results):
    lines = "".join(f"    {step}\n" for step in steps)
    return f"def {name}({listed(parameters)}):\n{lines}    return [{listed(results)}]\n"
