"""Programs of the kinds on which compilers go wrong, one kind a file.

Each public function takes `compile` and returns what it saw. From `tests/python`,
`PYTORCH/bin/python -m kinds` records PyTorch's eager answers.
"""

import importlib
import inspect
from pathlib import Path

FOLDER = Path(__file__).parent
ANSWERS = FOLDER.parent / "recorded" / "kinds.json"


def programs():
    """Each program by its name."""
    modules = [
        importlib.import_module(f"{__name__}.{path.stem}") for path in sorted(FOLDER.glob("[a-z]*.py"))
    ]
    return {
        f"{module.__name__.split('.')[-1]}.{name}": function
        for module in modules
        for name, function in vars(module).items()
        if inspect.isfunction(function) and list(inspect.signature(function).parameters) == ["compile"]
    }


def plain(value):
    if hasattr(value, "requires_grad"):
        return [str(value.dtype).split(".")[-1], list(value.shape), value.detach().flatten().tolist()]
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def answer(program, compile=lambda function, **options: function):
    importlib.import_module("torch").manual_seed(0)
    return plain(program(compile))


def plans(most):
    """Says how many plans a program may build."""

    def mark(program):
        program.most_plans = most
        return program

    return mark


def raised(function, *arguments):
    """The name of the class of what the call raises, or None."""
    try:
        function(*arguments)
    except Exception as error:
        return type(error).__name__
    return None
