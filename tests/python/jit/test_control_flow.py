"""`cond` and `while_loop` mean the same in eager mode, under `compile` and under `jit`."""

import pytest
from counted import Counted, assert_same

import rushlight as torch

WEIGHT = torch.linspace(0.5, 1.5, 3).requires_grad_()


def signed(x):
    return torch.cond(x.sum() > 0, lambda x: (x.sqrt(), x.shape[0]), lambda x: (x * 2, 7), (x,))


def sized(x):
    return torch.cond(x[0, 0] > 0, lambda: x[x > 0.5], lambda: x[0]) + 1


def nested(x):
    return torch.cond(x.shape[0] > 2, lambda: signed(x)[0], lambda: -signed(-x)[0].abs())


def guarded(x):
    index = (x[0, :1] < 0).long() * 100
    return torch.cond(index.sum() == 0, lambda: x[index], lambda: x[:1])


def halved(x):
    def body(count, x):
        return count + 1, torch.cond(x.sum() > 0, lambda: x / 2, lambda: x / 3)

    return torch.while_loop(lambda count, x: x.abs().sum() > 0.1, body, (0, x))


def rows_summed(x):
    index, total = torch.while_loop(
        lambda index, total: index < x.shape[0],
        lambda index, total: (index + 1, total + x[index] * torch.tensor([1.0, 2, 3]).add_(1)),
        (torch.tensor(0), torch.zeros(3)),
    )
    return total * index


def slopes(x):
    x = x.detach().requires_grad_()
    y = torch.cond(x.sum() > 0, lambda: (x * WEIGHT).sqrt(), lambda: x[:1].exp())
    found = torch.autograd.grad((y * y.sum()).sum(), [x, WEIGHT], allow_unused=True, materialize_grads=True)
    return y.detach(), found


INPUTS = [sign * (torch.arange(rows * 3.0).view(rows, 3) + 1) / 7 for rows in (3, 2, 5) for sign in (1, -1)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("function", [signed, sized, nested, guarded, halved, rows_summed, slopes])
def test_one_trace_serves_every_outcome(function, order):
    fast, compiled = Counted(function), torch.compile(function, fullgraph=function is not rows_summed)
    for x in INPUTS[::order]:
        assert_same(compiled(x), fast.check(x))
    assert fast.traces == 1


def test_eager_results():
    assert_same(signed(torch.tensor([4.0])), (torch.tensor([2.0]), 1))
    assert_same(halved(torch.tensor([0.5])), (3, torch.tensor([0.0625])))


def test_only_the_taken_branch_writes_and_draws():
    def run(wrap):
        torch.manual_seed(0)
        total = torch.zeros(2)
        step = wrap(lambda flag: torch.cond(flag, lambda: total.add_(torch.rand(2)) * 1, lambda: total - 1))
        return [step(torch.tensor(flag)) for flag in (False, True, True, False)], total, torch.rand(1)

    assert_same(run(torch.jit), run(lambda step: step))


def test_gradients_from_outside():
    def forward(x):
        return torch.cond(x.sum() > 0, lambda: (x * WEIGHT).log(), lambda: x * x * WEIGHT)

    fast = Counted(forward)
    for x in INPUTS:
        x = x.clone().requires_grad_()
        assert_same(*(torch.autograd.grad(function(x).sum(), [x, WEIGHT]) for function in (fast, forward)))
    assert fast.traces == 1


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda x: torch.cond(x > 0, abs, abs, (x,)), "must have one element"),
        (lambda x: torch.cond(True, abs, abs, x), "must be in a tuple"),
        (
            lambda x: torch.cond(x[0] > 0, lambda: x, lambda: (x, x)),
            r"different results: \(Tensor, Tensor\) and Tensor",
        ),
        (lambda x: torch.cond(x[0] > 0, lambda: x, lambda: x.long()), "int64.*float32"),
        (lambda x: torch.while_loop(lambda x: x[0] < 0, lambda x: x[1:], (x,)), "must keep both"),
        (
            lambda x: torch.while_loop(lambda x: x[0] < 0, lambda x: (x, x), (x,)),
            "takes 1 values, but gives 2",
        ),
        (
            lambda x: torch.cond(
                x[0] > 0,
                lambda: (x,),
                lambda: torch.while_loop(lambda x: x[0] < 0, lambda x: x * WEIGHT, (x,)),
            ),
            "gradients through while_loop",
        ),
    ],
)
def test_misuse(use, words):
    with pytest.raises(RuntimeError, match=words):
        torch.jit(use)(torch.ones(3))
    assert (torch.ones(1) + 1).item() == 2
