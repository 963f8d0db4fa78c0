"""What a pickle may name and call under `weights_only=True`."""

from __future__ import annotations

import codecs
import collections
import pickle
from collections.abc import Iterable
from typing import Any, Callable

from .. import _dtypes, _shapes, _utils
from .._device import device
from .._tensor import Tensor
from ..nn.parameter import Parameter
from . import _names
from ._errors import corrupt

MAX_KEY_ITEMS = 1000

safe_globals: list[Any] = []  # Each is a class or function, alone or in a pair with its name in files.


def checked_keys(keys: Iterable[Any]) -> list[Any]:
    """Hashing a tuple recurses without a limit, and visits a shared part as often as it appears."""
    keys = list(keys)
    for key in keys:
        if isinstance(key, (tuple, frozenset)):
            parts = [key]
            for part in parts:
                parts += part if isinstance(part, (tuple, frozenset)) else ()
                if len(parts) > MAX_KEY_ITEMS:
                    raise corrupt(f"a key in it has more than {MAX_KEY_ITEMS} nested items")
    return keys


def pairs_of(items: list[Any]) -> Iterable[tuple[Any, Any]]:
    """From keys and values in turn."""
    if len(items) % 2:
        raise corrupt("a key in it has no value")
    return zip(checked_keys(items[::2]), items[1::2])


def _set(items: Any = ()) -> set[Any]:
    return set(checked_keys(items if isinstance(items, (list, tuple)) else None))  # type: ignore[arg-type]


def _ordered_dict(pairs: Any = ()) -> Any:
    if not isinstance(pairs, (list, tuple)) or not all(isinstance(pair, (list, tuple)) for pair in pairs):
        raise TypeError("an OrderedDict takes pairs")
    return collections.OrderedDict(pairs_of([part for key, value in pairs for part in (key, value)]))


def _encode(text: str, encoding: str) -> bytes:
    if encoding not in ("latin1", "latin-1"):
        raise ValueError("bytes are pickled in Latin-1")
    return str.encode(text, encoding)


def _bytes(data: Any = b"", encoding: Any = None) -> bytes:
    return bytes(memoryview(data)) if encoding is None else _encode(data, encoding)


def _size(sizes: Any) -> _shapes.Size:
    if not isinstance(sizes, (tuple, list)) or not all(type(size) is int for size in sizes):
        raise TypeError("a Size takes ints")
    return _shapes.Size(sizes)


def _device(kind: str, index: int | None = None) -> device:
    if type(kind) is not str or type(index) not in (int, type(None)):
        raise TypeError("a device takes a name and an index")
    try:
        return device(kind, index)
    except RuntimeError as error:
        raise pickle.UnpicklingError(f"{error!s:.300}") from None


_REBUILDERS: tuple[Callable[..., Any], ...] = (
    *_utils._TENSOR_MAKERS,
    _utils._rebuild_parameter,
    _utils._rebuild_parameter_with_state,
    _utils._rebuild_from_type_v2,
    _names._get_layout,
)
# Each name, its object, and what a call of it comes to. No call may cost more than its arguments' size.
_BUILT_IN: list[tuple[str, Any, Callable[..., Any] | None]] = [
    ("builtins.set", set, _set),
    ("builtins.complex", complex, complex),
    ("builtins.bytes", bytes, _bytes),
    ("builtins.bytearray", bytearray, lambda *args: bytearray(_bytes(*args))),
    ("_codecs.encode", codecs.encode, _encode),
    ("collections.OrderedDict", collections.OrderedDict, _ordered_dict),
    ("collections.Counter", collections.Counter, lambda counts: collections.Counter(dict.copy(counts))),
    ("torch.Size", _shapes.Size, _size),
    ("torch.device", device, _device),
    ("torch.Tensor", Tensor, None),
    ("torch.nn.parameter.Parameter", Parameter, _utils._rebuild_parameter),
    ("torch.torch_version.TorchVersion", str, str.__str__),
    *((".".join(_names.torch_name(function)), function, function) for function in _REBUILDERS),
]
_OBJECTS = {name: value for name, value, _ in _BUILT_IN}
CALLS = {id(value): call for _, value, call in _BUILT_IN if call is not None}
_MISSING = object()


class Allowed:
    """The built-in names, and the safe globals of this moment."""

    def __init__(self) -> None:
        self._named: dict[str, Any] = {}
        for entry in safe_globals:
            value, name = entry if isinstance(entry, tuple) else (entry, ".".join(_names.torch_name(entry)))
            self._named[name] = value
        self._ids = set(map(id, self._named.values()))

    def trusts(self, value: Any) -> bool:
        """Whether the program has allowed this class or function."""
        return id(value) in self._ids

    def _look_up(self, module: str, name: str) -> Any:
        found = self._named.get(f"{module}.{name}", _OBJECTS.get(f"{module}.{name}", _MISSING))
        if found is not _MISSING:
            return found
        ours = _names.find_loaded(module, name)
        is_constant = isinstance(ours, (_dtypes.dtype, _shapes.memory_format)) or _names.is_type_name(ours)
        return ours if is_constant or (ours is not None and self.trusts(ours)) else _MISSING

    def has(self, module: str, name: str) -> bool:
        """Whether a pickle may name this."""
        return self._look_up(module, name) is not _MISSING

    def find(self, module: str, name: str) -> Any:
        """The object of this name, which imports nothing."""
        _names.refuse_unsupported(module, name)
        if (found := self._look_up(module, name)) is not _MISSING:
            return found
        shown = ascii(f"{module}.{name}"[:200])[1:-1]
        raise pickle.UnpicklingError(
            f"it needs {shown}, which weights_only=True does not allow, since it could run code. "
            f"If you trust {shown}, load within `with torch.serialization.safe_globals([{shown}]):`, or call "
            "add_safe_globals. If you trust the whole file, pass weights_only=False"
        )
