"""Operations whose derivative is written by hand."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable

from .. import _C
from .._batching import innermost_level
from .._complex import restored
from .._creation import zeros
from .._grad_mode import no_grad
from ._linear import tangents
from ._under_vmap import apply_vmap_rule, attach_on_every_tape

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries tensors, and any attributes, from a function's `forward` to its `backward`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Tensor | None, ...] | None = ()
        self._for_forward: tuple[Tensor | None, ...] | None = None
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

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `jvp`, which finds them in `saved_tensors`."""
        self._for_forward = tensors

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


def _type_of(value: Any) -> Any:
    return (value.shape, value.dtype, value.device) if isinstance(value, _C.TensorBase) else None


class _Backward:
    """What the tape calls. It holds no tensor, since that would make a cycle that nothing can collect."""

    def __init__(
        self, function: type[Function], ctx: FunctionCtx, inputs: list[Any], outputs: tuple[Any, ...]
    ) -> None:
        self._function, self._ctx = function, ctx
        self.output_types = [_type_of(out) for out in outputs]
        self.input_types = [_type_of(each) for each in inputs] if function.jvp is not Function.jvp else None
        self._backward_count = len(ctx.saved_tensors)  # What `jvp` saved follows them.
        self._saved_dtypes = [getattr(each, "dtype", None) for each in ctx.saved_tensors]
        self._has_own_for_jvp = ctx._for_forward is not None

    def _run(self, rule: Callable[..., Any], saved: tuple[Any, ...], given: Any, types: list[Any]) -> Any:
        ctx = self._ctx
        given = [restored(each, kind and kind[1]) for each, kind in zip(given, types)]
        if ctx._materialize_grads:
            given = [
                zeros(kind[0], dtype=kind[1], device=kind[2]) if each is None and kind else each
                for each, kind in zip(given, types)
            ]
        outer, ctx._saved = ctx._saved, saved
        try:
            return rule(ctx, *given)
        finally:
            ctx._saved = outer

    def push(self, saved: tuple[Any, ...], directions: tuple[Any, ...]) -> tuple[Any, ...]:
        """The tangent of each output."""
        own = saved[self._backward_count :] if self._has_own_for_jvp else saved
        result = self._run(self._function.jvp, own, directions, self.input_types or [])
        return result if isinstance(result, tuple) else (result,)

    def __call__(self, saved: tuple[Any, ...], gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        if tangents.transposing and self.input_types:
            return _Transposed.apply(self, saved, *gradients)
        ctx, function = self._ctx, self._function
        rule = function.backward if function.vjp is Function.vjp else function.vjp
        result = self._run(
            rule, tuple(map(restored, saved, self._saved_dtypes)), gradients, self.output_types
        )
        results, expected = result if isinstance(result, tuple) else (result,), len(ctx.needs_input_grad)
        # Trailing Nones are for optional arguments that this call left out.
        if len(results) < expected or any(extra is not None for extra in results[expected:]):
            raise RuntimeError(
                f"{self._function.__name__}.backward returned {len(results)} gradients, "
                f"but forward took {expected} arguments; return a gradient or None for each"
            )
        if tangents.transposing and any(each is not None and not each.requires_grad for each in results):
            raise NotImplementedError(
                f"{function.__name__}.backward cannot be differentiated, so a forward derivative needs a "
                "static jvp method"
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

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        """Another name under which `backward` may be defined."""
        raise NotImplementedError("this autograd.Function does not define vjp")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Gives each output's tangent from each argument's. By default it follows from `backward`."""
        raise NotImplementedError("this autograd.Function does not define jvp")

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        """Gives `(output, out_dims)` for whole batches. By default `forward` itself is mapped."""
        raise NotImplementedError("this autograd.Function does not define vmap")

    generate_vmap_rule = False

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
        level = innermost_level(args) if separate_setup and cls.vmap is not Function.vmap else None
        if level:
            result = apply_vmap_rule(cls.vmap, level, args)
        with no_grad():
            if separate_setup:
                result = result if level else cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, result)
            else:
                result = cls.forward(ctx, *args, **kwargs)
        if not (_C.is_grad_enabled() and any(ctx.needs_input_grad)):
            return result
        # A function's own rule has put its work on the tape of the batches already.
        attach = _C.attach_function if level else attach_on_every_tape
        attached = cls._attach(attach, ctx, inputs, result if isinstance(result, tuple) else (result,))
        return attached if isinstance(result, tuple) else attached[0]

    @classmethod
    def _attach(
        cls, attach: Callable[..., Any], ctx: FunctionCtx, inputs: list[Any], outputs: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        if not tangents.sought:
            ctx._for_forward = None
        backward = _Backward(cls, ctx, inputs, outputs)
        saved, dirty, constant = (*ctx.saved_tensors, *(ctx._for_forward or ())), ctx._dirty, ctx._constant
        ctx._saved, ctx._for_forward, ctx._dirty, ctx._constant = None, None, (), ()
        if not all(_among(tensor, outputs) for tensor in dirty):
            raise RuntimeError(f"{cls.__name__}.forward must return every tensor that it marks as dirty")
        differentiable = [
            out
            if isinstance(out, _C.TensorBase)
            and (out.dtype.is_floating_point or out.dtype.is_complex)
            and not _among(out, constant)
            else None
            for out in outputs
        ]
        changed = [_among(out, dirty) for out in outputs]
        attached = attach(f"{cls.__name__}Backward", backward, inputs, differentiable, changed, saved)
        return tuple(
            restored(new, old.dtype) if new is not None else old.detach() if _among(old, constant) else old
            for old, new in zip(outputs, attached)
        )


class _Transposed(Function):
    """Stands for a backward pass whose only use is to be transposed, which gives the function's `jvp`."""

    @staticmethod
    def forward(ctx: Any, original: _Backward, saved: tuple[Any, ...], *gradients: Any) -> Any:
        ctx.original, ctx.saved = original, saved
        ctx.set_materialize_grads(False)
        return tuple(
            kind and zeros(kind[0], dtype=kind[1], device=kind[2]) for kind in original.input_types or ()
        )

    @staticmethod
    def backward(ctx: Any, *directions: Any) -> Any:
        return None, None, *ctx.original.push(ctx.saved, directions)


class _NotDifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, results: tuple[Any, ...], *gradients: Any) -> Any:
        return results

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
        return _NotDifferentiable.apply(results, *gradients)

    return backward
