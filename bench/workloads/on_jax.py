"""Three of the workloads in JAX, each step one jitted call. PyTorch draws the same data and weights."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from models import Transformer


def from_torch(tensor):
    return jnp.array(tensor.detach().numpy())


def to_torch(array):
    return torch.from_numpy(np.array(array))


def nbody():
    position, mass = from_torch(torch.randn(2048, 3)), from_torch(torch.rand(2048))

    @jax.jit
    def acceleration(position, mass):
        offset = position[None, :, :] - position[:, None, :]
        pull = mass * jax.lax.rsqrt(jnp.square(offset).sum(-1) + 0.01) ** 3
        return (offset * pull[..., None]).sum(1)

    return lambda i: to_torch(acceleration(position, mass))


def heat_stencil():
    grid = from_torch(torch.rand(1024, 1024))

    @partial(jax.jit, donate_argnums=0)
    def advance(u, dt):
        inner = u[1:-1, 1:-1]
        spread = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner
        u = u.at[1:-1, 1:-1].set(inner + dt * (spread + inner * (1 - inner) * jnp.exp(-inner)))
        return u, u.mean()

    def step(i):
        nonlocal grid
        grid, mean = advance(grid, 0.2 / (1 + 0.01 * i))
        return to_torch(mean)

    return step


def gpt_loss(weights, ids, heads=4, layers=4):
    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        return jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["0.tokens.weight"][ids[:, :-1]] + weights["0.positions.weight"]
    for block in (f"0.blocks.{layer}" for layer in range(layers)):
        parts = jnp.split(linear(f"{block}.qkv", norm(f"{block}.norm1", x)), 3, axis=2)
        q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in parts)
        x += linear(f"{block}.out", jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
        x += linear(f"{block}.down", jax.nn.gelu(linear(f"{block}.up", norm(f"{block}.norm2", x)), False))
    log_p = jax.nn.log_softmax(linear("1", norm("0.norm", x)))
    return -jnp.take_along_axis(log_p, ids[:, 1:, None], axis=2).mean()


def gpt_train():
    model = torch.nn.Sequential(Transformer(65, 64, 128, 4, 4), torch.nn.Linear(128, 65))
    batches = [from_torch(torch.randint(65, (12, 65)).int()) for _ in range(8)]
    weights = {name: from_torch(weight) for name, weight in model.named_parameters()}
    state = weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2))

    @partial(jax.jit, donate_argnums=0)
    def train(state, ids, count):
        def adamw(weight, mean, square):
            change = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
            return weight * (1 - 1e-5) - 1e-3 * change

        weights, means, squares = state
        loss, gradients = jax.value_and_grad(gpt_loss)(weights, ids)
        means = jax.tree.map(lambda mean, gradient: 0.9 * mean + 0.1 * gradient, means, gradients)
        squares = jax.tree.map(
            lambda square, gradient: 0.999 * square + 0.001 * gradient**2, squares, gradients
        )
        return (jax.tree.map(adamw, weights, means, squares), means, squares), loss

    def step(i):
        nonlocal state
        state, loss = train(state, batches[i % len(batches)], i + 1.0)
        return to_torch(loss)

    return step
