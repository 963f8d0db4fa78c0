"""A checkpoint's folder and its index. docs/distributed.md gives the format."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Callable

from ..._tensor import Tensor
from .._groups import is_initialized, member_of
from .._objects import all_gather_object
from .stateful import Stateful

FORMAT, VERSION = "rushlight-checkpoint", 1
INDEX = ".metadata"
OWN_FILE = re.compile(r"rank\d+-[0-9a-f]{16}\.(safetensors|pt)")
_MOST_INDEX_BYTES = 1 << 30


class CheckpointException(RuntimeError):
    """Saving or loading failed. `failures` has the exception of each rank where it did."""

    def __init__(self, msg: str, failures: dict[int, Any] | None = None) -> None:
        super().__init__(msg)
        self.failures = failures or {}


class FileSystemWriter:
    """Names the folder to save in. The settings other than `overwrite` change nothing."""

    def __init__(
        self,
        path: Any,
        single_file_per_rank: bool = True,
        sync_files: bool = True,
        thread_count: int = 1,
        per_thread_copy_ahead: int = 0,
        cache_staged_state_dict: bool = False,
        overwrite: bool = True,
    ) -> None:
        self.path, self.overwrite = path, overwrite


class FileSystemReader:
    """Names the folder to load from."""

    def __init__(self, path: Any) -> None:
        self.path = path


@dataclass
class DefaultLoadPlanner:
    """With `allow_partial_load`, what the checkpoint lacks stays as it is."""

    allow_partial_load: bool = False


def folder_of(caller: str, checkpoint_id: Any, storage: Any, kind: Any) -> str:
    if storage is not None and type(storage) is not kind:
        raise NotImplementedError(
            f"{caller}: Rushlight takes only a {kind.__name__}, not {type(storage).__name__}"
        )
    if checkpoint_id is None and storage is None:
        raise ValueError(f"{caller}: give a folder as checkpoint_id")
    folder = os.fspath(storage.path if checkpoint_id is None else checkpoint_id)
    if "://" in folder:
        raise NotImplementedError(f"{caller}: Rushlight takes a folder, not a URL such as {folder}")
    return folder


class Team:
    """The ranks that save or load together. A step that fails on one fails on all."""

    def __init__(self, caller: str, group: Any, no_dist: bool) -> None:
        self._caller, self._group = caller, member_of(group) if is_initialized() and not no_dist else None
        self.rank = self._group.rank() if self._group else 0

    def each(self, step: Callable[[], Any]) -> list[Any]:
        """Gives every rank's result."""
        error = None
        try:
            outcomes: list[Any] = [(step(), None)]
        except Exception as raised:
            error, outcomes = raised, [(None, str(raised) or type(raised).__name__)]
        if self._group:
            own, outcomes = outcomes[0], outcomes * self._group.size()
            all_gather_object(outcomes, own, self._group)
        failures = {rank: RuntimeError(text) for rank, (_, text) in enumerate(outcomes) if text is not None}
        if failures:
            where = f" on rank {min(failures)}" if self._group else ""
            raise CheckpointException(
                f"{self._caller} failed{where}: {failures[min(failures)]}", failures
            ) from error
        return [result for result, _ in outcomes]


def with_states(state_dict: Any) -> dict[Any, Any]:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"a checkpoint holds a dict, not {type(state_dict).__name__}")
    return {
        key: value.state_dict() if isinstance(value, Stateful) else value for key, value in state_dict.items()
    }


def _holds_tensor(value: Any) -> bool:
    items = (
        value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    )
    return isinstance(value, Tensor) or any(map(_holds_tensor, items))


def entries(container: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    """For each tensor or other value: its path, the dict or list that holds it, and its key there."""
    for key in container if isinstance(container, Mapping) else range(len(container)):
        value = container[key]
        is_nested = isinstance(value, list) and any(
            isinstance(item, Mapping) or _holds_tensor(item) for item in value
        )
        if is_nested or isinstance(value, Mapping):
            yield from entries(value, (*path, key))
        else:
            yield (*path, key), container, key


def name_of(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def _are_sizes(values: Any, rank: int) -> bool:
    return (
        isinstance(values, list)
        and len(values) == rank
        and all(type(each) is int and each >= 0 for each in values)
    )


def _is_tiling(parts: list[Any], shape: list[int]) -> bool:
    """Whether the parts are the cells of a grid, each once."""
    if 0 in shape:
        return not parts
    cells = 1
    for dim, length in enumerate(shape):
        spans = sorted({(part["offsets"][dim], part["offsets"][dim] + part["sizes"][dim]) for part in parts})
        if [0, *(end for _, end in spans)] != [*(start for start, _ in spans), length]:
            return False
        cells *= len(spans)
    return len({tuple(part["offsets"]) for part in parts}) == len(parts) == cells


def is_sound(entry: Any) -> bool:
    if not all(type(step) in (str, int) for step in entry["path"]) or not entry["path"]:
        return False
    if "shape" not in entry:
        return bool(OWN_FILE.fullmatch(entry["file"]))
    shape, parts = entry["shape"], entry["parts"]
    return (
        _are_sizes(shape, len(shape))
        and isinstance(entry["dtype"], str)
        and all(
            OWN_FILE.fullmatch(part["file"])
            and _are_sizes(part["offsets"], len(shape))
            and _are_sizes(part["sizes"], len(shape))
            for part in parts
        )
        and _is_tiling(parts, shape)
    )


def read_index(folder: str) -> dict[str, Any]:
    """An entry for each name, which has been checked."""
    path = os.path.join(folder, INDEX)
    if not os.path.isfile(path):
        raise FileNotFoundError(f"{folder} holds no complete checkpoint, since it lacks {INDEX}")
    with open(path, "rb") as file:
        text = file.read(_MOST_INDEX_BYTES)
    if text.startswith(b"\x80"):
        raise ValueError(
            f"{folder} was written by PyTorch; convert it there with "
            "torch.distributed.checkpoint.format_utils.dcp_to_torch_save, and load that file"
        )
    try:
        index = json.loads(text)
        is_ours, is_newer = index["format"] == FORMAT, index["version"] > VERSION
        if is_ours and not is_newer and all(map(is_sound, index["entries"].values())):
            return index["entries"]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        is_ours = is_newer = False
    if is_ours and is_newer:
        raise ValueError(f"{folder} has version {index['version']} of the format; upgrade Rushlight")
    raise ValueError(f"{path} is damaged, or is not the index of a checkpoint")
