"""`torch.library`: operators written in Python. Their functions simply run, under `compile` too."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

from .. import _C
from .._grad_mode import no_grad
from ..autograd.function import Function
from ..utils._pytree import tree_flatten, tree_leaves
from .namespaces import DEFINED

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "impl_abstract",
    "register_autograd",
    "register_fake",
    "register_kernel",
]

_Body = Callable[..., Any]
_COMPOSITE = ("", "CompositeImplicitAutograd", "Autograd", "AutogradCPU")
_ON_CPU = (None, "cpu", "CPU", "default", "CompositeExplicitAutograd", *_COMPOSITE)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, _C.TensorBase)


class _Call(Function):
    """Takes the leaves of the arguments, so that tensors in lists get gradients too."""

    @staticmethod
    def forward(ctx: Any, op: CustomOpDef, spec: Any, keywords: dict[str, Any], *leaves: Any) -> Any:
        inputs = spec.unflatten(leaves)
        output = op._run(inputs, keywords)
        ctx._op, ctx._spec = op, spec
        if op._setup_context is not None:
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            op._setup_context(ctx=ctx, inputs=inputs, output=output, **extra)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if ctx._op._backward is None:
            raise RuntimeError(f"{ctx._op._name} has no gradient; give it one with register_autograd")
        needs = ctx.needs_input_grad
        ctx.needs_input_grad = ctx._spec.unflatten(needs[3:])
        try:
            results = ctx._op._backward(ctx, *gradients)
        finally:
            ctx.needs_input_grad = needs
        results = results if isinstance(results, tuple) else (results,)
        if len(results) != ctx._spec.num_children:
            raise RuntimeError(
                f"{ctx._op._name}: backward gave {len(results)} gradients for {ctx._spec.num_children} inputs"
            )
        flat = [
            gradient
            for result, part in zip(results, ctx._spec.children())
            for gradient in ([None] * part.num_leaves if result is None else tree_leaves(result))
        ]
        return None, None, None, *flat


class CustomOpDef:
    """An operator that is a Python function. Gradients come only from `register_autograd`."""

    def __init__(self, name: str) -> None:
        if name.count("::") != 1:
            raise ValueError(f"an operator's name must look like 'mylib::scale', not {name!r}")
        self._name, self._is_composite = name, False
        self._body: _Body | None = None
        self._fake: _Body | None = None
        self._backward: _Body | None = None
        self._setup_context: _Body | None = None
        self.default = DEFINED[name] = self

    def _run(self, args: Any, kwargs: dict[str, Any]) -> Any:
        on_meta = any(_is_tensor(leaf) and leaf.is_meta for leaf in tree_leaves((args, kwargs)))
        body = self._fake if on_meta and self._fake else self._body
        if body is None:
            raise NotImplementedError(f"{self._name} has no Python function for the CPU")
        return body(*args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_composite and self._backward is None:
            return self._run(args, kwargs)
        tensors = filter(_is_tensor, tree_leaves((args, kwargs)))
        if self._body is None or not (
            _C.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        ):
            with no_grad():
                return self._run(args, kwargs)
        bound = inspect.signature(self._body).bind(*args, **kwargs)
        bound.apply_defaults()
        leaves, spec = tree_flatten(bound.args)
        return _Call.apply(self, spec, bound.kwargs, *leaves)

    def register_kernel(self, device_types: Any, fn: _Body | None = None) -> Any:
        """Sets the function for some devices. It is also a decorator."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        kinds = device_types if isinstance(device_types, (list, tuple)) else [device_types]
        if any(kind in _ON_CPU for kind in kinds):
            self._body, self._is_composite = fn, device_types in _COMPOSITE
        elif "Meta" in kinds:
            self._fake = fn
        return fn

    def register_fake(self, fn: _Body) -> _Body:
        """Sets the function for meta tensors."""
        self._fake = fn
        return fn

    def register_autograd(self, backward: _Body, *, setup_context: _Body | None = None) -> None:
        """Sets `backward(ctx, *gradients)`, and `setup_context(ctx, inputs, output)`, which saves for it."""
        self._backward, self._setup_context = backward, setup_context


def _find(op: Any) -> CustomOpDef:
    """Libraries also register rules for operators of their compiled parts, which then have no function."""
    if isinstance(op, CustomOpDef):
        return op
    if not isinstance(op, str) or op.startswith("aten::"):
        raise NotImplementedError("Rushlight's own operators cannot be replaced through torch.library")
    return DEFINED.get(op) or CustomOpDef(op)


def custom_op(
    name: str,
    fn: _Body | None = None,
    /,
    *,
    mutates_args: Any,
    device_types: Any = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Makes a function an operator, which `torch.ops` then has too. It is also a decorator."""

    def define_with(body: _Body) -> CustomOpDef:
        op = CustomOpDef(name)
        op.register_kernel(device_types, body)
        op.__doc__ = body.__doc__
        return op

    return define_with if fn is None else define_with(fn)


def define(qualname: str, schema: str, *, lib: Any = None, tags: Any = ()) -> None:
    """Declares an operator, for `impl` to give a function."""
    _find(qualname)


def register_kernel(op: Any, device_types: Any, func: _Body | None = None, *, lib: Any = None) -> Any:
    """Sets an operator's function for some devices. It is also a decorator."""
    return _find(op).register_kernel(device_types, func)


def impl(qualname: Any, types: Any, func: Any = None, *, lib: Any = None) -> Any:
    """`register_kernel`, or in the older form `impl(library, name, dispatch_key)` a decorator."""
    if isinstance(qualname, Library):
        return register_kernel(qualname._qualified(types), func or "")
    return register_kernel(qualname, types, func)


def register_fake(op: Any, func: _Body | None = None, *, lib: Any = None, allow_override: bool = True) -> Any:
    """Sets an operator's function for meta tensors. It is also a decorator."""
    return _find(op).register_fake if func is None else _find(op).register_fake(func)


impl_abstract = register_fake


def register_autograd(
    op: Any, backward: _Body, *, setup_context: _Body | None = None, lib: Any = None
) -> None:
    """Sets an operator's gradient."""
    _find(op).register_autograd(backward, setup_context=setup_context)


class Library:
    """The operators of one namespace."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    def _qualified(self, op: Any) -> Any:
        return f"{self.ns}::{op}" if isinstance(op, str) and "::" not in op else op

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Declares an operator from a schema such as "scale(Tensor x) -> Tensor", and gives its name."""
        name = schema.partition("(")[0].strip()
        _find(self._qualified(name))
        return name

    def impl(self, op_name: Any, fn: _Body, dispatch_key: str = "") -> None:
        """Sets an operator's function."""
        register_kernel(self._qualified(op_name), dispatch_key or self.dispatch_key, fn)
