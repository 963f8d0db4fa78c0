"""The modules of the files in recorded/, which every later release must run. Never write those files again.

When the format gets a new version, add files for it:

    python -m rushlight export_samples.py programs     # With Rushlight
    PYTORCH/bin/python export_samples.py answers
"""

import sys
from pathlib import Path

RECORDED = Path(__file__).with_name("recorded")
VERSION = 1
CALLS = [(1, 2), (3, 6), (2, 12)]  # Each batch and length.


def token_ids(torch, batch, length):
    return (torch.arange(batch * length) * 7 % 11).view(batch, length)


def encoder(torch):
    """It has every kind of view and argument, and every step but a random draw."""
    nn, functional = torch.nn, torch.nn.functional

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.mixer = nn.Embedding(11, 8), nn.Conv1d(8, 8, 3, padding=1)
            self.norm, self.head = nn.LayerNorm(8), nn.Linear(8, 11)
            for index, parameter in enumerate(self.parameters()):
                parameter.data = (torch.arange(parameter.numel()) * (index + 1.5)).sin().view(
                    parameter.shape
                ) / 2
            self.head.weight = self.embedding.weight
            self.register_buffer("is_kept", torch.arange(8) % 3 > 0)

        def forward(self, ids):
            x = self.embedding(ids) * self.is_kept + torch.tensor([0.25, -0.5]).repeat(4)
            x = functional.gelu(self.mixer(x.transpose(1, 2)), approximate="tanh").transpose(1, 2)
            heads = x.unflatten(2, (2, 4)).transpose(1, 2)
            heads = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
            x = self.norm(x + heads.transpose(1, 2).flatten(2)) / x.size(1) ** 0.5
            x.view(x.size(0), -1)[:, ::8] *= 2
            pairs = x.view(x.size(0), -1, 2, 8).amax(2)
            if x.size(0) > 1:
                pairs = pairs - pairs.mean(0, keepdim=True).expand_as(pairs) / 2
            first = self.head(pairs[:, 0].unsqueeze(1)).squeeze(1)
            chosen = ids[ids > 4]
            sides = (lambda y: y.softmax(-1)[:, 1:]), (lambda y: y.tanh()[:, :3])
            first = torch.cond(ids.sum() > 20, *sides, (first,))
            _, halved = torch.while_loop(
                lambda count, y: count < 3,
                lambda count, y: (count + 1, y / 2),
                (ids[0, 0], pairs.sum((0, 1))),
            )
            windows = (halved + 1).as_strided((3, 2), (2, 1), 1)
            return {"scores": first, "windows": windows.double(), "chosen": chosen.to(torch.int32)}

    return Encoder().eval()


def counter(torch):
    """It has state, writes to its input, and draws random numbers."""

    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.tensor(100))

        def forward(self, amounts):
            self.total += amounts.sum()
            torch._check(amounts.min().item() >= 0, lambda: "an amount is negative")
            amounts.add_(1)
            return self.total.clone(), torch.nn.functional.dropout(torch.ones(64), 0.5)

    return Counter()


def answers(torch, function):
    """One line for each output of each call."""
    with torch.no_grad():
        results = [function(token_ids(torch, *call)) for call in CALLS]
    return [output.flatten().tolist() for result in results for output in result.values()]


if __name__ == "__main__":
    import torch

    if sys.argv[1:] == ["answers"]:
        torch.compiler.set_stance("force_eager")
        lines = (" ".join(f"{value:.7g}" for value in line) + "\n" for line in answers(torch, encoder(torch)))
        (RECORDED / f"encoder-{VERSION}.txt").write_text("".join(lines))
    elif sys.argv[1:] == ["programs"]:
        batch, pairs = torch.export.Dim("batch", min=1, max=16), torch.export.Dim("pairs", min=1, max=32)
        program = torch.export.export(
            encoder(torch), (token_ids(torch, 3, 6),), dynamic_shapes=[(batch, 2 * pairs)]
        )
        torch.export.save(
            program, RECORDED / f"encoder-{VERSION}.rush", extra_files={"notes": "café", "raw": b"\0\xff"}
        )
        program = torch.export.export(counter(torch), (torch.tensor([1, 2]),))
        torch.export.save(program, RECORDED / f"counter-{VERSION}.rush")
