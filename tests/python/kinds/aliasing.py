"""Views, writes, and which results share memory."""

import numpy as np
import torch


def same_tensor_then_distinct(compile):
    @compile
    def f(a, b):
        a.add_(1)
        return a * b

    x, y = torch.ones(2, 2), torch.arange(4.0).view(2, 2)
    return [f(x, y), f(y, y), f(y, y.t()), f(y[0], y[:, 0]), f(y[0], y[1]), f(x, y.detach()), x, y]


def equal_results_stay_apart(compile):
    f = compile(lambda x: (x + 1, x + 1, x.clone(), x * 1, torch.zeros(2), torch.zeros(2), torch.cat([x])))
    x = torch.ones(2)
    results = f(x)
    for index, result in enumerate(results):
        result.add_(index)
    return [results, x, f(x)]


def views_of_a_result_stay_together(compile):
    @compile
    def f(x):
        y = x * 2
        return y[0], y.t(), y.view(-1)[1::2], x[1], x.expand(2, 2, 2)

    x = torch.arange(4.0).view(2, 2)
    results = f(x)
    results[0].add_(10)
    x.neg_()
    return results


def reshape_aliases_only_if_it_can(compile):
    @compile
    def f(x):
        x.reshape(-1).add_(1)
        x.contiguous().mul_(2)
        x.float().sub_(1)
        return x * 1

    return [
        f(x) for x in (torch.ones(2, 3), torch.ones(3, 2).t(), torch.ones(1, 2).t(), torch.ones(2, 2).long())
    ]


def swap_and_shift(compile):
    @compile
    def f(a, b):
        kept = a.clone()
        a.copy_(b)
        b.copy_(kept)
        a[1:] = a[:-1].clone()
        b[0], b[1] = b[1], b[0]
        b[[2, 3]] = b[[3, 2]]
        a.copy_(a.flip(0) + a.roll(1))

    a, b = torch.arange(4.0), torch.arange(4.0) + 10
    f(a, b)
    return a, b


def read_before_and_after_a_write(compile):
    @compile
    def f(x, index):
        before, picked = x.sum(0), x[index]
        x[index] = -1.0
        index.add_(1)
        x.diagonal().mul_(before)
        return before, picked, x[index], x @ x

    return f(torch.arange(9.0).view(3, 3), torch.tensor([0, 1]))


def out_is_an_operand(compile):
    @compile
    def f(x, y):
        torch.add(x, y, out=x)
        torch.cumsum(x, 0, out=y)
        torch.mul(y, 2, out=x)
        return torch.add(x, y, out=torch.empty(0))

    x, y = torch.ones(3), torch.arange(3.0)
    return f(x, y), x, y


def numpy_writes_between_operators(compile):
    array = np.zeros(3, np.float32)

    @compile
    def f(x, alias):
        first = x + 1
        array[0] += 5
        alias.add_(first)
        made = x * 2
        made.numpy()[1] = -1
        return first, made + x, array.tolist()

    return [f(torch.from_numpy(array), torch.from_numpy(array)) for _ in range(2)]


def recurrence_through_one_buffer(compile):
    @compile
    def f(table):
        for row in range(1, len(table)):
            table[row, 1:] = table[row - 1, 1:] + table[row - 1, :-1]
        return table[-1]

    return [f(torch.eye(n)[:1].repeat(n, 1)) for n in (1, 4, 6)]
