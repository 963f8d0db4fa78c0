"""The error for a name that PyTorch may have and Rushlight does not."""

from typing import Any, Callable


def missing_name_hook(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module. Python's own message would suggest a typing mistake."""
    familiar = module.replace("rushlight", "torch", 1)

    def fail(name: str) -> Any:
        raise AttributeError(f"Rushlight does not have '{familiar}.{name}'")

    return fail
