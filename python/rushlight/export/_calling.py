"""How Python calls a program: the arguments of `forward`, and the form of its result."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple

from .._C import ExportInputError
from .._tensor import Tensor
from . import _trees


class Convention(NamedTuple):
    """A file holds this as JSON, by these names."""

    positional: list[str]  # The parameters that may be given by position,
    rest: str | None  # and the one that takes any more.
    arguments: dict[str, _trees.Tree]
    result: _trees.Tree
    training: bool

    def tensors_in(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        given = _by_name(self.positional, self.rest, args, kwargs)
        if given is None or given.keys() != self.arguments.keys():
            raise ExportInputError(
                f"exported program: it takes exactly the arguments {list(self.arguments)}, but got "
                f"{len(args)} by position and {list(kwargs)} by name"
            )
        tensors: list[Tensor] = []
        for name, tree in self.arguments.items():
            _trees.gather(tree, given[name], name, tensors)
        return tensors

    def to_bytes(self) -> bytes:
        return json.dumps(self._asdict(), separators=(",", ":")).encode()


def _by_name(
    positional: list[str], rest: str | None, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> dict[str, Any] | None:
    given = dict(zip(positional, args))
    if len(args) > len(positional):
        if rest is None:
            return None
        given[rest] = args[len(positional) :]
    return None if kwargs and given.keys() & kwargs.keys() else {**given, **kwargs}


def convention_from(text: bytes, input_count: int, output_count: int) -> Convention:
    try:
        found = Convention(**json.loads(text))
        if [type(found.positional), type(found.arguments), type(found.training)] != [list, dict, bool] or any(
            type(name) is not str for name in (*found.positional, "" if found.rest is None else found.rest)
        ):
            raise ValueError("a field has the wrong type")
        counts = sum(map(_trees.count_leaves, found.arguments.values())), _trees.count_leaves(found.result)
        if counts != (input_count, output_count):
            raise ValueError("it does not suit the inputs and outputs")
    except (ValueError, TypeError, RecursionError) as error:
        raise RuntimeError(
            f"the exported program is damaged: in its description for Python, {error}"
        ) from None
    return found


class ExampleCall:
    """The example arguments, in the order of the function's parameters."""

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        signature = inspect.signature(getattr(function, "forward", function))
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"export: the example arguments do not suit the module: {error}") from None
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        self.positional = [name for name in kinds if kinds[name] < inspect.Parameter.VAR_POSITIONAL]
        self.rest = next((name for name in kinds if kinds[name] == inspect.Parameter.VAR_POSITIONAL), None)
        self.other_keywords = next(
            (name for name in kinds if kinds[name] == inspect.Parameter.VAR_KEYWORD), None
        )
        given = _by_name(self.positional, self.rest, args, kwargs)
        if given is None:
            raise TypeError("export: a keyword argument has the name of a positional one")
        self._keywords = list(kwargs)
        self.leaves: list[tuple[str, Tensor]] = []
        self.trees = {
            name: _trees.describe(given[name], name, self.leaves)
            for name in {**kinds, **given}
            if name in given
        }

    def arguments_with(self, tensors: list[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same call on other tensors."""
        remaining = iter(tensors)
        values = {name: _trees.build(tree, remaining) for name, tree in self.trees.items()}
        kwargs = {name: values.pop(name) for name in self._keywords}
        more = values.pop(self.rest) if self.rest in values else ()
        return (*values.values(), *more), kwargs
