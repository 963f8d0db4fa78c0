"""Writing a checkpoint. The index comes last, so an earlier checkpoint in the folder survives a failure."""

from __future__ import annotations

import concurrent.futures
import contextlib
import json
import os
from typing import Any

from ... import _files, safetensors, serialization
from ..._complex import to_pairs
from ..._tensor import Tensor
from ..tensor import DTensor
from ._folder import (
    FORMAT,
    INDEX,
    OWN_FILE,
    VERSION,
    FileSystemWriter,
    Team,
    entries,
    folder_of,
    is_sound,
    name_of,
    with_states,
)


def _described(state: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """This rank's entries, and their values."""
    described, values = {}, {}
    for path, container, key in entries(state):
        name, value = name_of(path), container[key]
        if name in described:
            raise ValueError(f"two values are both called {name!r}; rename one")
        entry: dict[str, Any] = {"path": [step if type(step) is int else str(step) for step in path]}
        described[name] = entry
        if isinstance(value, Tensor):
            offsets, sizes = (
                value._layout.region() if isinstance(value, DTensor) else ([0] * value.ndim, value.shape)
            )
            part = {"offsets": offsets, "sizes": list(sizes)}
            entry.update(dtype=value.dtype._name, shape=list(value.shape), parts=[part])
            value = (value.to_local() if isinstance(value, DTensor) else value).detach()
        values[name] = value
    return described, values


def _merged(described: list[dict[str, Any]], token: str) -> dict[str, Any]:
    """Of what several ranks have, the first writes it."""
    merged: dict[str, Any] = {}
    for rank, own in enumerate(described):
        for name, entry in own.items():
            known = merged.setdefault(
                name,
                {**entry, "parts": []} if "shape" in entry else {**entry, "file": f"rank{rank}-{token}.pt"},
            )
            if any(known.get(key) != entry.get(key) for key in ("dtype", "shape")):
                raise ValueError(
                    f"the ranks differ in the dtype or shape of {name!r}; give each rank's a name of its own"
                )
            for part in entry.get("parts", ()):
                if all(part["sizes"]) and all(
                    other["offsets"] != part["offsets"] for other in known["parts"]
                ):
                    known["parts"].append({**part, "file": f"rank{rank}-{token}.safetensors"})
    for name, entry in merged.items():
        if not is_sound(entry):
            raise ValueError(
                f"the ranks that save do not have each part of {name!r}; save with all ranks of its mesh"
            )
    return merged


def _write_own(folder: str, stem: str, index: dict[str, Any], values: dict[str, Any]) -> None:
    os.makedirs(folder, exist_ok=True)
    tensors, objects = {}, {}
    for name, value in values.items():
        if index[name].get("file") == f"{stem}.pt":
            objects[name] = value
        elif any(part["file"] == f"{stem}.safetensors" for part in index[name].get("parts", ())):
            tensors[name] = to_pairs(value) if value.is_complex() else value
    if tensors:
        safetensors.save_file(tensors, os.path.join(folder, f"{stem}.safetensors"))
    if objects:
        serialization.save(objects, os.path.join(folder, f"{stem}.pt"))


def _write_index(folder: str, index: dict[str, Any], token: str) -> None:
    with _files.replacing(os.path.join(folder, INDEX)) as file:
        file.write(json.dumps({"format": FORMAT, "version": VERSION, "entries": index}).encode())
    for name in os.listdir(folder):
        if OWN_FILE.fullmatch(name) and token not in name:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, name))


def save(
    state_dict: dict[str, Any],
    *,
    checkpoint_id: Any = None,
    storage_writer: Any = None,
    planner: Any = None,
    process_group: Any = None,
    no_dist: bool = False,
) -> None:
    """Saves nested dicts of tensors, DTensors and other values in a folder. All ranks call it."""
    if planner is not None:
        raise NotImplementedError("checkpoint.save: Rushlight takes no planner")
    folder = folder_of("checkpoint.save", checkpoint_id, storage_writer, FileSystemWriter)
    team, state, values = Team("checkpoint.save", process_group, no_dist), with_states(state_dict), {}

    def describe() -> Any:
        if storage_writer and not storage_writer.overwrite and os.path.exists(os.path.join(folder, INDEX)):
            raise FileExistsError(f"{folder} has a checkpoint already, and overwrite is False")
        described, found = _described(state)
        values.update(found)
        return described, os.urandom(8).hex()

    described, tokens = zip(*team.each(describe))
    index = _merged(list(described), tokens[0])
    team.each(lambda: _write_own(folder, f"rank{team.rank}-{tokens[0]}", index, values))
    team.each(lambda: _write_index(folder, index, tokens[0]) if team.rank == 0 else None)


def async_save(state_dict: dict[str, Any], **options: Any) -> concurrent.futures.Future[None]:
    """Saves as `save` does, and only then returns, with a future that is done."""
    future: concurrent.futures.Future[None] = concurrent.futures.Future()
    future.set_result(save(state_dict, **options))  # type: ignore[func-returns-value]
    return future


def save_state_dict(
    state_dict: dict[str, Any], storage_writer: Any, process_group: Any = None, no_dist: bool = False
) -> None:
    """The older form of `save`."""
    save(state_dict, storage_writer=storage_writer, process_group=process_group, no_dist=no_dist)
