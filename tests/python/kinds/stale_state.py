"""Python state that changes between calls."""

import types

import torch
from torch import nn


def containers_and_attributes(compile):
    config, scales, seen = types.SimpleNamespace(act=torch.relu, dim=0), {"a": 1.0}, []

    @compile
    def f(x):
        seen.append(len(seen))
        return config.act(x * sum(scales.values()) + len(seen)).sum(config.dim)

    x = torch.randn(2, 3)
    results = [f(x)]
    config.act, config.dim, scales["b"] = torch.tanh, 1, 2.0
    return [*results, f(x), seen]


def patched_class_and_swapped_submodule(compile):
    class Scale(nn.Module):
        def forward(self, x):
            return x * 2

    model = nn.Sequential(nn.Linear(2, 2), Scale())
    fast, x = compile(model), torch.randn(1, 2)
    results = [fast(x)]
    Scale.forward = lambda self, x: x * 3
    results.append(fast(x))
    model[0] = nn.Linear(2, 3, bias=False)
    results.append(fast(x))
    model.append(nn.Tanh())
    return [*results, fast(x)]


def parameter_data_replaced(compile):
    layer, x = nn.Linear(2, 2), torch.ones(1, 2)
    fast = compile(layer)
    results = [fast(x)]
    layer.weight.data = torch.arange(4.0).view(2, 2).t()
    results.append(fast(x))
    layer.double()
    results.append(fast(x.double()))
    layer.requires_grad_(False)
    return [*results, fast(x.double()).requires_grad]


def data_replaced_inside(compile):
    weight = nn.Parameter(torch.ones(2))

    @compile
    def f():
        before = weight * 2
        weight.data = weight.data + 1
        weight.data.mul_(3)
        return before, weight * 2

    return [f(), f(), weight]


def default_dtype_and_grad_mode(compile):
    f, x = (
        compile(lambda x: (torch.ones(2) / 3 + torch.arange(2) * 0.5, x * 2)),
        torch.ones(1, requires_grad=True),
    )
    results = [f(x)[0], f(x)[1].requires_grad]
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            return [*results, f(x)[0], f(x)[1].requires_grad]
    finally:
        torch.set_default_dtype(torch.float32)


def numbers_that_compare_equal(compile):
    f, x = compile(lambda x, n: (x * n, 1 / (x * n))), torch.tensor([1, 2], dtype=torch.int8)
    return [f(x, n) for n in (1, 1.0, True, 0.0, -0.0, 0, False)]


def cache_filled_inside(compile):
    cache = {}

    @compile
    def f(x):
        if len(cache.get("table", ())) < len(x):
            cache["table"] = torch.arange(2.0 * len(x)).cos()
        return x * cache["table"][: len(x)]

    return [f(torch.ones(n)) for n in (1, 2, 3, 1)]


def generator_resumed_across_calls(compile):
    def running_total():
        total = torch.zeros(2)
        while True:
            total += yield total * 1

    totals = running_total()
    next(totals)
    f = compile(lambda x: totals.send(x * 2))
    return [f(torch.ones(2)) for _ in range(3)]
