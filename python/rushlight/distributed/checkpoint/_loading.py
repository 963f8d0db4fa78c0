"""Reading a checkpoint. Each rank reads only the parts that overlap its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from ... import _dtypes, safetensors, serialization
from ..._complex import from_pairs
from ..._grad_mode import no_grad
from ..._tensor import Tensor
from ..tensor import DTensor
from ._folder import (
    DefaultLoadPlanner,
    FileSystemReader,
    Team,
    entries,
    folder_of,
    name_of,
    read_index,
    with_states,
)
from .stateful import Stateful

_DTYPES = {**_dtypes.BY_NAME, "complex64": _dtypes.complex64, "complex128": _dtypes.complex128}


class Reader:
    def __init__(self, folder: str) -> None:
        self._folder, self.index = folder, read_index(folder)
        self._files: dict[str, Any] = {}

    def _contents(self, file: str) -> Any:
        if file not in self._files:
            path = os.path.join(self._folder, file)
            is_pickle = file.endswith(".pt")
            self._files[file] = (
                serialization.load(path, weights_only=False) if is_pickle else safetensors._entries_in(path)
            )
        return self._files[file]

    def _overlaps(self, name: str, target: Any) -> Iterator[tuple[Any, Any, Any]]:
        """Each stored part that the target needs, with the slices of it and of the target's own part."""
        offsets, sizes = (
            target._layout.region() if isinstance(target, DTensor) else ([0] * target.ndim, target.shape)
        )
        for part in self.index[name]["parts"]:
            spans = [
                (max(at, start), min(at + size, start + length))
                for at, size, start, length in zip(offsets, sizes, part["offsets"], part["sizes"])
            ]
            if all(low < high for low, high in spans):
                source, place = (
                    tuple(slice(low - at, high - at) for (low, high), at in zip(spans, origin))
                    for origin in (part["offsets"], offsets)
                )
                yield part, source, place

    def check(self, name: str, target: Any) -> None:
        entry = self.index[name]
        if "shape" not in entry:
            if name not in self._contents(entry["file"]):
                raise ValueError(f"{entry['file']} lacks {name!r}")
            return
        if not isinstance(target, Tensor) or list(target.shape) != entry["shape"] or target.is_meta:
            own = (
                f"{list(target.shape)} on {target.device}"
                if isinstance(target, Tensor)
                else type(target).__name__
            )
            raise ValueError(
                f"{name!r} was saved as a tensor of shape {entry['shape']}, and cannot fill {own}"
            )
        for part, _, _ in self._overlaps(name, target):
            stored = self._contents(part["file"]).get(name)
            if stored is None or stored.shape != part["sizes"] + [2] * self.dtype_of(name).is_complex:
                raise ValueError(f"{part['file']} does not hold what the index says of {name!r}")

    def dtype_of(self, name: str) -> Any:
        stored = self.index[name]["dtype"]
        if stored not in _DTYPES:
            raise ValueError(f"{name!r} has the unknown dtype {stored!r:.40}")
        return _DTYPES[stored]

    def read(self, name: str, target: Any) -> Any:
        """Fills a tensor in place. Gives that, or the saved object."""
        entry = self.index[name]
        if "shape" not in entry:
            return self._contents(entry["file"])[name]
        own = target.to_local() if isinstance(target, DTensor) else target
        for part, source, place in self._overlaps(name, target):
            stored = safetensors._read_entry(
                os.path.join(self._folder, part["file"]), self._contents(part["file"])[name]
            )
            own[place] = (from_pairs(stored) if self.dtype_of(name).is_complex else stored)[source].to(
                own.device
            )
        return target


def load(
    state_dict: dict[str, Any],
    *,
    checkpoint_id: Any = None,
    storage_reader: Any = None,
    planner: Any = None,
    process_group: Any = None,
    no_dist: bool = False,
) -> None:
    """Fills the tensors of `state_dict` in place, and replaces its other values, which are unpickled.

    Nothing is changed unless every rank finds all that it needs.
    """
    if planner is not None and type(planner) is not DefaultLoadPlanner:
        raise NotImplementedError("checkpoint.load: Rushlight takes only a DefaultLoadPlanner")
    folder = folder_of("checkpoint.load", checkpoint_id, storage_reader, FileSystemReader)
    team, state = Team("checkpoint.load", process_group, no_dist), with_states(state_dict)
    wanted: list[tuple[Reader, str, Any, Any]] = []

    def check() -> None:
        reader = Reader(folder)
        for path, container, key in entries(state):
            if name_of(path) in reader.index:
                reader.check(name_of(path), container[key])
                wanted.append((reader, name_of(path), container, key))
            elif not (planner and planner.allow_partial_load):
                raise ValueError(f"Missing key in checkpoint state_dict: {name_of(path)}")

    @no_grad()
    def read() -> None:
        for reader, name, container, key in wanted:
            container[key] = reader.read(name, container[key])

    team.each(check)
    team.each(read)
    for key, value in state_dict.items():
        if isinstance(value, Stateful):
            value.load_state_dict(state[key])
        else:
            state_dict[key] = state[key]


def load_state_dict(
    state_dict: dict[str, Any], storage_reader: Any, process_group: Any = None, no_dist: bool = False
) -> None:
    """The older form of `load`."""
    load(state_dict, storage_reader=storage_reader, process_group=process_group, no_dist=no_dist)
