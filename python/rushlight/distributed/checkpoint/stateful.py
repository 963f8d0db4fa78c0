"""Objects that a checkpoint asks for their state."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Stateful(Protocol):
    """Anything with these two methods."""

    def state_dict(self) -> dict[str, Any]:
        """What to save, and what loading fills."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes what was loaded."""
