"""Ordinary programs that were not written with jit in mind."""

import math
import types

import numpy as np
import pytest
from counted import Counted, assert_same

import rushlight as torch
from rushlight import nn

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.compiler.RecompileWarning")


@pytest.mark.parametrize(
    ("function", "traces"),
    [
        (lambda x: x / np.sqrt(x.size(0)), 3),
        (lambda x: (x / math.sqrt(x.size(0)), math.log(x.size(0)), math.exp(-x.max().item())), 1),
        (lambda x: math.log(x.size(0), 3), 3),
        (lambda x: x * torch.from_numpy(np.ones(1) * x.size(0)), 3),
        (lambda x: x * (np.float64(2) * x.size(0)) + (np.int64(0) - x.size(0)), 1),
        (lambda x: x * (np.int64(4) < x.size(0)), 1),
        (lambda x: {"4": x * 2}.get(str(x.size(0)), x), 3),
        (lambda x: f"layer{x.size(0)}", 3),
        (lambda x: x[: int(x.size(0) * 0.3)], 1),
        (lambda x: x.repeat_interleave(x.long()), 1),
        (lambda x: (torch.equal(x, x % 4), torch.allclose(x, x % 5)), 1),
        (lambda x: torch._check(x.size(0) > 2, lambda: f"only {x.size(0)} rows"), 1),
    ],
)
def test_numbers(function, traces):
    fast = Counted(function)
    for size in (4, 5, 6, 4):
        fast.check(torch.arange(float(size)))
    assert fast.traces == traces


def test_an_object_that_hides_a_size_is_not_stale():
    fast = torch.jit(lambda x: types.SimpleNamespace(rows=x.size(0)))
    assert [fast(torch.ones(size)).rows for size in (2, 3, 4)] == [2, 3, 4]


def test_numbers_that_are_read_and_kept():
    log, sums = [], {"total": 0.0}

    @torch.jit
    def step(x):
        log.append(x.sum().item())
        sums["total"] += x.max().item()

    for size in (1, 2, 3):
        step(torch.ones(size))
    assert (log, sums) == ([1, 2, 3], {"total": 3})


def test_a_branch_that_fails_for_the_first_call():
    def greatest(x):
        kept = x[x > 0]
        return torch.cond(kept.size(0) > 0, lambda: kept.amax(0), lambda: x.new_zeros(()))

    fast = Counted(greatest)
    for values in ([-1.0], [2.0, 3.0], [-1.0, -2.0], [4.0]):
        fast.check(torch.tensor(values))
    assert fast.traces == 2


def test_gradients_through_a_loop():
    fast = torch.jit(lambda x: torch.while_loop(lambda x: x < 10, lambda x: (x * 2,), (x,))[0])
    starts = [torch.tensor(start, requires_grad=True) for start in (1.0, 6.0, 20.0)]
    assert [torch.autograd.grad(fast(x), x)[0].item() for x in starts] == [16, 2, 1]


def scaled_step(model):
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu")

    def step(x):
        optimizer.zero_grad()
        scaler.scale(model(x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        return scaler.get_scale()

    return step


def lbfgs_step(model):
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)

    def step(x):
        def closure():
            optimizer.zero_grad()
            loss = model(x.clamp(max=3)).square().sum()
            loss.backward()
            return loss

        optimizer.step(closure)

    return step


@pytest.mark.parametrize("make_step", [scaled_step, lbfgs_step])
def test_steps_whose_python_needs_data(make_step):
    def run(wrap):
        torch.manual_seed(0)
        model = nn.Linear(2, 1)
        step = wrap(make_step(model))
        return [step(torch.full((2,), value)) for value in (1.0, 2.0, torch.inf, 1.0)], model.weight

    assert_same(run(torch.jit), run(lambda step: step))


def test_averaging_weights():
    model = nn.Linear(1, 1)
    averaged = torch.optim.swa_utils.AveragedModel(model)
    update = Counted(lambda: averaged.update_parameters(model))
    for value in (1.0, 2.0, 6.0):
        nn.init.constant_(model.weight, value)
        update()
    assert (averaged.module.weight.item(), update.traces) == (3, 1)


def test_a_backward_hook_is_a_guard():
    model, x = nn.Linear(1, 1), torch.ones(1, requires_grad=True)
    fast = torch.jit(lambda x: torch.autograd.grad(model(x).sum(), x)[0])
    before = fast(x)
    model.register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] * 2,))
    assert_same(fast(x), before * 2)


def test_pytorchs_other_names():
    from rushlight._higher_order_ops.while_loop import while_loop

    assert torch._higher_order_ops.while_loop is while_loop is torch.while_loop
    assert torch._higher_order_ops.cond is torch.cond
    x = torch.ones(3)
    torch._dynamo.mark_dynamic(x, 0, specialize_on=[lambda size: size == 3])
    torch._dynamo.decorators.mark_unbacked(x, 0, shape_id="batch")
    assert torch._dynamo.mark_static(nn.Linear) is nn.Linear

    @torch.jit
    def ones(count):
        size = count.item()
        torch.sym_constrain_range_for_size(size, min=2, max=4)
        return torch.ones(size) if size > 1 else None

    assert [len(ones(torch.tensor(count))) for count in (2, 4)] == [2, 4]
    with pytest.raises(RuntimeError, match="check"):
        ones(torch.tensor(5))


def test_a_schedule_written_by_hand():
    def rate(step):
        return step / 2 if step < 2 else 0.5 * (1 + math.cos(math.pi * (step - 2) / 8))

    fast, cosine = Counted(rate), math.cos
    for step in range(10):
        fast.check(step)
    assert fast.traces == 2
    assert math.cos is cosine
    with pytest.raises(ValueError):
        torch.jit(lambda step: math.sqrt(step))(-1)


def test_a_schedulers_count():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
    optimizer.step()
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    fast = Counted(lambda: (schedule.last_epoch, schedule.step())[0])
    assert ([fast() for _ in range(3)], fast.traces) == ([0, 1, 2], 1)
    with pytest.raises(NotImplementedError, match="last_epoch is read after"):
        torch.jit(lambda: (schedule.step(), schedule.last_epoch))()


def test_a_module_that_keeps_its_position():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys, self.position = torch.zeros(4), 0

        def forward(self, x):
            self.keys[self.position : self.position + x.size(0)] = x
            self.position += x.size(0)

    cache = Cache()
    fast = torch.jit(cache)
    for key in (1.0, 2.0, 3.0):
        fast(torch.tensor([key]))
    assert (cache.keys.tolist(), cache.position) == ([1, 2, 3, 0], 3)
