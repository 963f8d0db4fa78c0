"""AdamW, at the path by which programs import it."""

from .adam import AdamW

__all__ = ["AdamW"]
