"""A small GPT, and batches whose shapes differ between ranks."""

import torch
import torch.nn.functional as F
from torch import nn

WORDS, WIDTH, HEADS = 53, 24, 2


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)])
        self.mix, self.project = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 50), nn.Parameter(torch.randn(WIDTH, 50) / 10)

    def forward(self, x):
        heads = self.mix(self.norms[0](x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.project(
            F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        )
        return x + F.gelu(self.up(self.norms[1](x))) @ self.down.t()


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(16, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.head, self.gain = nn.Linear(WIDTH, WORDS, bias=False), nn.Parameter(torch.ones(1) / 4)
        self.head.weight = self.words.weight

    def forward(self, tokens):
        x = self.words(tokens) + self.places.weight[: tokens.size(1)]
        for block in self.blocks:
            x = block(x)
        return self.head(x) * self.gain


def new_gpt(seed=0):
    torch.manual_seed(seed)
    return GPT()


def new_optimizer(model):
    return torch.optim.AdamW(model.parameters(), lr=3e-3, eps=1e-3)


def batch(step, rank):
    generator = torch.Generator().manual_seed(100 * step + rank)
    return torch.randint(WORDS, (2 + rank, 6 + (step + 2 * rank) % 5), generator=generator)


def loss_of(model, tokens):
    return F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())


def take_step(model, optimizer, *batches):
    optimizer.zero_grad()
    loss = sum(loss_of(model, tokens) for tokens in batches) / len(batches)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    return loss.detach()


def trained_alone(steps, size):
    """The weights that one process reaches on all ranks' batches."""
    model = new_gpt()
    optimizer = new_optimizer(model)
    for step in range(steps):
        take_step(model, optimizer, *(batch(step, rank) for rank in range(size)))
    return model.state_dict()


def sharded(model, **options):
    from torch.distributed.fsdp import fully_shard

    for block in model.blocks:
        fully_shard(block, **options)
    return fully_shard(model, **options)


def whole_state(model):
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

    return get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
