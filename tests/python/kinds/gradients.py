"""Double backward, hooks, and gradients through writes."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import grad


def gradient_penalty(compile):
    critic = nn.Sequential(nn.Conv2d(1, 2, 2), nn.GELU(), nn.Flatten(), nn.LayerNorm(8), nn.Linear(8, 1))

    @compile
    def penalty(x):
        (slope,) = grad(critic(x).sum(), x, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()

    penalty(torch.randn(2, 1, 3, 3, requires_grad=True)).backward()
    return critic[0].weight.grad, critic[4].weight.grad


def third_derivative_outside(compile):
    x = torch.tensor([0.3, -1.2], requires_grad=True)
    y, results = compile(lambda: (x.tanh() * x.softmax(0)).cumsum(0).prod())(), []
    for _ in range(3):
        (y,) = grad(y.square().sum(), x, create_graph=True)
        results.append(y)
    return results


def learning_to_learn(compile):
    weight, x = torch.randn(3, 2, requires_grad=True), torch.randn(4, 2)

    @compile
    def adapted_loss(labels):
        fast = weight
        for _ in range(2):
            fast = fast - 0.5 * grad(F.cross_entropy(x @ fast.t(), labels), fast, create_graph=True)[0]
        return F.cross_entropy(x @ fast.t(), labels)

    return grad(adapted_loss(torch.tensor([0, 2, 1, 0])), weight)


def writes_through_views(compile):
    x = torch.arange(1.0, 7).view(2, 3).requires_grad_()

    @compile
    def f():
        y = x * 1
        row = y[0]
        y[:, 1:].mul_(x[:, :2])
        y.t()[0] = x[0, 2] ** 2
        return row

    (first,) = grad(f().square().sum(), x, create_graph=True)
    return first, grad(first.sum(), x)


def unused_and_detached_results(compile):
    a, b = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    first, second, detached = compile(lambda: (a * 2, b / 0, (a * 3).detach()))()
    first.sum().backward()
    return a.grad, b.grad, second.requires_grad, detached.requires_grad


def hooks_and_custom_functions(compile):
    seen = []

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.round()

        @staticmethod
        def backward(ctx, gradient):
            seen.append(gradient.sum().item())
            return -gradient * ctx.saved_tensors[0]

    @compile
    def f(x):
        hidden = x * 1.5
        hidden.retain_grad()
        hidden.register_hook(lambda gradient: gradient.clamp(-1, 1))
        return Reverse.apply(hidden).square().sum(), hidden

    x = torch.tensor([0.2, 1.1], requires_grad=True)
    loss, hidden = f(x)
    loss.backward()
    return x.grad, hidden.grad, seen


def accumulated_gradients_stay_apart(compile):
    a, b = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    step = compile(lambda: ((a + b) * 2).sum().backward())
    step()
    a.grad.mul_(5)
    step()
    return a.grad, b.grad
