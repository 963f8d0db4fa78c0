"""Gradients, optimizers and schedules under `jit`."""

import copy
import functools

import pytest
from counted import Counted, assert_same

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn, optim
from rushlight.optim import lr_scheduler

OPTIMIZERS = {
    "sgd": functools.partial(optim.SGD, lr=0.1),
    "momentum": functools.partial(optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.01),
    "adamw": functools.partial(optim.AdamW, lr=0.01),
    "rmsprop": functools.partial(optim.RMSprop, lr=0.01),
}


def train(wrap, make_optimizer, schedule):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.2), nn.Linear(8, 3))
    model[0].bias.requires_grad = False  # Its gradient is rounding noise, which Adam would magnify.
    optimizer = make_optimizer(model.parameters())
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 10)

    def step(x, y, count):
        if schedule == "by hand":
            for group in optimizer.param_groups:
                group["lr"] = 0.05 * (count + 1) / 4 if count < 3 else 0.02
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        if schedule == "inside":
            scheduler.step()
        return loss

    step, losses = wrap(step), []
    for count in range(8):
        losses.append(step(torch.randn(4 + count, 4), torch.randint(0, 3, (4 + count,)), count).detach())
        if schedule == "outside":
            scheduler.step()
    gradients = [parameter.grad for parameter in model.parameters()]
    return step, (losses, dict(model.state_dict()), gradients, optimizer.state_dict())


@pytest.mark.parametrize("schedule", ["outside", "inside", "by hand"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_whole_step_with_a_schedule(name, schedule):
    step, got = train(Counted, OPTIMIZERS[name], schedule)
    assert_same(got, train(lambda step: step, OPTIMIZERS[name], schedule)[1])
    assert step.traces == 1 + (name != "sgd") + (schedule == "by hand")


def test_checking_passes_a_sound_step():
    checked = functools.partial(torch.jit, check=True)
    assert_same(
        train(checked, OPTIMIZERS["adamw"], "inside")[1], train(lambda f: f, OPTIMIZERS["adamw"], "inside")[1]
    )


def test_loaded_optimizer_state_is_used():
    def run(wrap):
        weight = nn.Parameter(torch.ones(3))
        optimizer = optim.Adam([weight], lr=0.1)

        @wrap
        def step():
            (weight**3).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

        step(), step()
        saved = copy.deepcopy(optimizer.state_dict())
        step(), step()
        optimizer.load_state_dict(saved)
        step(), step()
        return weight.detach(), optimizer.state[weight]["step"]

    assert_same(run(torch.jit), run(lambda step: step))


def test_a_rate_used_after_its_schedule_is_refused():
    optimizer = optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.5)
    with pytest.raises(NotImplementedError, match="after its scheduler"):
        torch.jit(lambda: (scheduler.step(), scheduler.get_last_lr()))()
    assert optimizer.param_groups[0]["lr"] == 1.0


def test_gradients_accumulate_across_calls():
    weight = torch.ones(2, requires_grad=True)
    fast = Counted(lambda x: (weight * x).sum().backward())
    for count in (1, 2, 3, 4):
        fast(torch.ones(2))
        assert weight.grad.tolist() == [count, count]
    weight.grad = None
    fast(torch.ones(2))
    assert weight.grad.tolist() == [1, 1]
    assert fast.traces == 2


def test_the_gradient_of_an_argument_reaches_the_caller():
    fast = Counted(lambda x: (x * x).sum().backward())
    for size in (2, 3, 4):
        x = torch.rand(size, requires_grad=True)
        fast(x), fast(x)
        assert_same(x.grad, 4 * x.detach())
    assert fast.traces == 2


def test_an_update_by_assigning_data():
    def run(wrap):
        weight = torch.ones(2, requires_grad=True)

        @wrap
        def step(rate):
            (gradient,) = torch.autograd.grad((weight**2).sum(), weight)
            weight.data = weight.data - rate * gradient

        for count in range(4):
            step(0.1 / (count + 1))
        return step, weight.detach()

    step, got = run(Counted)
    assert_same(got, run(lambda step: step)[1])
    assert step.traces == 1


def test_second_derivatives_inside():
    def curvature(x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x)[0]

    fast = Counted(curvature)
    for size in (2, 5):
        fast.check(torch.rand(size))
    assert fast.traces == 1


def test_backward_from_outside_runs_no_python():
    model, calls = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), []
    model[0].weight.register_hook(lambda gradient: calls.append(1) or gradient * 2)

    def forward(x):
        hidden = model(x).clone()
        hidden[:, 0] = x[:, 1] * 3
        return hidden, hidden.diagonal().sum(), x.shape[0]

    fast = Counted(forward)
    for rows in (2, 5, 1):
        leaf = torch.rand(rows, 3, requires_grad=True)
        found = []
        for function in (fast, forward):
            hidden, trace, _ = function(leaf * 2)
            found.append(torch.autograd.grad(hidden.square().sum() + trace, [leaf, *model.parameters()]))
        assert_same(*found)
    assert (fast.traces, len(calls)) == (1, 6)


def test_misuse_of_an_outer_backward_is_reported():
    weight = torch.rand(2, requires_grad=True)
    fast = torch.jit(lambda x: (x * weight).exp().sum())
    for _ in range(2):
        x = torch.rand(2)
        result = fast(x)
        with pytest.raises(NotImplementedError, match="create_graph"):
            torch.autograd.grad(result, weight, create_graph=True)
        result.backward()
        with pytest.raises(RuntimeError, match="second time"):
            result.backward()
        result = fast(x)
        x.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            result.backward()
    with pytest.raises(NotImplementedError, match="made before the call"):
        torch.jit(lambda x: x.sum().backward())(weight * 2)


def test_a_gradient_that_would_pass_outside_the_call_is_refused():
    x = torch.rand(2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="made before the call"):
        torch.jit(lambda x, y: torch.autograd.grad(y.sum() + x.sum(), x))(x, x * 2)
    slope = torch.jit(lambda y: torch.autograd.grad(y.square().sum(), y)[0])
    assert_same(slope(x * 2), 4 * x.detach())


def test_a_write_to_an_argument_keeps_its_history():
    fast = torch.jit(lambda total, x: total.add_(x * 3) * 1)
    for _ in range(2):
        total, x = torch.zeros(2), torch.ones(2, requires_grad=True)
        result = fast(total, x)
        assert torch.autograd.grad((total + result).sum(), x, retain_graph=True)[0].tolist() == [6, 6]
        (total + result).sum().backward()
        assert x.grad.tolist() == [6, 6]


def test_a_result_that_gets_no_gradient_sends_none():
    fast = torch.jit(lambda a, b: (a * 2, (a * b).reciprocal(), b + 1))
    for _ in range(2):
        a, b = torch.zeros(2, requires_grad=True), torch.ones(2, requires_grad=True)
        doubled, _, shifted = fast(a, b)
        doubled.sum().backward(retain_graph=True)
        assert (a.grad.tolist(), b.grad) == ([2, 2], None)
        (doubled + shifted).sum().backward()
        assert (a.grad.tolist(), b.grad.tolist()) == ([4, 4], [1, 1])
    with pytest.raises(NotImplementedError, match="over 32 results"):
        torch.jit(lambda a: [a * count for count in range(33)])(a)[0].sum().backward()


def test_custom_functions_and_checkpoints_are_traced():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 3 * ctx.saved_tensors[0] ** 2

    def slope(x):
        x = x.detach().requires_grad_()
        y = torch.utils.checkpoint.checkpoint(
            lambda x: F.dropout(Cube.apply(x), 0.5).sin(), x, use_reentrant=False
        )
        return torch.autograd.grad(y.sum(), x)[0]

    fast = Counted(slope)
    for size in (8, 9, 30):
        x, state = torch.rand(size), torch.get_rng_state()
        got = fast(x)
        torch.set_rng_state(state)
        assert_same(got, slope(x))
    assert fast.traces == 1


def test_a_replaced_member_is_seen_though_its_module_is_not_called():
    class Scaled(torch.nn.Module):
        @torch.jit
        def forward(self, x):
            return x * self.factor

    inner, outer = Scaled(), torch.nn.Module()
    through_closure = torch.jit(lambda x: x + outer.inner.shift)
    outer.inner = inner
    for value in (1.0, 2.0, 3.0):
        inner.factor = torch.nn.Parameter(torch.tensor(value))
        inner.register_buffer("shift", torch.tensor(value))
        assert (inner(torch.ones(1)).item(), through_closure(torch.zeros(1)).item()) == (value, value)
