"""Settings for cuDNN."""

enabled = allow_tf32 = True
benchmark = deterministic = False


def is_available() -> bool:
    """Whether cuDNN can be used."""
    return False
