"""Operations whose derivative is written by hand."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable

from .. import _C
from .._creation import zeros
from .._grad_mode import no_grad

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries tensors, and any attributes, from a function's `forward` to its `backward`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Tensor | None, ...] | None = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._constant: tuple[Tensor, ...] = ()
        self._materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`, with a check that nothing writes to them meanwhile."""
        for index, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, _C.TensorBase):
                raise TypeError(
                    f"save_for_backward: argument {index} is {type(tensor).__name__}, not a tensor; "
                    "keep it as an attribute of ctx"
                )
        self._saved = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        if self._saved is None:
            raise RuntimeError("saved_tensors can be read only during the function's backward")
        return self._saved

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that `forward` changed in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the outputs that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for an output that was not used."""
        self._materialize_grads = value


def _among(value: Any, tensors: tuple[Any, ...]) -> bool:
    return any(value is tensor for tensor in tensors)


def _tensor_or_none(value: Any) -> Any:
    return value if isinstance(value, _C.TensorBase) else None


class _Backward:
    """What the tape calls. It holds no tensor, since that would make a cycle that nothing can collect."""

    def __init__(self, function: type[Function], ctx: FunctionCtx, outputs: tuple[Any, ...]) -> None:
        self._function, self._ctx = function, ctx
        self._types = [(out.shape, out.dtype) if isinstance(out, _C.TensorBase) else None for out in outputs]

    def __call__(self, saved: tuple[Any, ...], gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        ctx = self._ctx
        if ctx._materialize_grads:
            gradients = tuple(
                zeros(kind[0], dtype=kind[1]) if gradient is None and kind else gradient
                for gradient, kind in zip(gradients, self._types)
            )
        ctx._saved = saved
        try:
            result = self._function.backward(ctx, *gradients)
        finally:
            ctx._saved = None
        results, expected = result if isinstance(result, tuple) else (result,), len(ctx.needs_input_grad)
        # Trailing Nones are for optional arguments that this call left out.
        if len(results) < expected or any(extra is not None for extra in results[expected:]):
            raise RuntimeError(
                f"{self._function.__name__}.backward returned {len(results)} gradients, "
                f"but forward took {expected} arguments; return a gradient or None for each"
            )
        return results[:expected]


class Function:
    """Subclass this with static `forward` and `backward` methods, and call `apply`.

    `forward` takes `ctx` first, unless a static `setup_context(ctx, inputs, output)` is defined too.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the result. Gradients are off while it runs."""
        raise NotImplementedError("a subclass of autograd.Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Saves what `backward` needs, for a `forward` that takes no `ctx`."""
        raise NotImplementedError("this autograd.Function does not define setup_context")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Takes a gradient for each output, and returns one, or None, for each argument of `forward`."""
        raise NotImplementedError("a subclass of autograd.Function must define backward to be differentiated")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"call {type(self).__name__}.apply(...), not an instance of the class")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` and puts `backward` on the tape."""
        separate_setup = cls.setup_context is not Function.setup_context
        if separate_setup:
            import inspect  # Slow to import, and needed only here.

            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        inputs = [_tensor_or_none(argument) for argument in args]
        ctx = FunctionCtx(tuple(tensor is not None and tensor.requires_grad for tensor in inputs))
        with no_grad():
            if separate_setup:
                result = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, result)
            else:
                result = cls.forward(ctx, *args, **kwargs)
        if not (_C.is_grad_enabled() and any(ctx.needs_input_grad)):
            return result
        attached = cls._attach(ctx, inputs, result if isinstance(result, tuple) else (result,))
        return attached if isinstance(result, tuple) else attached[0]

    @classmethod
    def _attach(cls, ctx: FunctionCtx, inputs: list[Any], outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        saved, dirty, constant = ctx.saved_tensors, ctx._dirty, ctx._constant
        ctx._saved, ctx._dirty, ctx._constant = None, (), ()
        if not all(_among(tensor, outputs) for tensor in dirty):
            raise RuntimeError(f"{cls.__name__}.forward must return every tensor that it marks as dirty")
        differentiable = [
            out
            if isinstance(out, _C.TensorBase) and out.dtype.is_floating_point and not _among(out, constant)
            else None
            for out in outputs
        ]
        backward, changed = _Backward(cls, ctx, outputs), [_among(out, dirty) for out in outputs]
        attached = _C.attach_function(
            f"{cls.__name__}Backward", backward, inputs, differentiable, changed, saved
        )
        return tuple(
            new if new is not None else old.detach() if _among(old, constant) else old
            for old, new in zip(outputs, attached)
        )


class _NotDifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, *gradients: Any) -> Any:
        return gradients

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("cannot differentiate twice through a backward marked once_differentiable")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a `backward` that cannot itself be differentiated, so that trying to is an error."""

    @functools.wraps(fn)
    def backward(ctx: Any, *gradients: Any) -> Any:
        with no_grad():
            result = fn(ctx, *gradients)
        if not (_C.is_grad_enabled() and any(each is not None and each.requires_grad for each in gradients)):
            return result
        results = result if isinstance(result, tuple) else (result,)
        leaves = [None if each is None else each.detach().requires_grad_() for each in results]
        return _NotDifferentiable.apply(*leaves)

    return backward
