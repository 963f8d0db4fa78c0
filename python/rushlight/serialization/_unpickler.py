"""Reading a pickle without trusting it.

Python's unpickler, even with `find_class` narrowed, lets a pickle change classes, claim any amount of memory,
and overflow the stack. This one takes the opcodes from `pickletools` and does only what data needs.
"""

from __future__ import annotations

import _compat_pickle
import collections
import pickle
import pickletools
import re
from typing import Any, Callable

from .._utils import _set_state
from ._allowed import CALLS, Allowed, checked_keys, pairs_of
from ._container import Stream
from ._errors import corrupt

# The instructions whose argument is their value.
_LITERALS = {"NONE", "LONG", "LONG1", "LONG4"} | {
    opcode.name for opcode in pickletools.opcodes if re.search("INT|FLOAT|UNICODE|BYTE", opcode.name)
}
_CONSTRUCTORS: dict[str, Callable[[], Any]] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": bool,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
# What a damaged pickle leads Python's containers and our own functions to raise.
_SYMPTOMS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


class _Machine:
    """The stack and the memo. Subclasses decide what names, calls and state come to."""

    def __init__(self, stream: Stream, encoding: str = "utf-8", errors: str = "strict") -> None:
        self._stream = stream
        self._text_format = encoding, errors
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def find_class(self, module: str, name: str) -> Any:
        raise NotImplementedError

    def persistent_load(self, saved: Any) -> Any:
        raise NotImplementedError

    def _call(self, function: Any, args: Any, kwargs: Any = None) -> Any:
        """With `kwargs`, only the class's `__new__` is called."""
        raise NotImplementedError

    def _change(self, target: Any, how: str, contents: Any) -> None:
        raise NotImplementedError

    def load(self) -> Any:
        """The next pickle's object. The stream is left just after it."""
        try:
            for opcode, argument, _ in pickletools.genops(self._stream):  # type: ignore[arg-type]
                if opcode.name in _LITERALS:
                    self._stack.append(argument)
                elif opcode.name in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
                    self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
                else:
                    self._step(opcode.name, argument)
            if len(self._stack) != 1 or self._outer_stacks:
                raise ValueError("it stops in the middle of an object")
            return self._stack[0]
        except _SYMPTOMS as error:
            raise corrupt(f"its pickle makes no sense ({type(error).__name__}: {error!s:.200})") from error

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        items, self._stack = self._stack, self._outer_stacks.pop()
        return items

    def _step(self, name: str, argument: Any) -> None:
        if name == "MARK":
            self._outer_stacks.append(self._stack)
            self._stack = []
        elif name in ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"):
            items = self._pop_marked() if name.endswith("S") else self._pop(2 if name == "SETITEM" else 1)
            self._change(self._stack[-1], name.removesuffix("S"), items)
        elif name == "POP_MARK" or (name == "POP" and not self._stack):
            self._pop_marked()
        elif name == "POP":
            self._stack.pop()
        elif name not in ("PROTO", "FRAME", "STOP"):
            value = self._value(name, argument)  # It may switch stacks.
            self._stack.append(value)

    def _value(self, name: str, argument: Any) -> Any:
        if name in ("BINGET", "LONG_BINGET", "GET"):
            return self._memo[argument]
        if name in _CONSTRUCTORS:
            return _CONSTRUCTORS[name]()
        if name.startswith("TUPLE"):
            return tuple(self._pop_marked() if name == "TUPLE" else self._pop(int(name[-1])))
        if name == "REDUCE":
            return self._call(*self._pop(2))
        if name in ("NEWOBJ", "NEWOBJ_EX"):
            return self._call(*(self._pop(3) if name == "NEWOBJ_EX" else [*self._pop(2), {}]))
        if name in ("BINPERSID", "PERSID"):
            return self.persistent_load(self._stack.pop() if argument is None else argument)
        if name in ("GLOBAL", "STACK_GLOBAL"):
            place = tuple(self._pop(2) if argument is None else argument.split(" "))
            if list(map(type, place)) != [str, str]:
                raise ValueError("a name is not text")
            renamed = _compat_pickle.IMPORT_MAPPING.get(place[0], place[0]), place[1]  # From Python 2's name.
            return self.find_class(*_compat_pickle.NAME_MAPPING.get(place, renamed))
        if name.endswith("STRING"):  # Python 2's `str`.
            data = argument.encode("latin-1")
            return data if self._text_format[0] == "bytes" else data.decode(*self._text_format)
        if name == "LIST":
            return self._pop_marked()
        if name == "DICT":
            return dict(pairs_of(self._pop_marked()))
        if name == "FROZENSET":
            return frozenset(checked_keys(self._pop_marked()))
        raise pickle.UnpicklingError(f"its pickle has the instruction {name}, which data does not need")


class Name(str):
    """Stands for a class or function in a `Scan`."""


class Scan(_Machine):
    """Builds only Python's own containers, and notes the names and persistent ids. Nothing is called."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, "latin-1")
        self.names: list[tuple[str, str]] = []
        self.persistent_ids: list[Any] = []

    def find_class(self, module: str, name: str) -> Any:
        self.names.append((module, name))
        return Name(f"{module}.{name}")

    def persistent_load(self, saved: Any) -> Any:
        self.persistent_ids.append(saved)
        return object()

    def _call(self, function: Any, args: Any, kwargs: Any = None) -> Any:
        return object()

    def _change(self, target: Any, how: str, contents: Any) -> None:
        if how == "APPEND" and type(target) is list:
            target += contents


_CHANGEABLE = {
    "APPEND": (list,),
    "ADDITEM": (set,),
    "SETITEM": (dict, collections.OrderedDict, collections.Counter),
    "BUILD": (collections.OrderedDict,),
}


class SafeUnpickler(_Machine):
    """Calls and changes only Python's containers, the makers of tensors, and what the program has allowed."""

    def __init__(self, stream: Stream, persistent_load: Callable[[Any], Any], **text_format: str) -> None:
        super().__init__(stream, **text_format)
        self.persistent_load = persistent_load  # type: ignore[method-assign,assignment]
        self._allowed = Allowed()

    def find_class(self, module: str, name: str) -> Any:
        return self._allowed.find(module, name)

    def _call(self, function: Any, args: Any, kwargs: Any = None) -> Any:
        if type(args) is not tuple:
            raise TypeError("a call's arguments are not a tuple")
        if id(function) in CALLS and not kwargs:
            return CALLS[id(function)](*args)
        if not self._allowed.trusts(function):
            raise pickle.UnpicklingError(
                f"it calls a {type(function).__name__} that weights_only=True forbids"
            )
        return function(*args) if kwargs is None else function.__new__(function, *args, **kwargs)

    def _change(self, target: Any, how: str, contents: Any) -> None:
        is_trusted = self._allowed.trusts(type(target))
        if not is_trusted and type(target) not in _CHANGEABLE[how]:
            kind = type(target)
            raise pickle.UnpicklingError(
                f"it changes a {kind.__module__}.{kind.__qualname__}, which weights_only=True forbids unless "
                "that class is among the safe globals"
            )
        if how == "BUILD":
            _set_state(target, contents[0] if is_trusted else dict.copy(contents[0]))
        elif how == "APPEND":
            type(target).extend(target, contents)
        elif how == "ADDITEM":
            type(target).update(target, checked_keys(contents))
        else:
            for key, value in pairs_of(contents):
                target[key] = value
