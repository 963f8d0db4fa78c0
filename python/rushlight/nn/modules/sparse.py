"""Lookup tables."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ..parameter import Parameter
from ._common import changed_settings, new_parameter
from .module import Module

__all__ = ["Embedding"]


class Embedding(Module):
    """Looks up a learned vector for each index. The row `padding_idx` starts at zero and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise AssertionError(
                    f"Embedding: padding_idx {padding_idx} is outside the {num_embeddings} rows"
                )
            padding_idx %= num_embeddings
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        size = num_embeddings, embedding_dim
        if _weight is None:
            self.weight = new_parameter(size, device, dtype).requires_grad_(not _freeze)
            self.reset_parameters()
        elif _weight.shape == size:
            self.weight = Parameter(_weight, not _freeze)
        else:
            raise AssertionError(f"Embedding: the weight has shape {list(_weight.shape)}, not {list(size)}")

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any) -> Embedding:
        """A layer that uses this table. Further arguments are the constructor's, from `padding_idx` on."""
        if embeddings.ndim != 2:
            raise AssertionError(
                f"Embedding: the table must be a matrix, not of shape {list(embeddings.shape)}"
            )
        return cls(*embeddings.shape, *args, **{**kwargs, "_weight": embeddings, "_freeze": freeze})

    def reset_parameters(self) -> None:
        """Draws the initial values."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        rest = changed_settings(
            self, padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False
        )
        return f"{self.num_embeddings}, {self.embedding_dim}{rest}"
