"""Networks of other families than those in `models.py`, written as a PyTorch user would write them."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class WordModel(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.tokens, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.lstm = nn.LSTM(width, width, 2)

    def forward(self, ids):
        return self.head(self.lstm(self.tokens(ids))[0])


class Translator(nn.Module):
    """A bidirectional encoder, and a decoder that attends to it in a Python loop."""

    def __init__(self, vocabulary, width):
        super().__init__()
        self.tokens, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.encoder = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.query, self.cell = nn.Linear(width, width), nn.GRUCell(2 * width, width)

    def forward(self, source, target):
        memory = self.encoder(self.tokens(source))[0]
        state, states = memory.mean(1), []
        for word in self.tokens(target).unbind(1):
            weights = torch.bmm(memory, self.query(state).unsqueeze(2)).softmax(1)
            state = self.cell(torch.cat((word, (weights * memory).sum(1)), 1), state)
            states.append(state)
        return self.head(torch.stack(states, 1))


def conv_block(inputs, outputs, kernel, stride=1, groups=1, activation=nn.ReLU6):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class InvertedResidual(nn.Module):
    def __init__(self, inputs, outputs, stride, growth):
        super().__init__()
        hidden = inputs * growth
        self.skips = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            conv_block(inputs, hidden, 1) if growth > 1 else nn.Identity(),
            conv_block(hidden, hidden, 3, stride, groups=hidden),
            conv_block(hidden, outputs, 1, activation=nn.Identity),
        )

    def forward(self, x):
        return x + self.layers(x) if self.skips else self.layers(x)


def mobilenet(stages, features, classes):
    """Each stage is its growth, channels, blocks and first stride."""
    layers, inputs = [conv_block(3, 32, 3, 2)], 32
    for growth, outputs, blocks, stride in stages:
        for block in range(blocks):
            layers.append(InvertedResidual(inputs, outputs, 1 if block else stride, growth))
            inputs = outputs
    pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, conv_block(inputs, features, 1), *pool, nn.Linear(features, classes))


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU()
            )

        self.down = nn.ModuleList([block(3, width), block(width, 2 * width), block(2 * width, 4 * width)])
        self.grow = nn.ConvTranspose2d(4 * width, 2 * width, 2, 2)
        self.up = nn.ModuleList([block(4 * width, 2 * width), block(3 * width, width)])
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, x):
        fine = self.down[0](x)
        middle = self.down[1](F.max_pool2d(fine, 2))
        coarse = self.down[2](F.avg_pool2d(middle, 2))
        x = self.up[0](torch.cat((middle, self.grow(coarse)), 1))
        x = F.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat((fine, x), 1)))


def autoencoder(width):
    """Strided convolutions down and transposed ones up, as in generative models."""
    layers, sizes = [], (3, width, 2 * width, 4 * width)
    for inputs, outputs in zip(sizes, sizes[1:]):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2)]
    for outputs, inputs in reversed(list(zip(sizes[1:], sizes[2:]))):
        layers += [
            nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.ConvTranspose2d(width, 3, 4, 2, 1), nn.Tanh())


class VisionTransformer(nn.Module):
    def __init__(self, patches, width, heads, layers):
        super().__init__()
        self.patches, self.head = nn.Conv2d(3, width, 4, 4), nn.Linear(width, 10)
        self.first = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, patches + 1, width))
        layer = nn.TransformerEncoderLayer(width, heads, 2 * width, 0.0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat((self.first.expand(len(x), -1, -1), x), 1) + self.positions
        return self.head(self.encoder(x)[:, 0])


class SpelledOutBlock(nn.Module):
    """A causal transformer layer whose attention is written with products and a softmax."""

    def __init__(self, width, heads, length):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))
        self.register_buffer("allowed", torch.ones(length, length).tril())

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        weights = scores.masked_fill(self.allowed[:length, :length] == 0, -math.inf).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.norm2(x))


class GraphNetwork(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in zip(sizes, sizes[1:]))

    def forward(self, x, sources, targets, weights):
        for layer in self.layers:
            x = layer(x)
            x = F.elu(x + torch.zeros_like(x).index_add_(0, targets, x[sources] * weights))
        return x


class CausalConvolutions(nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv1d(width, 2 * width, 3, dilation=2**n) for n in range(layers))

    def forward(self, x):
        for layer in self.layers:
            signal, gate = layer(F.pad(x, (2 * layer.dilation[0], 0))).chunk(2, 1)
            x = x + signal.tanh() * gate.sigmoid()
        return x
