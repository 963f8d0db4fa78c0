"""What is raised, and what has happened by then."""

import torch
import torch.nn.functional as F

from . import raised


def shape_errors_are_caught_inside(compile):
    @compile
    def f(a, b):
        a.add_(1)
        try:
            return a @ b
        except RuntimeError:
            return a @ b.t()
        finally:
            a.mul_(2)

    a = torch.ones(1, 2)
    return f(a, torch.ones(2, 3)), f(a, torch.ones(3, 2)), a


def results_escape_through_an_exception(compile):
    @compile
    def f(x):
        x.add_(1)
        raise KeyError(x * 2)

    x = torch.ones(2)
    try:
        f(x)
    except KeyError as error:
        return error.args[0], x


def unused_bad_indices(compile):
    x = torch.ones(2, 3)
    uses = (
        lambda i: x[i],
        lambda i: x.gather(1, i[None]),
        lambda i: x.index_select(0, i),
        lambda i: F.embedding(i, x),
        lambda i: F.one_hot(i, 3),
        lambda i: F.cross_entropy(x[:1], i),
        lambda i: x.clone().scatter_(1, i[None], 1.0),
    )
    return [
        raised(compile(lambda i, use=use: use(i + 1) is None), torch.tensor([index]))
        for use in uses
        for index in (0, 2, -5)
    ]


def the_first_error_wins(compile):
    @compile
    def f(x, i):
        x[i * 2]
        return x.view(7)

    return [raised(f, torch.ones(3), torch.tensor([index])) for index in (1, 2)]


def state_after_a_failure(compile):
    steps, total = torch.zeros(()), torch.zeros(3)

    @compile
    def f(i):
        steps.add_(1)
        total[i - 1] += 1
        steps.add_(10)

    return [(raised(f, torch.tensor([index])), steps.clone(), total.clone()) for index in (1, 9, 2)]


def replaced_data_after_a_failure(compile):
    x = torch.zeros(3)

    @compile
    def f(i):
        x.data = x + 1
        x[i - 1] += 10
        x.data = x * 2

    return [(raised(f, torch.tensor([index])), x.clone()) for index in (1, 9, 2)]


def misuse_of_the_tape(compile):
    x = torch.ones(2, requires_grad=True)

    def overwritten():
        y = x.exp()
        y.add_(1)
        y.sum().backward()

    def twice():
        loss = (x * x).sum()
        loss.backward()
        loss.backward()

    return [raised(compile(f)) for f in (overwritten, twice, lambda: x.add_(1))], x.grad
