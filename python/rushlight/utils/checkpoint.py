"""Activation checkpointing: computing a part of a model again in the backward pass, to save memory."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Callable

from .. import _C
from .._batching import running
from .._grad_mode import enable_grad
from .._missing import missing_name_hook
from .._tensor import Tensor
from ..amp._state import all_states, set_all_states
from ..autograd import Function, backward
from ..autograd._engine import passes
from ..autograd.graph import saved_tensors_hooks
from ..nn import Sequential
from ..random import default_states, restore_states
from ._pytree import tree_leaves, tree_map_only

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "noop_context_fn",
]
__getattr__ = missing_name_hook(__name__)


class CheckpointError(RuntimeError):
    """A checkpointed function did something else when it was run again."""


class _Circumstances:
    """The random state and the autocast of a call, for making it again."""

    def __init__(self, preserve_rng_state: bool) -> None:
        self._random_state = default_states() if preserve_rng_state else {}
        self._autocast = all_states()
        self._levels = running.levels  # They say whether samples share their random numbers.

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        present, casting = default_states() if self._random_state else {}, all_states()
        restore_states(self._random_state)
        set_all_states(self._autocast)
        levels, running.levels = running.levels, self._levels
        try:
            with enable_grad():
                yield
        finally:
            running.levels = levels
            set_all_states(casting)
            restore_states(present)


def _unrecognisable(tensor: Tensor) -> Tensor:
    """The same values. The compiler would otherwise see the call repeated, and keep its first results."""
    return tensor * True if _C.is_recording() else tensor


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """New leaves in place of the tensors, each of which requires grad if the old one did."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs)


class CheckpointFunction(Function):
    """What `checkpoint` applies with `use_reentrant=True`."""

    @staticmethod
    def forward(ctx: Any, run_function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        if not any(isinstance(arg, Tensor) and arg.requires_grad for arg in args):
            warnings.warn(
                "checkpoint: None of the inputs have requires_grad=True. Gradients will be None", stacklevel=4
            )
        ctx.function, ctx.circumstances = run_function, _Circumstances(preserve_rng_state)
        ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))
        return run_function(*args)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if passes.is_partial:
            raise RuntimeError(
                "checkpoint: use_reentrant=True works only with backward() and no `inputs`, not with grad(); "
                "pass use_reentrant=False"
            )
        wanted = ctx.needs_input_grad[2:]
        args = [
            other if saved is None else saved.detach().requires_grad_(needed)
            for saved, other, needed in zip(ctx.saved_tensors, ctx.others, wanted)
        ]
        with ctx.circumstances.restored():
            result = ctx.function(*(_unrecognisable(x) if isinstance(x, Tensor) else x for x in args))
        outputs = result if isinstance(result, tuple) else (result,)
        used = [
            (out, seed)
            for out, seed in zip(outputs, gradients)
            if isinstance(out, Tensor) and out.requires_grad
        ]
        if not used:
            raise RuntimeError(
                "checkpoint: no result of the function requires grad, so it needs no checkpoint"
            )
        backward(*zip(*used))
        return None, None, *(arg.grad if needed else None for arg, needed in zip(args, wanted))


class _Recomputation:
    """Has the tape keep numbers in place of tensors, and calls the function again to get those."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, preserve_rng_state: bool, context: Any
    ) -> None:
        self._function, self._arguments, self._context = function, arguments, context
        self._circumstances = _Circumstances(preserve_rng_state)
        self._versions = [(x, x._version) for x in tree_leaves(arguments) if isinstance(x, Tensor)]
        self._count = 0
        self.has_returned = False  # Until then the function may be taking gradients of its own.
        self._tensors: dict[int, tuple[Tensor, int]] = {}

    def pack(self, tensor: Tensor) -> tuple[int, Any, Any]:
        self._count += 1
        return self._count - 1, tensor.shape, tensor.dtype

    def unpack(self, packed: tuple[int, Any, Any]) -> Tensor:
        number, shape, dtype = packed
        if number not in self._tensors:
            self._recompute()
        tensor, version = self._tensors.pop(number)  # Its memory is freed as soon as its node has run.
        if (tensor.shape, tensor.dtype) != (shape, dtype):
            raise CheckpointError(
                f"checkpoint: the function saved a {dtype} tensor of shape {list(shape)}, but when it "
                f"was run again a {tensor.dtype} one of shape {list(tensor.shape)}; it must do the same "
                "each time"
            )
        _require_unchanged(tensor, version)
        return tensor

    def _recompute(self) -> None:
        for tensor, version in self._versions:
            _require_unchanged(tensor, version)
        saved: list[tuple[Tensor, int]] = []

        def keep(tensor: Tensor) -> int:
            saved.append((tensor, tensor._version))
            return len(saved) - 1

        with self._circumstances.restored(), self._context:
            args, kwargs = self._arguments
            if _C.is_recording():
                copies = {id(tensor): _unrecognisable(tensor) for tensor, _ in self._versions}
                args, kwargs = tree_map_only(Tensor, lambda tensor: copies[id(tensor)], (args, kwargs))
            with saved_tensors_hooks(keep, lambda number: saved[number][0]):
                self._function(*args, **kwargs)
        if len(saved) != self._count and (self.has_returned or len(saved) < self._count):
            raise CheckpointError(
                f"checkpoint: the function saved {self._count} tensors, but {len(saved)} when it was run "
                "again; it must do the same each time"
            )
        self._tensors = dict(enumerate(saved))
        saved.clear()


def _require_unchanged(tensor: Tensor, version: int) -> None:
    if tensor._version != version:
        raise RuntimeError(
            f"checkpoint: a tensor of shape {list(tensor.shape)} that the gradient needs has been modified "
            "by an inplace operation; use the out-of-place operator, or clone the tensor before writing to it"
        )


def noop_context_fn() -> tuple[Any, Any]:
    """Contexts that do nothing, for the first call and for the second."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[Any, Any]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only its arguments for the backward pass, which calls it again.

    The second call sees the same random numbers and autocast. `use_reentrant=False` is the better choice: it
    also works with `autograd.grad`, keywords, nested arguments, and arguments that need no gradient.
    """
    if use_reentrant is None:
        warnings.warn(
            "checkpoint: pass use_reentrant; it is taken as True, but False is better", stacklevel=2
        )
    if use_reentrant is None or use_reentrant:
        if kwargs or context_fn is not noop_context_fn or debug:
            named = ", ".join(kwargs) or "context_fn, debug"
            raise ValueError(
                f"checkpoint: Unexpected keyword arguments: {named}; they need use_reentrant=False"
            )
        if not _C.is_tracing():  # A trace takes its derivative with `grad`, which that way cannot serve.
            return CheckpointFunction.apply(function, preserve_rng_state, *args)
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check must be 'default' or 'none', not {determinism_check!r}"
        )
    first_context, second_context = context_fn()
    again = _Recomputation(function, (args, kwargs), preserve_rng_state, second_context)
    with saved_tensors_hooks(again.pack, again.unpack), first_context:
        result = function(*args, **kwargs)
    again.has_returned = True
    return result


def checkpoint_sequential(
    functions: Sequential | Sequence[Callable[..., Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs the functions in turn, in this many segments. Each segment but the last is a `checkpoint`."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: segments must be from 1 to {len(steps)}, not {segments}")

    def run(some: list[Callable[..., Any]], value: Any) -> Any:
        for step in some:
            value = step(value)
        return value

    length = len(steps) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        segment = functools.partial(run, steps[start : start + length])
        input = checkpoint(segment, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return run(steps[last:], input)
