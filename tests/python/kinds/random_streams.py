"""Generators advance as in eager mode."""

import torch
import torch.nn.functional as F


def unused_and_repeated_draws(compile):
    @compile
    def f():
        torch.rand(3)
        return torch.rand(2) - torch.rand(2), torch.randint(9, (3,)), torch.randperm(4)

    return [f(), torch.rand(1), f()]


def own_generators_and_saved_state(compile):
    generator = torch.Generator().manual_seed(3)

    @compile
    def f(x):
        state = torch.get_rng_state()
        first = torch.randn_like(x) + torch.rand(2, generator=generator)
        torch.set_rng_state(state)
        return first, torch.randn_like(x)

    return [f(torch.ones(2)), f(torch.ones(2)), torch.rand(1, generator=generator)]


def draws_that_depend_on_pending_values(compile):
    @compile
    def f(x):
        p = x.softmax(-1)
        return torch.multinomial(p, 2), torch.bernoulli(p), torch.normal(x, p), torch.rand(1)

    return [f(torch.arange(8.0).view(2, 4) / 4) for _ in range(2)]


def draws_into_views(compile):
    @compile
    def f(x):
        before = x + 1
        x[0].uniform_()
        x[:, 1].normal_()
        x.t()[2].random_(5)
        return before, x * 2

    return f(torch.zeros(3, 3))


def one_draw_is_shared_by_its_broadcast(compile):
    return compile(lambda x: x + torch.rand(1, 2).expand(3, 2) + torch.rand(()))(torch.zeros(3, 2))


def dropout_masks(compile):
    x = torch.ones(400, requires_grad=True)
    f = compile(lambda: (F.dropout(x, 0.5), F.dropout(x, 0.5)))
    (a, b), (c, _) = f(), f()
    a.sum().backward()
    return torch.equal(a, b), torch.equal(a, c), torch.equal(x.grad, a)
