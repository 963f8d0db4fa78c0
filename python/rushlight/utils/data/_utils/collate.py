"""Joining samples into a batch."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, Callable

from .... import _C, _numpy
from ...._creation import as_tensor, tensor
from ...._dtypes import float64
from ...._tensor import Tensor

# Programs that write their own collate function import these two.
np_str_obj_array_pattern = re.compile("[SaUO]")
default_collate_err_msg_format = (
    "default_collate joins tensors, numeric NumPy arrays, numbers, strings, and dicts and lists of those, "
    "but a sample holds {}; convert it in the data set, or pass a collate_fn"
)
_UNEQUAL_ADVICE = "pad or crop them in the data set, or pass a collate_fn that pads"
_stack = _C.operators["stack"]


def _like(model: Any, contents: Any) -> Any:
    """`contents`, a dict or a list, in the kind of container that `model` is. Plain tuples become lists."""
    if isinstance(model, tuple):
        return type(model)(*contents) if hasattr(model, "_fields") else contents
    if type(model) is type(contents):
        return contents
    try:
        if not isinstance(model, (MutableMapping, MutableSequence)):
            return type(model)(contents)
        result: Any = copy.copy(model)  # It may have more state than its constructor takes.
        for key, value in contents.items() if isinstance(contents, dict) else enumerate(contents):
            result[key] = value
        return result
    except TypeError:
        return contents


def _is_numeric_array(value: Any) -> bool:
    return _numpy.is_array_or_scalar(value) and value.dtype.kind not in "SUO"


def default_convert(data: Any) -> Any:
    """Turns the NumPy values in one sample into tensors. The loader uses it when `batch_size` is None."""
    if _is_numeric_array(data):
        return as_tensor(data)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like(data, [default_convert(item) for item in data])
    return data


def collate_tensor_fn(batch: Any, *, collate_fn_map: Any = None) -> Tensor:
    """Stacks tensors."""
    try:
        return _stack(batch if isinstance(batch, (list, tuple)) else list(batch))
    except RuntimeError:
        for index, item in enumerate(batch):
            if item.shape != batch[0].shape:
                raise RuntimeError(
                    f"default_collate: stack needs tensors of equal size, but sample 0 has shape "
                    f"{list(batch[0].shape)} and sample {index} has {list(item.shape)}; {_UNEQUAL_ADVICE}"
                ) from None
        raise


def collate_float_fn(batch: Any, *, collate_fn_map: Any = None) -> Tensor:
    """Python's floats keep their precision."""
    return tensor(batch, dtype=float64)


def collate_int_fn(batch: Any, *, collate_fn_map: Any = None) -> Tensor:
    """Makes a vector of ints or bools."""
    return tensor(batch)


def collate_str_fn(batch: Any, *, collate_fn_map: Any = None) -> Any:
    """Leaves text as it is."""
    return batch


default_collate_fn_map: dict[Any, Callable[..., Any]] = {
    Tensor: collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def collate(batch: Any, *, collate_fn_map: dict[Any, Callable[..., Any]] | None = None) -> Any:
    """Joins samples part by part. `collate_fn_map` gives the function for each type of part."""
    first = batch[0]
    if collate_fn_map is not None:
        function = collate_fn_map.get(type(first)) or next(
            (function for kind, function in collate_fn_map.items() if isinstance(first, kind)), None
        )
        if function is not None:
            return function(batch, collate_fn_map=collate_fn_map)
    if _is_numeric_array(first):
        if not _numpy.is_array(first):
            return as_tensor(batch)
        return collate([as_tensor(item) for item in batch], collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        joined = {key: collate([item[key] for item in batch], collate_fn_map=collate_fn_map) for key in first}
        return _like(first, joined)
    if isinstance(first, Sequence) and not isinstance(first, str):
        lengths = set(map(len, batch))
        if len(lengths) > 1:
            raise RuntimeError(
                f"default_collate: the samples must be of equal size, but their lengths range from "
                f"{min(lengths)} to {max(lengths)}; {_UNEQUAL_ADVICE}"
            )
        return _like(first, [collate(parts, collate_fn_map=collate_fn_map) for parts in zip(*batch)])
    found = f"an array of {first.dtype}" if _numpy.is_array(first) else type(first)
    raise TypeError(default_collate_err_msg_format.format(found))


def default_collate(batch: Any) -> Any:
    """Joins a list of samples into one of the same structure, whose tensors have a new first dimension."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
