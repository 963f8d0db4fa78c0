"""Single operators for `kernels.py` to time. Reads names of cases, and answers each with its best time."""

from __future__ import annotations

import json
import sys
import time
from functools import partial
from typing import Callable

import torch
import torch.nn.functional as F

# What to call, and its floating-point operations.
Case = tuple[Callable[[], object], int]


def product(layout: str, rows: int, depth: int, columns: int, batch: int = 0, dtype: str = "float32") -> Case:
    """In `layout`, "t" marks an operand that is stored transposed."""

    def operand(order: str, height: int, width: int) -> torch.Tensor:
        sizes = (height, width) if order == "n" else (width, height)
        stored = torch.randn((batch, *sizes) if batch else sizes).to(getattr(torch, dtype))
        return stored if order == "n" else stored.mT

    a, b = operand(layout[0], rows, depth), operand(layout[1], depth, columns)
    return partial(torch.matmul, a, b), 2 * rows * depth * columns * max(batch, 1)


def convolution(
    part: str, batch: int, inputs: int, outputs: int, side: int, kernel: int, stride: int = 1, groups: int = 1
) -> Case:
    """A negative side is the length of a signal."""
    sides = (side, side) if side > 0 else (-side,)
    x, weight = (
        torch.randn(batch, inputs, *sides),
        torch.randn(outputs, inputs // groups, *[kernel] * len(sides)),
    )
    forward = partial(
        F.conv2d if side > 0 else F.conv1d, x, weight, None, stride, (kernel - 1) // 2, 1, groups
    )
    wanted = {"forward": None, "input": x, "weight": weight}[part]
    if wanted is not None:
        wanted.requires_grad_()
    y = forward()
    operations = 2 * y.numel() * weight[0].numel()
    if wanted is None:
        return forward, operations
    return partial(torch.autograd.grad, y, wanted, torch.randn_like(y), retain_graph=True), operations


def small_sum() -> Case:
    a, b = torch.ones(4), torch.ones(4)

    def add_many() -> None:
        for _ in range(1000):
            a + b

    return add_many, 4000


def attention(length: int) -> Case:
    q, k, v = (torch.randn(1, 4, length, 64, requires_grad=True) for _ in range(3))
    return lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward(), 1792 * length**2


SHAPES = [
    (1, 768, 3072), (1, 2048, 16384), (4, 1024, 1024), (20, 200, 800), (20, 800, 200), (32, 128, 384),
    (41, 384, 1536), (64, 64, 64), (128, 1536, 384), (173, 397, 501), (768, 128, 512), (128, 768, 512),
    (512, 4000, 128), (5000, 64, 7), (7, 5000, 64), (1024, 1024, 1024), (2048, 2048, 2048),
]  # fmt: skip
BATCHES = [
    (64, 32, 64, 48),
    (128, 128, 32, 16),
    (197, 64, 197, 12),
    (20, 128, 1, 32),
    (8, 8, 8, 1000),
    (3, 3, 3, 10000),
]
LAYERS = [
    (32, 16, 16, 32, 3), (32, 64, 64, 8, 3), (32, 3, 32, 32, 4, 2), (32, 32, 64, 16, 4, 2),
    (32, 64, 128, 8, 4, 2), (32, 16, 32, 32, 3, 2), (64, 1, 32, 28, 3), (8, 32, 32, 32, 5),
    (1, 3, 64, 224, 7, 2), (1, 512, 512, 7, 3), (32, 256, 256, 4, 3), (32, 256, 256, 2, 3),
    (16, 16, 96, 32, 1), (16, 384, 64, 4, 1), (1, 960, 160, 7, 1), (32, 32, 64, 16, 1, 2),
    (16, 96, 96, 32, 3, 2, 96), (16, 144, 144, 16, 3, 1, 144), (16, 384, 384, 4, 3, 1, 384),
    (1, 32, 32, 112, 3, 1, 32), (1, 960, 960, 7, 3, 1, 960), (8, 96, 96, 28, 7, 1, 96),
    (8, 128, 128, 28, 3, 1, 32), (4, 32, 64, -2000, 3), (1, 64, 64, -16000, 7), (32, 128, 128, -50, 5),
    (8, 256, 256, -200, 31, 1, 256),
]  # fmt: skip


def named(make: Callable[..., Case], *arguments: object) -> tuple[str, Callable[[], Case]]:
    return " ".join(map(str, (make.__name__, *arguments))), partial(make, *arguments)


CASES = dict(
    [named(product, layout, *shape) for shape in SHAPES for layout in ("nn", "nt", "tn")]
    + [named(product, layout, *shape) for shape in BATCHES for layout in ("nn", "nt")]
    + [named(product, layout, *shape, 0, "float64") for shape in SHAPES[:-1:3] for layout in ("nn", "nt")]
    + [
        named(product, layout, *shape, 0, dtype)
        for dtype in ("bfloat16", "float16")
        for shape in SHAPES[1:8:2]
        for layout in ("nn", "nt")
    ]
    + [named(convolution, part, *layer) for layer in LAYERS for part in ("forward", "input", "weight")]
    + [named(small_sum), named(attention, 256), named(attention, 2048)]
)


def best_seconds(call: Callable[[], object]) -> float:
    times, deadline = [], time.perf_counter() + 0.02
    while len(times) < 2 or time.perf_counter() < deadline:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def serve() -> None:
    print(json.dumps(list(CASES)), flush=True)
    current = None
    for line in sys.stdin:
        if line != current:
            current, (call, operations) = line, CASES[line.strip()]()
        print(json.dumps([best_seconds(call), operations]), flush=True)


if __name__ == "__main__":
    serve()
