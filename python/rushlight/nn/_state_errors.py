"""Explains why the keys of a state dict do not fit a module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_LISTED_KEYS = 20


def list_keys(kind: str, keys: list[str]) -> str:
    """One line of `load_state_dict`'s error. Its start is text that programs search for."""
    shown = ", ".join(f'"{key}"' for key in keys[:_LISTED_KEYS])
    rest = f" and {len(keys) - _LISTED_KEYS} more" if len(keys) > _LISTED_KEYS else ""
    return f"{kind} key(s) in state_dict: {shown}{rest}."


def _extra_prefix(longer: list[str], shorter: list[str]) -> str | None:
    """The prefix that turns `shorter`'s keys into `longer`'s, if there is one."""
    present = set(longer)
    candidates = (key[: -len(shorter[0])] for key in longer if key.endswith("." + shorter[0]))
    return next((prefix for prefix in candidates if all(prefix + key in present for key in shorter)), None)


def likely_cause(state: Mapping[str, Any], missing: list[str], unexpected: list[str]) -> str | None:
    """Recognises a checkpoint that holds the right weights under other names."""
    if not missing or not unexpected:
        return None
    for key in unexpected:
        if isinstance(state.get(key), Mapping) and missing[0] in state[key]:
            return f"The weights are nested under {key!r}: load state_dict[{key!r}]."
    if prefix := _extra_prefix(unexpected, missing):
        return f"The checkpoint's keys start with {prefix!r} and the module's do not: remove that prefix."
    if prefix := _extra_prefix(missing, unexpected):
        return (
            f"The module's keys start with {prefix!r} and the checkpoint's do not: "
            f"load into module.{prefix[:-1]} instead."
        )
    return None
