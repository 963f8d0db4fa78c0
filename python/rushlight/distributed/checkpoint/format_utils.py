"""Converting between a checkpoint's folder and one file of `torch.save`, in one process."""

from __future__ import annotations

import os
from typing import Any

from ... import serialization
from ..._creation import empty
from ._loading import Reader as _Reader
from ._saving import save

__all__ = ["dcp_to_torch_save", "torch_save_to_dcp"]


def _with_lists(node: Any) -> Any:
    if not isinstance(node, _Level):
        return node
    items = {key: _with_lists(value) for key, value in node.items()}
    return [items[key] for key in sorted(items)] if items and set(items) == set(range(len(items))) else items


class _Level(dict):
    """A dict or list of the saved state, as opposed to a saved value."""


def dcp_to_torch_save(dcp_checkpoint_dir: Any, torch_save_path: Any) -> None:
    """Joins all shards into one file, which PyTorch reads too."""
    reader, state = _Reader(os.fspath(dcp_checkpoint_dir)), _Level()
    for name, entry in reader.index.items():
        target = (
            empty(entry["shape"], dtype=reader.dtype_of(name), device="cpu") if "shape" in entry else None
        )
        reader.check(name, target)
        level = state
        for step in entry["path"][:-1]:
            level = level.setdefault(step, _Level())
        level[entry["path"][-1]] = reader.read(name, target)
    serialization.save(_with_lists(state), torch_save_path)


def torch_save_to_dcp(torch_save_path: Any, dcp_checkpoint_dir: Any) -> None:
    """Makes a folder from a file, which is unpickled."""
    save(
        serialization.load(torch_save_path, weights_only=False),
        checkpoint_id=dcp_checkpoint_dir,
        no_dist=True,
    )
