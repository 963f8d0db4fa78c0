"""One plan serves every size, offset, number and instance. Each series starts where guesses go wrong."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from . import plans

# They start at 1, at 0, and at the size of a layer.
BATCHES = ((1, 3, 0, 4), (0, 1, 4, 2), (4, 1, 0, 7))


def over_batches(compile, make_model, *shape):
    results = []
    for batches in BATCHES:
        model = compile(make_model().eval())
        with torch.no_grad():
            results += [model(torch.randn(n, *shape)).square().sum() for n in batches]
    return results


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(4), nn.Linear(4, 12), nn.Linear(4, 4)

    def heads(self, x):
        batch, length, _ = x.shape
        return [part.view(batch, length, 2, 2).transpose(1, 2) for part in self.qkv(self.norm(x)).split(4, 2)]

    def merged(self, x, y):
        return x + self.out(y.transpose(1, 2).reshape(x.shape))

    def forward(self, x):
        return self.merged(x, F.scaled_dot_product_attention(*self.heads(x), is_causal=True))


def over_lengths(function, sizes=((1, 1), (2, 2), (1, 4), (3, 1), (2, 5))):
    with torch.no_grad():
        return [function(torch.randn(*size, 4)).square().sum() for size in sizes]


@plans(1)
def perceptron(compile):
    return over_batches(
        compile, lambda: nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 1), nn.Sigmoid()), 4
    )


@plans(1)
def convolutions(compile):
    def make():
        layers = nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 2))

    return over_batches(compile, make, 1, 4, 4)


@plans(1)
def image_sizes(compile):
    model = compile(nn.Sequential(nn.Conv2d(2, 2, 3, 2, 1), nn.GroupNorm(1, 2), nn.Conv2d(2, 1, 1)))
    with torch.no_grad():
        return [model(torch.randn(1, 2, *size)).square().sum() for size in ((2, 2), (3, 8), (7, 1), (6, 6))]


@plans(1)
def flattening_by_view(compile):
    layer = nn.Linear(8, 2)
    f = compile(lambda x: layer(x.relu().view(x.size(0), -1)) + layer(x.view(-1, 8)))
    with torch.no_grad():
        return [f(torch.randn(n, 2, 2, 2)).sum() for n in (1, 2, 8, 3)]


@plans(1)
def attention(compile):
    return over_lengths(compile(Attention()))


@plans(1)
def attention_written_out(compile):
    layer, positions = Attention(), nn.Embedding(8, 4)
    layer.register_buffer("causal", torch.ones(8, 8).tril().view(1, 1, 8, 8))
    causal = layer.causal

    @compile
    def f(x):
        length = x.size(1)
        q, k, v = layer.heads(x + positions(torch.arange(length)))
        scores = (q @ k.transpose(-2, -1)).masked_fill(causal[:, :, :length, :length] == 0, float("-inf"))
        return layer.out((scores.softmax(-1) @ v).transpose(1, 2).contiguous().view(x.shape))

    return over_lengths(f)


@plans(1)
def tokens_as_rows(compile):
    layer = nn.Linear(4, 3)

    @compile
    def f(x):
        logits = layer(x)
        return F.cross_entropy(logits.view(-1, 3), x[..., :3].argmax(-1).view(-1))

    return over_lengths(f)


@plans(1)
def growing_cache(compile):
    layer, cache = Attention(), [torch.zeros(1, 2, 0, 2), torch.zeros(1, 2, 0, 2)]

    @compile
    def f(x):
        q, *new = layer.heads(x)
        cache[:] = [torch.cat(pair, 2) for pair in zip(cache, new)]
        return layer.merged(x, F.scaled_dot_product_attention(q, *cache))

    return over_lengths(f, [(1, n) for n in (1, 1, 3, 1, 2)])


@plans(1)
def cache_written_in_place(compile):
    layer, keys, values, ends = Attention(), torch.zeros(2, 2, 8, 2), torch.zeros(2, 2, 8, 2), [0]

    @compile
    def f(x):
        start, end = ends[-1], ends[-1] + x.size(1)
        ends.append(end)
        q, keys[:, :, start:end], values[:, :, start:end] = layer.heads(x)
        return layer.merged(x, F.scaled_dot_product_attention(q, keys[:, :, :end], values[:, :, :end]))

    return over_lengths(f, [(2, n) for n in (1, 1, 3, 1, 2)])


@plans(1)
def windows_of_a_data_set(compile):
    data = torch.randn(9, 3)
    f = compile(lambda start, length: (data[start : start + length] * data[start]).sum(0) / (length + 1))
    return [f(*window) for window in ((0, 9), (0, 1), (1, 1), (8, 4), (3, 0), (np.int64(2), np.int32(3)))]


@plans(1)
def schedules(compile):
    @compile
    def f(x, step, rate):
        warm = x.clamp(-rate, rate).add(x, alpha=rate).lerp(x, 0.9**step) * min(1.0, step / 3)
        return F.leaky_relu(warm, rate).roll(step).masked_fill(x > rate, step) + torch.full((3,), rate)

    return [f(torch.randn(3), *numbers) for numbers in ((0, 0.0), (1, 1.0), (2, np.float64(0.5)), (7, 0.01))]


@plans(1)
def annealed_dropout(compile):
    f = compile(lambda x, rate: F.dropout(x, rate).max())
    return [f(torch.ones(500), rate) for rate in (0.1, 0.2, 0.35, 0.9)]


@plans(1)
def offsets_of_creation(compile):
    @compile
    def f(n, past):
        return torch.ones(n, n + past).tril(past).sum(1) + F.pad(torch.arange(past, past + n), (past, 0))[:n]

    return [f(*sizes) for sizes in ((1, 0), (3, 0), (1, 3), (2, 2), (0, 1))]


def training(compile, make_optimizer):
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 3))
    optimizer = make_optimizer(model.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)

    @compile
    def step(x, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    losses = []
    for n in (1, 1, 4, 3, 1, 7, 2):
        losses.append(step(torch.randn(n, 4), torch.randint(3, (n,))))
        schedule.step()
    return losses


# The first step also makes the optimizer's state.
@plans(2)
def training_with_adam(compile):
    return training(compile, lambda parameters: torch.optim.AdamW(parameters, 0.05))


@plans(2)
def training_with_momentum(compile):
    return training(compile, lambda parameters: torch.optim.SGD(parameters, 0.1, 0.9, weight_decay=0.01))


# One is for the backward pass. At length 1, the tape would save a view where it otherwise saves a copy.
@plans(2)
def training_attention(compile):
    layer, results = Attention(), []
    f = compile(lambda x: layer(x).square().mean())
    for size in ((1, 2), (2, 2), (1, 4), (4, 3), (3, 5)):
        layer.zero_grad()
        f(torch.randn(*size, 4)).backward()
        results.append(layer.qkv.bias.grad[-4:])
    return results
