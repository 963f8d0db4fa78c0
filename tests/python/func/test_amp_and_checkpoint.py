"""Autocast, the gradient scaler, and activation checkpointing."""

import math
import threading

import pytest
from interpreter import IS_PYPY

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential

MODES = pytest.mark.parametrize("wrap", [lambda f: f, torch.compile], ids=["eager", "compiled"])


@MODES
def test_autocast_chooses_dtypes_and_keeps_gradients_wide(wrap):
    layer, x = nn.Linear(4, 4), torch.randn(2, 4)

    def f():
        y = layer(x)
        low = [y, x @ x.T, y.softmax(1), torch.einsum("ij,kj", x, x), F.conv1d(x[None], x[:, :2, None])]
        wide = [
            F.mse_loss(y, x),
            y.prod(),
            y + x,
            torch.einsum("ij,ij->ij", x, x),
            F.pad(y, (1, 1), "reflect"),
        ]
        return low, wide, x.double() @ x.double().T

    with torch.autocast("cpu"):
        low, wide, double = wrap(f)()
    assert {y.dtype for y in low} == {torch.bfloat16} and {y.dtype for y in wide} == {torch.float32}
    assert double.dtype is torch.float64 and wrap(f)()[0][0].dtype is torch.float32
    assert low[0].equal(F.linear(x.bfloat16(), layer.weight.bfloat16(), layer.bias.bfloat16()))
    low[0].sum().backward()
    assert layer.weight.grad.equal(x.bfloat16().sum(0).float().expand(4, 4))


def test_autocast_nests_and_belongs_to_its_thread():
    seen = []
    with torch.autocast("cpu", torch.float16):
        with torch.autocast("cpu", enabled=False):
            seen.append(torch.is_autocast_enabled("cpu"))
        thread = threading.Thread(target=lambda: seen.append(torch.is_autocast_enabled("cpu")))
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError):
            torch.ones(2, 3) @ torch.ones(2, 3)
        assert (torch.eye(2) @ torch.eye(2)).dtype is torch.get_autocast_dtype("cpu") is torch.float16
    assert seen == [False, False] and not torch.is_autocast_enabled("cpu")
    with pytest.warns(UserWarning, match="CUDA is not available"), torch.autocast("cuda"):
        assert (torch.eye(2) @ torch.eye(2)).dtype is torch.float32 and not torch.is_autocast_enabled()


@pytest.mark.parametrize(("cast_inputs", "dtype"), [(None, torch.bfloat16), (torch.float32, torch.float32)])
def test_custom_functions_follow_their_forward(cast_inputs, dtype):
    seen = []

    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @torch.amp.custom_bwd(device_type="cpu")
        def backward(ctx, gradient):
            seen.append((gradient.float() @ gradient.float()).dtype)
            return gradient

    with torch.autocast("cpu"):
        y = Square.apply(torch.eye(2, requires_grad=True).bfloat16())
    y.sum().backward()
    assert [y.dtype, *seen] == [dtype, dtype]


def test_the_scaler_skips_overflows_and_adapts():
    weight, scaler = nn.Parameter(torch.zeros(1)), torch.amp.GradScaler("cpu", 8.0, growth_interval=2)
    optimizer, history = torch.optim.SGD([weight], lr=1), []
    for slope in 1, math.inf, 1, 1:
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        with pytest.raises(RuntimeError, match="already been called"):
            scaler.unscale_(optimizer)
        scaler.update()
        history.append((weight.item(), scaler.get_scale()))
    assert history == [(-1, 8), (-1, 4), (-2, 4), (-3, 8)]
    other = torch.amp.GradScaler("cpu")
    other.load_state_dict(scaler.state_dict())
    assert other.state_dict() == scaler.state_dict()
    with pytest.warns(UserWarning, match="CUDA is not available"):
        assert torch.amp.GradScaler().scale(weight) is weight


@MODES
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoints_repeat_dropout_and_autocast(wrap, use_reentrant):
    model = nn.Sequential(*[layer for _ in range(3) for layer in (nn.Linear(8, 8), nn.Dropout(), nn.Tanh())])
    x = torch.randn(4, 8, requires_grad=True)

    def gradients(forward):
        torch.manual_seed(1)
        model.zero_grad()
        x.grad = None
        with torch.autocast("cpu"):
            loss = forward(x).sum()
        loss.backward()
        return [x.grad, *(p.grad for p in model.parameters()), torch.rand(1)]

    expected = gradients(model)
    found = wrap(gradients)(lambda x: checkpoint_sequential(model, 3, x, use_reentrant))
    assert all(a.equal(b) for a, b in zip(found, expected))


def test_checkpoints_nest_and_differentiate_twice():
    def f(tree, *, power):
        return checkpoint(torch.sin, tree["x"], use_reentrant=False) ** power * tree["x"].exp()

    def g(x):
        return checkpoint(f, {"x": x}, power=2, use_reentrant=False)

    x = torch.randn(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(g, x) and torch.autograd.gradgradcheck(g, x)
    assert torch.allclose(torch.vmap(torch.func.grad(g))(x), torch.autograd.grad(g(x).sum(), x)[0])


def test_a_checkpoint_under_vmap_repeats_each_samples_mask():
    x = torch.ones(3, 32, requires_grad=True)
    y = torch.vmap(
        lambda row: checkpoint(lambda r: F.dropout(r).square(), row, use_reentrant=False),
        randomness="different",
    )(x)
    assert torch.autograd.grad(y.sum(), x)[0].equal(2 * y)


def test_checkpoints_refuse_what_would_be_wrong():
    x, steps = torch.ones(2, requires_grad=True), iter([torch.sin, lambda x: x.sin().sin()])
    with pytest.raises(CheckpointError, match="same each time"):
        checkpoint(lambda x: next(steps)(x), x, use_reentrant=False).sum().backward()
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        torch.autograd.grad(checkpoint(torch.sin, x, use_reentrant=True).sum(), x)
    changed = x * 1
    y = checkpoint(torch.sin, changed, use_reentrant=False)
    changed.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


PEAK = """
import re, rushlight as torch
from rushlight.utils.checkpoint import checkpoint_sequential
model = torch.nn.Sequential(*[m for _ in range(48) for m in (torch.nn.Linear(16, 16), torch.nn.Tanh())])
x = torch.ones({rows}, 16, requires_grad=True)
def peak():  # Unlike getrusage, this starts afresh in each program.
    return int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])
def step():
    checkpoint_sequential(model, {segments}, x, {use_reentrant}).sum().backward()
before = peak()
torch.compile(step, disable={eager})()
print(peak() - before)
"""


LINGERING = pytest.mark.xfail(
    IS_PYPY, reason="on PyPy, compiled reentrant checkpoints save only a quarter", strict=False
)


@pytest.mark.parametrize("eager", [True, pytest.param(False, marks=LINGERING)])
def test_checkpoints_save_memory(python, eager):
    def peak(segments, use_reentrant):
        rows = 16384 * (10 if IS_PYPY else 1)  # There, 128 MB of dead tensors may wait to be collected.
        script = PEAK.format(rows=rows, segments=segments, use_reentrant=use_reentrant, eager=eager)
        return int(python("-c", script).stdout)

    assert max(peak(8, False), peak(8, True)) < 0.6 * peak(1, False)
