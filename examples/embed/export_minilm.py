"""Exports MiniLM, for any batch and length: python -m rushlight export_minilm.py minilm.rush"""

import sys

import torch
from transformers import AutoModel

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class SentenceEncoder(torch.nn.Module):
    """Gives a unit vector for each row of token ids, where 0 is padding."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(NAME, add_pooling_layer=False)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        mask = ids != 0
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((states * mask[..., None]).sum(1), dim=1)


def export(encoder: SentenceEncoder, path: str) -> None:
    batch, length = torch.export.Dim("batch", min=1), torch.export.Dim("length", min=1, max=512)
    example = torch.tensor([[101, 7592, 2088, 102], [101, 7592, 102, 0]])
    torch.export.save(torch.export.export(encoder, (example,), dynamic_shapes=[(batch, length)]), path)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    export(SentenceEncoder().eval(), sys.argv[1])
