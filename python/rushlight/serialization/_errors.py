"""What saving and loading raise. PyTorch's class depends on where a fault lies, so each has several."""

import pickle


class CheckpointError(RuntimeError, pickle.UnpicklingError):
    """The file is damaged, or is not a checkpoint."""

    __module__ = "rushlight.serialization"


class TruncatedCheckpointError(CheckpointError, OSError):
    """The file ends too early."""

    __module__ = "rushlight.serialization"


class SaveError(OSError, RuntimeError):
    """The file could not be written; `errno` says why. An earlier file of that name is whole."""

    __module__ = "rushlight.serialization"


def truncated(detail: str) -> TruncatedCheckpointError:
    """The error for a file that ends too early."""
    return TruncatedCheckpointError(
        f"it is truncated, as by a download or a copy that stopped early: {detail}"
    )


def corrupt(detail: str) -> CheckpointError:
    """The error for a file that contradicts itself."""
    return CheckpointError(f"it is corrupt: {detail}")
