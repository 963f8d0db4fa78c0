"""Transforms, autocast and checkpoints, inside and outside `jit`."""

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vmap
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint


def same(actual, expected):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    assert torch.allclose(actual, expected, rtol=1e-4, atol=1e-5)


def counted(function):
    def wrapper(*args):
        wrapper.calls += 1
        return function(*args)

    wrapper.calls = 0
    return wrapper


def energy(x):
    return (x.sin() * x.flip(0)).logsumexp(0)


TRANSFORMS = {
    "vmap": lambda f: vmap(f),
    "nested": lambda f: lambda x: vmap(vmap(f))(torch.stack([x, x * 2])),
    "vmap of grad": lambda f: vmap(grad(f)),
    "grad of vmap": lambda f: grad(lambda x: vmap(f, 1)(x).sum()),
    "jvp": lambda f: lambda x: jvp(vmap(f), (x,), (x.cos(),))[1],
    "jacrev": lambda f: jacrev(vmap(f)),
    "jacfwd": lambda f: jacfwd(vmap(f)),
    "hessian": lambda f: vmap(hessian(f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_one_trace_serves_every_size(name):
    transform, body = TRANSFORMS[name], counted(energy)
    outside, inside = torch.jit(transform(body)), transform(torch.jit(energy))
    for shape in (4, 3), (6, 5), (4, 3):
        x = torch.randn(shape)
        same(outside(x), transform(energy)(x))
        same(inside(x), transform(energy)(x))
    assert body.calls == 1


def test_backward_goes_through_traced_per_sample_gradients():
    model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Tanh(), nn.Flatten(0), nn.Linear(9, 1))

    def penalty(xs):
        of_sample = grad(lambda p, x: functional_call(model, p, x).sum())
        found = vmap(of_sample, (None, 0))(dict(model.named_parameters()), xs)
        return sum(each.square().sum() for each in found.values())

    traced = torch.jit(penalty)
    for count in 3, 3, 5:
        xs = torch.randn(count, 2, 4)
        same(*(torch.autograd.grad(f(xs), model[0].weight)[0] for f in (traced, penalty)))


@pytest.mark.parametrize("randomness", ["same", "different"])
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_each_replay_draws_as_eager_mode_does(randomness, chunk_size):
    noisy = vmap(lambda x: F.dropout(x) + torch.rand(8), randomness=randomness, chunk_size=chunk_size)
    traced, x = torch.jit(noisy), torch.ones(3, 8)
    for seed in range(3):
        same(*(torch.manual_seed(seed) and f(x) for f in (traced, noisy)))


def test_a_trace_follows_autocast():
    traced, x = torch.jit(lambda x: x @ x), torch.eye(2)
    for enabled in False, True, False:
        with torch.autocast("cpu", enabled=enabled):
            assert traced(x).dtype is (torch.bfloat16 if enabled else torch.float32)


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("traced", ["step", "forward", "block"])
def test_checkpoints(use_reentrant, traced):
    block = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Tanh())

    def make(chosen):
        def wrap(name, function):
            return torch.jit(function) if name == chosen else function

        inner = wrap("block", block)
        forward = wrap("forward", lambda x: checkpoint(inner, x, use_reentrant=use_reentrant))
        return wrap("step", lambda x: forward(x).sum().backward())

    def gradients(step, seed):
        torch.manual_seed(seed)
        block.zero_grad()
        x = torch.randn(5, 4, requires_grad=True)
        step(x)
        return torch.cat([x.grad, block[0].weight.grad, torch.rand(1, 4)])

    step = make(traced)
    for seed in range(4):
        same(gradients(step, seed), gradients(make(None), seed))
