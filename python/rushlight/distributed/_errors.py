"""The errors of joining a job. A collective that fails raises a plain RuntimeError, as it does on Gloo."""

__all__ = ["DistBackendError", "DistError", "DistNetworkError", "DistStoreError"]


class DistError(RuntimeError):
    """Processes could not work together."""


class DistBackendError(DistError):
    """Gloo or NCCL could not be loaded or connected."""


class DistNetworkError(DistError):
    """A store could not be reached, or could not listen."""


class DistStoreError(DistError):
    """A store refused a request, or a key did not come in time."""
