"""What scripts ask about Apple's GPUs."""


def is_available() -> bool:
    """Whether tensors can live on the device `mps`."""
    return False


is_built = is_available
