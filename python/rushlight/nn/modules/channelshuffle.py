"""A layer that reorders channels."""

from __future__ import annotations

from typing import Any, Callable

from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ._common import changed_settings, new_parameter, per_dimension, settings
from .module import Module

__all__ = ['ChannelShuffle']


class ChannelShuffle(Module):
    """Interleaves the groups of channels."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return settings(self, 'groups')


