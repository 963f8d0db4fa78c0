"""Helpers for training."""

from ..._missing import missing_name_hook
from .clip_grad import clip_grad_norm_, clip_grad_value_, get_total_norm

__all__ = ["clip_grad_norm_", "clip_grad_value_", "get_total_norm"]
__getattr__ = missing_name_hook(__name__)
