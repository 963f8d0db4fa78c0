"""Modules that hold other modules, or parameters, in a list or a dict."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..._tensor import Tensor
from ..parameter import Parameter
from .module import Module

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_List = TypeVar("_List", bound="_Listed")


class _Container(Module):
    """Holds modules, unless `_HoldsParameters` is mixed in."""

    @property
    def _members(self) -> dict[str, Any]:
        return self._modules

    def _add(self, name: str, member: Any) -> None:
        if isinstance(member, (list, tuple)):
            raise TypeError(
                f"{self._get_name()}: a list is not a module; unpack it, as in Sequential(*layers)"
            )
        self.add_module(name, member)

    def __len__(self) -> int:
        return len(self._members)


class _HoldsParameters(_Container):
    @property
    def _members(self) -> dict[str, Any]:
        return self._parameters

    def _add(self, name: str, member: Any) -> None:
        plain = isinstance(member, Tensor) and not isinstance(member, Parameter)
        self.register_parameter(name, Parameter(member) if plain else member)

    def _describe(self, label: str, member: Any) -> str:
        size = "x".join(map(str, member.shape))
        return f"  ({label}): Parameter containing: [{self._type_name(member)} of size {size}]"

    def _type_name(self, member: Tensor) -> str:
        return str(member.dtype)

    def extra_repr(self) -> str:
        return "\n".join(self._describe(*item) for item in self._members.items() if item[1] is not None)


class _Listed(_Container):
    def _name_at(self, index: Any) -> str:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"index {position} is out of range for a {self._get_name()} of {len(self)}")
        return list(self._members)[position]

    def _renumber(self, members: list[Any]) -> None:
        self._members.clear()
        self.extend(members)

    def _slice(self, part: slice) -> Any:
        return type(self)(list(self)[part])

    def __getitem__(self, index: Any) -> Any:
        return self._slice(index) if isinstance(index, slice) else self._members[self._name_at(index)]

    def __setitem__(self, index: int, member: Any) -> None:
        self._add(self._name_at(index), member)

    def __delitem__(self, index: Any) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def __iadd__(self: _List, members: Iterable[Any]) -> _List:
        return self.extend(members)

    def append(self: _List, module: Any) -> _List:
        """Adds one at the end."""
        # A slice of a Sequential keeps its numbers, so the length may be taken.
        self._add(next(str(n) for n in itertools.count(len(self)) if str(n) not in self._members), module)
        return self

    def extend(self: _List, modules: Iterable[Any]) -> _List:
        """Adds several at the end."""
        if not isinstance(modules, Iterable) or isinstance(modules, Tensor):
            raise TypeError(f"{self._get_name()}: expected a list of members, not {type(modules).__name__}")
        for member in list(modules):
            self.append(member)
        return self

    def insert(self: _List, index: int, module: Any) -> _List:
        """Adds one before `index`."""
        members = list(self.append(module))
        last = members.pop()
        members.insert(index, last)
        self._renumber(members)
        return self

    def pop(self, key: Any = -1) -> Any:
        """Removes and returns the one at an index."""
        member = self[key]
        del self[key]
        return member


class Sequential(_Listed):
    """Calls modules one after another. It takes them as arguments, or named in one `OrderedDict`."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = args[0].items() if len(args) == 1 and isinstance(args[0], Mapping) else enumerate(args)
        for name, module in named:
            self._add(str(name), module)

    def _slice(self, part: slice) -> Any:
        return type(self)(OrderedDict(list(self._modules.items())[part]))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other) if isinstance(other, Sequential) else NotImplemented

    def __mul__(self, other: int) -> Sequential:
        if operator.index(other) <= 0:
            raise ValueError(f"Sequential: cannot be repeated {other} times")
        return Sequential(*list(self) * other)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleList(_Listed):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: Any) -> Any:
        # Loops over layers index on every call, and here the names are always the positions.
        return (self._modules.get(str(index)) if type(index) is int else None) or super().__getitem__(index)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _describe_children(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(
                f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}"
            )
            start += count
        return lines


class ParameterList(_HoldsParameters, _Listed):
    """A list whose parameters are registered. Plain tensors become parameters."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_size": len(self)}  # PyTorch's class needs it.


class _Keyed(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._add(key, member)

    def __delitem__(self, key: str) -> None:
        del self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def clear(self) -> None:
        """Removes everything."""
        self._members.clear()

    def pop(self, key: str) -> Any:
        """Removes and returns the member with this name."""
        return self._members.pop(key)

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._members.keys()

    def values(self) -> Iterable[Any]:
        """The members."""
        return self._members.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """The names with their members."""
        return self._members.items()

    def update(self, members: Any) -> None:
        """Adds the members of a mapping, or of pairs."""
        for key, member in dict(members).items():
            self[key] = member


class ModuleDict(_Keyed):
    """A dict whose modules are registered."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterDict(_HoldsParameters, _Keyed):
    """A dict whose parameters are registered. Plain tensors become parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def update(self, members: Any) -> None:
        """Adds the members of a mapping, or of pairs. A plain dict's are sorted, which fixes their order."""
        super().update(
            sorted(members.items(), key=operator.itemgetter(0)) if type(members) is dict else members
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_keys": dict.fromkeys(self)}  # PyTorch's class needs it.

    def __or__(self, other: Any) -> ParameterDict:
        return ParameterDict([*self.items(), *other.items()])

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._members)

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict(list(self.items()))

    def popitem(self) -> tuple[str, Any]:
        """Removes and returns the last name and parameter."""
        return self._members.popitem()

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The parameter with this name, which is `default` if there was none."""
        if key not in self:
            self[key] = default
        return self[key]

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter with this name, or `default`."""
        return self._members.get(key, default)

    def _type_name(self, member: Tensor) -> str:
        return member.type()
