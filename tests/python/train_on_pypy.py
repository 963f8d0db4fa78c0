"""Trains on an interpreter that has no reference counts, and checks that dead tensors do not pile up."""

import sys

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import _C, nn, safetensors

MEMORY_LIMIT = 400 << 20


def train(wrap):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 1024), nn.GELU(), nn.LayerNorm(1024), nn.Linear(1024, 4))
    inputs = torch.randn(1024, 16)
    classes = inputs[:, :4].argmax(1)
    loss_of, optimizer = (
        wrap(lambda: F.cross_entropy(model(inputs), classes)),
        torch.optim.AdamW(model.parameters()),
    )
    losses, peak = [], 0
    for _ in range(100):
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        peak = max(peak, _C.memory_stats()["in_use"])
    model.load_state_dict(safetensors.load(safetensors.save(model.state_dict())))
    print(f"{sys.implementation.name}: loss {losses[0]:.3f} to {losses[-1]:.3f}, in {peak >> 20} MB")
    assert losses[-1] < losses[0] / 4 and peak < MEMORY_LIMIT
    return losses


if __name__ == "__main__":
    eager, compiled = train(lambda function: function), train(torch.compile)
    assert abs(eager[-1] - compiled[-1]) < 1e-3
