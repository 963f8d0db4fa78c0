"""Random programs of views, overlapping writes, broadcasts, reductions and indexing.

A program is made by running it: each step is drawn from a seed and applied to the tensors made so far.
It takes the library as an argument, so the same seed runs on Rushlight, eager or compiled, and on PyTorch.
"""

import random


def _view(rng, x):
    dim = rng.randrange(x.dim()) if x.dim() else 0
    kind = rng.randrange(11) if x.dim() else 0
    draw = rng.random()
    if kind == 0:
        return x.unsqueeze(dim) if x.dim() < 4 else x
    size = x.shape[dim]
    if kind == 1:
        return x.transpose(dim, -1)
    if kind == 2:
        return x.narrow(dim, int(draw * size), size - int(draw * size))
    if kind == 3:
        return x[(slice(None),) * dim + (slice(int(draw * 2), None, 2),)]
    if kind == 4:
        return x.select(dim, int(draw * size)) if size else x
    if kind == 5:
        return x.flatten(dim)
    if kind == 6:
        return x.reshape(x.shape[::-1])
    if kind == 7:
        parts = x.chunk(2, dim)
        return parts[int(draw * len(parts))].clone()
    if kind == 8:
        return x.diagonal(0, 0, -1) if x.dim() > 1 else x.contiguous()
    if kind == 9:
        return x.unfold(dim, min(size, 2), 1).sum(-1)
    return x.unsqueeze(dim).expand(*x.shape[:dim], 2, *x.shape[dim:]).flatten(dim, dim + 1).clone()


def _fitted(rng, x, other):
    """Part of `other`, or a summary of it, that broadcasts to `x`."""
    keep = rng.random() < 0.8
    while other.dim() > x.dim():
        other = other.sum(0) / 4
    for dim in range(-other.dim(), 0):
        if keep and other.shape[dim] >= x.shape[dim]:
            other = other.narrow(dim, other.shape[dim] - x.shape[dim], x.shape[dim])
        else:
            other = other.sum(dim, keepdim=True) / 4
    return other


def _positions(torch, rng, size):
    """Distinct, so that the order of writes does not matter."""
    return (torch.arange((size + 1) // 2) * 2 + rng.randrange(5)) % max(size, 1)


def _compute(torch, rng, x, other):
    kind = rng.randrange(13) if x.dim() else rng.randrange(5)
    dim = rng.randrange(x.dim()) if x.dim() else 0
    y = _fitted(rng, x, other)
    if kind == 0:
        return x + y
    if kind == 1:
        return (x * y).sin()
    if kind == 2:
        return torch.where(torch.arange(x.numel()).reshape(x.shape) % 3 == 0, x, y * rng.random())
    if kind == 3:
        return (x - rng.random()).tanh() * x
    if kind == 4:
        return x.clone()
    if kind == 5:
        return x.sum(dim, keepdim=rng.random() < 0.5) / 4
    if kind == 6:
        return x.softmax(dim) if x.numel() else x.clone()
    if kind == 7:
        return torch.cat([x, (x * y).cos()], dim) if x.numel() < 5000 else x.flip(dim)
    if kind == 8:
        return x.index_select(dim, _positions(torch, rng, x.shape[dim]))
    if kind == 9:
        return x.cumsum(dim) / 4
    if kind == 10:
        return x.flip(dim)
    if kind == 11:
        return (x @ x.transpose(-1, -2)).tanh() if x.dim() > 1 and x.shape[-2] < 50 else x * x.sum().cos()
    return x - x.sum(dim, keepdim=True) / 8


def _write(torch, rng, x, other, isolate):
    kind = rng.randrange(6) if x.dim() else rng.randrange(4)
    y = isolate(_fitted(rng, x, other))
    if kind == 0:
        x.add_(y, alpha=rng.random())
    elif kind == 1:
        x.copy_(y)
    elif kind == 2:
        x.mul_(rng.random())
    elif kind == 3:
        x.fill_(rng.random())
    elif kind == 4:
        x[_positions(torch, rng, x.shape[0])] = y.sum() / 16
    else:
        x[..., 1:] = isolate(x[..., :-1])


def run_program(torch, seed, scale, compile=lambda f: f, gradients=False, steps=14, isolate=lambda x: x):
    """Every tensor that the program keeps, as lists. `scale` changes the sizes but not the steps.

    `isolate` is applied to what a write reads: PyTorch needs a clone there, since the two may overlap.
    """
    shapes = random.Random(seed * 31 + scale)
    sizes = [shapes.choice((0, 1, 1, 2, 3, 3, 4, 5, 9, 17, 17, 40)) if scale else 3 + n for n in range(3)]
    rng = random.Random(seed)
    torch.manual_seed(seed)
    leaves = [torch.rand(sizes[: rng.randint(1, 3)], dtype=torch.float64) for _ in range(3)]
    pool = [leaf.requires_grad_(gradients).clone() for leaf in leaves]
    pool += [_view(random.Random(rng.random()), x) for x in pool[: rng.randrange(3)]]
    seeds = [rng.random() for _ in range(steps)]

    def body():
        for step_seed in seeds:
            step = random.Random(step_seed)
            x, other = step.choice(pool), step.choice(pool)
            action = step.random()
            if action < 0.3:
                pool.append(_view(step, x))
            elif action < 0.6:
                # What the tape saves must not be written to later.
                safe = (x.clone(), other.clone()) if gradients else (x, other)
                result = _compute(torch, step, *safe)
                pool.append(result.clone() if gradients else result)
            elif action < 0.85:
                _write(torch, step, x, other, isolate)
            elif len(pool) > 2:
                del pool[step.randrange(len(pool))]

    compile(body)()
    results = list(pool)
    if gradients:
        loss = sum((x * (index + 1)).sin().sum() for index, x in enumerate(pool))
        found = torch.autograd.grad(loss, leaves, allow_unused=True) if loss.requires_grad else [None] * 3
        results += [torch.zeros_like(leaf) if grad is None else grad for leaf, grad in zip(leaves, found)]
    return [(list(x.shape), x.detach().flatten().tolist()) for x in results]


def difference(got, want):
    """What first differs between two results of `run_program`, or None."""
    for index, ((shape, values), (wanted_shape, wanted)) in enumerate(zip(got, want)):
        if shape != wanted_shape:
            return f"tensor {index} has shape {shape}, not {wanted_shape}"
        scale = max(map(abs, wanted), default=0) + 1
        for position, (a, b) in enumerate(zip(values, wanted)):
            if not abs(a - b) <= 1e-8 * scale:
                return f"tensor {index} of shape {shape} has {a} at {position}, not {b}"
    return None
