"""Finding the operator whose backward pass first gives NaN."""

from __future__ import annotations

import warnings
from typing import Any

from .. import _C
from .._batching import of_all_samples

__all__ = ["detect_anomaly", "set_detect_anomaly"]

_mode = {"enabled": False, "check_nan": True}


def _note_origin(metadata: dict[str, Any]) -> None:
    import traceback  # Slow to import, and needed only here.

    metadata["traceback_"] = traceback.format_stack()[:-1]


def _check(node: Any, gradients: tuple[Any, ...]) -> None:
    for index, gradient in enumerate(gradients):
        if gradient is None or not of_all_samples(gradient).isnan().any():
            continue
        origin = "".join(
            node.metadata.get("traceback_", ["unknown; detect anomalies in the forward pass too"])
        )
        warnings.warn(f"Error detected in {node.name()}. The forward call was:\n{origin}", stacklevel=2)
        raise RuntimeError(f"Function '{node.name()}' returned nan values in its {index}th output.")


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Turns the search for anomalies on or off, in all threads."""
    _mode.update(enabled=enabled, check_nan=check_nan)
    _C.watch_nodes(_note_origin if enabled else None, _check if enabled and check_nan else None)


def is_anomaly_enabled() -> bool:
    """Whether nodes note where they were made."""
    return _mode["enabled"]


def is_anomaly_check_nan_enabled() -> bool:
    """Whether the search for anomalies, when it is on, raises at a NaN."""
    return _mode["check_nan"]


class detect_anomaly:
    """Within this context a NaN in a gradient raises, and a warning shows the forward call. It is slow."""

    def __init__(self, check_nan: bool = True) -> None:
        self._wanted, self._outer = (True, check_nan), (is_anomaly_enabled(), is_anomaly_check_nan_enabled())

    def __enter__(self) -> None:
        set_anomaly_enabled(*self._wanted)

    def __exit__(self, *exception: object) -> None:
        set_anomaly_enabled(*self._outer)


class set_detect_anomaly(detect_anomaly):
    """Turns `detect_anomaly` on or off at once; as a context manager, only for its extent."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__()
        self._wanted = mode, check_nan
        set_anomaly_enabled(mode, check_nan)
