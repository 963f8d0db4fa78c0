"""Library code whose use of raw addresses is known."""

from __future__ import annotations

from types import FrameType

# These compare addresses to find tied weights, and read through them while they save. They never write.
_READERS = frozenset(
    {
        "accelerate.utils.modeling",
        "huggingface_hub.serialization._torch",
        "safetensors.torch",
        "transformers.modeling_utils",
        "transformers.pytorch_utils",
        "transformers.trainer",
    }
)


def only_reads_addresses(caller: FrameType | None) -> bool:
    """Whether an address can be given to this frame without exposing its memory for good."""
    return caller is not None and caller.f_globals.get("__name__") in _READERS
