"""Files name classes and functions by their places in PyTorch. This translates, in both directions."""

from __future__ import annotations

import importlib
import io
import pickle
import pickletools
import sys
from typing import Any

import rushlight

from .. import _dtypes, _shapes
from .._tensor import TENSOR_TYPES
from ..storage import UntypedStorage
from ._errors import corrupt

# FloatStorage and its like, which only say what a storage's elements are.
STORAGE_TYPES = {
    kind: type(name.removeprefix("torch.").replace("Tensor", "Storage"), (), {"__module__": __name__})
    for kind, name in _dtypes.TENSOR_TYPE_NAMES.items()
}
_ELEMENT_TYPES = {
    "UntypedStorage": _dtypes.uint8,
    **{cls.__name__: kind for kind, cls in STORAGE_TYPES.items()},
}
globals().update({cls.__name__: cls for cls in STORAGE_TYPES.values()})

# PyTorch's module for what we keep elsewhere.
_THEIR_MODULES = {
    (__name__, "_get_layout"): "torch.serialization",
    ("rushlight._utils", "_rebuild_from_type_v2"): "torch._tensor",
    ("rushlight.random", "Generator"): "torch._C",
    **{(__name__, cls.__name__): "torch" for cls in STORAGE_TYPES.values()},
}
_OUR_MODULES = {(theirs, name): ours for (ours, name), theirs in _THEIR_MODULES.items()}
_OUR_NAMESPACES = {"torch._C._nn": "rushlight.nn.functional", "torch._C._linalg": "rushlight.linalg"}
_UNSUPPORTED = {
    "_rebuild_sparse_tensor": "sparse tensors; in PyTorch, save tensor.to_dense()",
    "_rebuild_nested_tensor": "nested tensors; in PyTorch, save tensor.unbind()",
    "_rebuild_qtensor": "quantized tensors; in PyTorch, save tensor.dequantize()",
    "_rebuild_wrapper_subclass": "tensor subclasses that wrap others, such as DTensor; save plain tensors",
}


def _get_layout(name: str) -> _shapes.layout:
    if name != "torch.strided":
        raise NotImplementedError(
            "the checkpoint holds a sparse layout, but Rushlight has only torch.strided"
        )
    return _shapes.strided


def _is_within(module: str, package: str) -> bool:
    return module.partition(".")[0] == package


def refuse_unsupported(module: str, name: str) -> None:
    """Explains the names of what Rushlight lacks."""
    if _is_within(module, "torch") and name in _UNSUPPORTED:
        raise NotImplementedError(f"Rushlight cannot load {_UNSUPPORTED[name]}")


def is_type_name(value: Any) -> bool:
    """Whether this is FloatStorage, FloatTensor or one of their like."""
    return any(value is kind for kind in (UntypedStorage, *STORAGE_TYPES.values(), *TENSOR_TYPES))


def element_type_named(kind: Any) -> _dtypes.dtype:
    """The dtype of a storage class, or of the name of one."""
    if isinstance(kind, _dtypes.dtype):
        return kind
    name = kind.rpartition(".")[2] if isinstance(kind, str) else getattr(kind, "__name__", "")
    if name not in _ELEMENT_TYPES:
        raise corrupt(f"it has a storage of the unknown type {name[:50]!r}")
    return _ELEMENT_TYPES[name]


def _our_place(module: str, name: str) -> tuple[str, str]:
    if module == "torch.cuda" and name.endswith(("Storage", "Tensor")):
        module = "torch"
    if (module, name) in _OUR_MODULES:
        return _OUR_MODULES[module, name], name
    return _OUR_NAMESPACES.get(module, "rushlight" + module[len("torch") :]), name


def find_loaded(module: str, name: str) -> Any:
    """Our object for one of PyTorch's names, or None. It imports nothing, and runs no `__getattr__`."""
    if not _is_within(module, "torch"):
        return None
    module, name = _our_place(module, name)
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def find(module: str, name: str) -> Any:
    """Our object for one of PyTorch's names, or None for a name that is not PyTorch's."""
    if not _is_within(module, "torch"):
        return None
    refuse_unsupported(module, name)
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):  # It holds `torch.relu` and the rest.
        return rushlight
    if name == "TorchVersion":
        return str
    ours, path = _our_place(module, name)
    try:
        found: Any = importlib.import_module(ours)
        for part in path.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError):
        raise AttributeError(
            f"the checkpoint needs '{module}.{name}', which Rushlight does not have"
        ) from None
    if module == "torch.return_types":  # PyTorch also passes a dict of unnamed fields, which is empty.
        return lambda values, *_: found(values)
    return found


def _their_place(module: str, name: str) -> tuple[str, str]:
    if not _is_within(module, "rushlight"):
        return module, name
    if (module, name) in _THEIR_MODULES:
        return _THEIR_MODULES[module, name], name
    if name == "gelu":  # Transformer layers keep it, and PyTorch allows it only under this name.
        return "torch._C._nn", name
    if "._" not in module or module == "rushlight._utils":
        return module.replace("rushlight", "torch", 1), name
    # From a private module, it goes by the name that a package exports. If none does, only we can load it.
    value, package = getattr(sys.modules[module], name, None), module.partition("._")[0]
    exported = value._name if isinstance(value, _dtypes.dtype) else name
    if value is not None and vars(sys.modules[package]).get(exported) is value:
        return package.replace("rushlight", "torch", 1), exported
    return module, name


def torch_name(value: Any) -> tuple[str, str]:
    """The module and name by which a file refers to a class or function."""
    name = getattr(value, "__qualname__", None) or type(value).__name__
    return _their_place(getattr(value, "__module__", None) or "builtins", name)


def with_torch_names(pickled: bytes) -> bytes:
    """Rewrites a pickle. Python's pickler writes only names that it can import, which `torch` may not be."""
    if b"rushlight" not in pickled:
        return pickled
    stream, copied = io.BytesIO(pickled), 0
    parts: list[bytes] = []
    memo: dict[Any, Any] = {}
    below = top = None  # What the last two instructions pushed, which is all that STACK_GLOBAL takes.
    for opcode, argument, begin in pickletools.genops(stream):
        name, replacement = opcode.name, None
        if name == "FRAME":  # Frames are optional, and their lengths would be wrong.
            replacement = b""
        elif name == "MEMOIZE":
            memo[len(memo)] = top
        elif name.endswith("GLOBAL"):
            place = tuple(argument.split(" ")) if argument else (below, top)
            if all(isinstance(part, str) for part in place) and _their_place(*place) != place:
                replacement = b"" if argument else 2 * pickle.POP
                replacement += pickle.GLOBAL + "{}\n{}\n".format(*_their_place(*place)).encode()
        else:
            below, top = top, memo.get(argument) if name.endswith("GET") else argument
        if replacement is not None:
            parts += pickled[copied:begin], replacement
            copied = stream.tell()
    return b"".join([*parts, pickled[copied:]])
