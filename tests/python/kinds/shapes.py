"""Empty tensors and layouts."""

import torch
import torch.nn.functional as F

from . import raised


def reductions_of_nothing(compile):
    f = compile(
        lambda x: (x.sum(0), x.mean(0), x.prod(), (x > 0).all(0), x.softmax(0), x.t() @ x, x.logsumexp(0))
    )
    largest = compile(lambda x: x.amax(0))
    return [(f(x), raised(largest, x)) for x in (torch.ones(2, 2), torch.ones(0, 2), torch.ones(2, 0))]


def gradients_of_an_empty_batch(compile):
    weight = torch.ones(3, 2, requires_grad=True)
    f = compile(lambda ids: F.layer_norm(F.embedding(ids, weight) @ weight.t(), (3,)).square().sum())
    return [torch.autograd.grad(f(torch.zeros(n, dtype=torch.long)), weight) for n in (0, 2, 0)]


def slices_that_come_out_empty(compile):
    @compile
    def f(x, start, stop):
        x[start:stop] += 1
        return torch.cat([x[:start], x[stop:], x[start:stop] * 2]), x[x > 99].sum()

    return [f(torch.arange(3.0), *ends) for ends in ((1, 2), (2, 1), (5, 9), (-9, 0), (0, -1))]


def strides_of_results(compile):
    f = compile(lambda x: (x + 1, x.clone(), x.double(), torch.ones_like(x), x.contiguous(), x.sum(0), x > 0))
    x = torch.ones(2, 3, 4)
    return [[y.stride() for y in f(view)] for view in (x, x.permute(2, 0, 1), x.transpose(0, 1)[..., ::2])]


def strides_seen_inside(compile):
    @compile
    def f(x):
        y = (x * 2).t()
        return y.is_contiguous(), y.stride(), raised(y.view, -1), y.as_strided((2, 2), (1, 2), 1)

    return [f(torch.arange(6.0).view(2, 3)), f(torch.arange(6.0).view(3, 2).t())]


def channels_last_training(compile):
    layers = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 2), torch.nn.BatchNorm2d(2), torch.nn.MaxPool2d(2))
    fast, results = compile(layers), []
    for layout in (torch.channels_last, torch.contiguous_format):
        x = torch.randn(2, 2, 5, 5).contiguous(memory_format=layout).requires_grad_()
        y = fast(x)
        y.flatten(1).cumsum(1).square().sum().backward()
        results += [y.stride(), y[0], x.grad.stride(), x.grad[0, 0, 0]]
    return results


def inputs_with_offsets_and_zero_strides(compile):
    f, base = compile(lambda x: (x @ x, x.cumsum(1), x.flatten()[1:3])), torch.arange(12.0)
    return [
        f(x)
        for x in (
            base[3:7].view(2, 2),
            base[:2].expand(2, 2),
            base.unfold(0, 2, 1)[4:6],
            base[5].expand(2, 2),
        )
    ]
