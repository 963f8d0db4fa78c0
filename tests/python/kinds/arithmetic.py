"""Integer division, NaN, casts, and the accuracy of reductions."""

import torch
import torch.nn.functional as F

from . import raised

INF, NAN = float("inf"), float("nan")


def division_of_every_sign(compile):
    f = compile(lambda a, b: (a // b, a % b, a.fmod(b), torch.div(a, b, rounding_mode="trunc"), a / b))
    a = torch.tensor([-7, 7, -6, 0])
    return [f(a.to(dtype), b) for dtype in (torch.int8, torch.int64) for b in (2, -2, -1, 3)]


def division_of_positions(compile):
    @compile
    def f(n, shift):
        i = torch.arange(n) - shift
        return i // 4 * 4 + i % 4, i // -3, (i // 2) // -2, -i % 3, (i * 6) // 4, torch.arange(n, -n, -3) // 2

    return [f(5, 3), f(4, -1)]


def integers_beyond_floats(compile):
    f = compile(lambda a, b: (a // b, a % b, a + 1, a * 3, a.sum(), a.max(), a == 2**53, a.int(), a >> 60))
    return [f(torch.tensor([2**53 + 1, -(2**62) - 1]), b) for b in (3, 2**40 + 1)]


def narrow_integers_wrap_at_each_step(compile):
    f = compile(lambda x: ((x + 100) // 2, (x * x).float(), (-x).abs(), (x - 101) > 0, x.sum(), x.cumsum(0)))
    return [f(torch.tensor([100, 127, 0], dtype=dtype)) for dtype in (torch.int8, torch.uint8)]


def division_by_zero(compile):
    f, x = compile(lambda a, b: torch.where(b != 0, a // b, 0)), torch.tensor([4, 0])
    return raised(f, x, x), f(x, x + 1), f(x.float(), x.float())


def no_algebra_on_special_values(compile):
    f = compile(lambda x: (x * 0, x - x, x / x, x == x, 1 / (x + 0), x.log().exp(), x.sqrt() ** 2, ~(x < 1)))
    return f(torch.tensor([NAN, INF, -INF, -0.0, -1.0]))


def nan_in_each_place_of_a_reduction(compile):
    f = compile(
        lambda x: (x.amax(1), x.argmin(1), x.max(0).indices[:3], x.cummax(1).values[:, -1], x.relu().sum(1))
    )
    x = torch.arange(111.0).view(3, 37)
    x[0, 0] = x[1, 36] = NAN
    return f(x), f(x.t().contiguous().t())


def masked_rows(compile):
    f = compile(
        lambda x: (x.softmax(-1), x.log_softmax(-1), x.logsumexp(-1), x.sort().values, x.clamp(-1, 1))
    )
    return f(torch.tensor([[-INF, -INF], [-INF, 0.0], [INF, 1.0], [NAN, 1e30]]))


def nan_in_an_unused_branch(compile):
    x = torch.tensor([-1.0, 0.0, 4.0], requires_grad=True)
    y = compile(lambda: torch.where(x > 0, x.sqrt(), x))()
    return y, torch.autograd.grad(y.sum(), x)


def gradients_of_extremes_that_meet_nan(compile):
    x = torch.tensor([[1.0, NAN, 3.0], [2.0, 2.0, 0.0]], requires_grad=True)
    extremes = compile(lambda: (x.amax(1), x.amin(0), x.max(), x.min(1).values))()
    return [torch.autograd.grad(y.sum(), x) for y in extremes]


def every_cast_rounds(compile):
    @compile
    def f(x):
        half = x.half()
        return (
            (half.float() - x) * 1e4,
            (half * half / half),
            x.bfloat16() + 1 - 1,
            x.int().float(),
            x.bool() + 0,
        )

    return f(torch.tensor([0.1, 300.7, -2.9, 1e-3]))


def promotion(compile):
    @compile
    def f(i, h, wide):
        flags = i > 1
        return i * 0.5, h * wide, i + wide, flags + flags, flags * 2, i.to(torch.uint8) + i, i.sum(), i**2

    return f(
        torch.tensor([1, 2], dtype=torch.int8), torch.ones(2).half(), torch.tensor(0.1, dtype=torch.float64)
    )


def writes_round_to_their_destination(compile):
    @compile
    def f(x):
        whole, half = torch.zeros(2, dtype=torch.int32), torch.zeros(2).half()
        whole[:] = x
        half += x
        return whole * x, (half - x) * 1e3

    return f(torch.tensor([1.7, -2049.3]))


def long_sums(compile):
    @compile
    def f(x):
        columns = x.view(-1, 4)
        return x.sum(), columns.mean(0), x.cumsum(0)[-1], x.bfloat16().sum(), x.half().mean(), (x > 0).sum()

    return f(torch.full((1 << 20,), 0.1))


def variance_far_from_zero(compile):
    f = compile(lambda x: (x.var(), x.std(0)[:2], F.layer_norm(x, x.shape[1:])[0, :3], x.double().var(1)[:2]))
    return f((torch.arange(4096.0) % 7).view(64, 64) + 256)
