"""`grad`, `vjp` and `jvp`, on the same tape as `backward`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, Union

from .. import _C
from .._creation import zeros_like
from .._grad_mode import enable_grad
from .._tensor import Tensor
from ..autograd._engine import passes
from ..autograd._linear import Pushforward, pull_back, seeking_tangents
from ..utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_map_only, tree_unflatten
from ._vmap import named_after

ArgNums = Union[int, tuple[int, ...]]


def _is_watched(values: Sequence[Any]) -> bool:
    """Whether anything outside may differentiate what is computed from these."""
    tensors = [each for each in values if isinstance(each, Tensor)]
    return _C.is_grad_enabled() and (passes.carry_tangents or _C.is_watched(tensors))


def _released(tree: Any) -> Any:
    """Results, without a history that only a finished transform had a use for."""
    needed = _is_watched(tree_leaves(tree))
    return tree if needed else tree_map_only(Tensor, lambda x: x.detach() if x.requires_grad else x, tree)


def _point(name: str, value: Any) -> Tensor:
    """A tensor of its own to differentiate at, which outer gradients flow through."""
    if not isinstance(value, Tensor):
        raise ValueError(
            f"{name}: can differentiate only with respect to tensors, not {type(value).__name__}"
        )
    if not (value.is_floating_point() or value.is_complex()):
        raise RuntimeError(
            f"{name}: can differentiate only with respect to floating point, not {value.dtype}"
        )
    if value.requires_grad and _is_watched((value,)):
        return value[...]
    point = value.detach()
    point.requires_grad = True
    return point


class Evaluation:
    """One call of a function, kept on the tape so that its derivatives can be taken."""

    def __init__(self, name: str, func: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool) -> None:
        leaves, self.input_structure = tree_flatten(primals)
        self.name, self.inputs = name, [_point(name, leaf) for leaf in leaves]
        try:
            with enable_grad():
                result = _C.call_transformed(
                    func, tuple(tree_unflatten(self.inputs, self.input_structure)), {}
                )
        finally:
            _C.retire(self.inputs)
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(f"{name}: with has_aux=True the function must return a tuple (output, aux)")
        self.result, *aux = result if has_aux else (result,)
        self.aux = tuple(_released(aux))
        self.outputs, self.output_structure = tree_flatten(self.result)
        if not self.outputs or not all(isinstance(output, Tensor) for output in self.outputs):
            kinds = [type(output).__name__ for output in self.outputs]
            raise RuntimeError(f"{name}: the function must return tensors, but returned {kinds}")
        self._has_watchers = _C.is_watched(self.outputs)

    def value(self) -> Any:
        """What the function returned."""
        return _released(self.result)

    def pull_back(
        self, cotangents: Sequence[Any], retain_graph: bool = True, create_graph: bool | None = None
    ) -> list[Tensor]:
        """The gradient of each input."""
        if create_graph is None:
            create_graph = _C.is_grad_enabled() and (self._has_watchers or _is_watched(cotangents))
        found = pull_back(self.outputs, self.inputs, cotangents, retain_graph or create_graph, create_graph)
        return [zeros_like(point) if each is None else each for point, each in zip(self.inputs, found)]

    def pushforward(self, strict: bool = False) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        """The function from a tangent of each input to a tangent of each output."""
        push = Pushforward(self.outputs, self.inputs)

        def apply(tangents: Sequence[Tensor]) -> list[Tensor]:
            found = push(tangents, _C.is_grad_enabled() and (self._has_watchers or _is_watched(tangents)))
            if strict and any(each is None for each in found):
                raise RuntimeError(f"{self.name}: an output does not depend on the inputs, and strict=True")
            return [zeros_like(output) if each is None else each for output, each in zip(self.outputs, found)]

        return apply


def _matching(name: str, kind: str, given: Any, structure: TreeSpec, models: list[Tensor]) -> list[Tensor]:
    """The leaves of tangents or cotangents, once they are seen to fit `models`."""
    leaves, found = tree_flatten(given)
    if found != structure:
        raise RuntimeError(f"{name}: the {kind}s must have the structure {structure}, but have {found}")
    for index, (leaf, model) in enumerate(zip(leaves, models)):
        if not isinstance(leaf, Tensor) or leaf.shape != model.shape:
            got = list(leaf.shape) if isinstance(leaf, Tensor) else type(leaf).__name__
            raise RuntimeError(
                f"{name}: {kind} {index} must be a tensor of shape {list(model.shape)}, not {got}"
            )
    return leaves


def focused(
    name: str, func: Callable[..., Any], argnums: ArgNums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """`func` as a function of just the arguments that `argnums` names, and those arguments."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(
        isinstance(number, int) and -len(args) <= number < len(args) for number in numbers
    ):
        raise RuntimeError(
            f"{name}: argnums={argnums} must name some of the {len(args)} positional arguments"
        )
    places = [number % len(args) for number in numbers]
    if len(set(places)) != len(places):
        raise RuntimeError(f"{name}: argnums={argnums} names an argument twice")

    def partial(*chosen: Any) -> Any:
        given = dict(zip(places, chosen))
        return func(*(given.get(place, arg) for place, arg in enumerate(args)), **kwargs)

    return partial, tuple(args[place] for place in places)


def _gradient(
    name: str, func: Callable[..., Any], argnums: ArgNums, has_aux: bool, args: Any, kwargs: Any
) -> tuple[Any, Evaluation]:
    call = Evaluation(name, *focused(name, func, argnums, args, kwargs), has_aux)
    if not isinstance(call.result, Tensor) or call.result.ndim != 0:
        got = (
            f"shape {list(call.result.shape)}"
            if isinstance(call.result, Tensor)
            else type(call.result).__name__
        )
        raise RuntimeError(
            f"{name}: the function must return a scalar tensor, but returned {got}; "
            "reduce it with sum(), pass has_aux=True for a pair, or use vjp or jacrev"
        )
    gradients = tree_unflatten(call.pull_back([None], retain_graph=False), call.input_structure)
    return gradients if isinstance(argnums, tuple) else gradients[0], call


def grad(func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives the gradient of `func`'s scalar result with respect to some arguments.

    With `has_aux`, `func` returns `(result, aux)`, and the new function `(gradient, aux)`.
    """

    @named_after(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        gradients, call = _gradient("grad", func, argnums, has_aux, args, kwargs)
        return (gradients, *call.aux) if has_aux else gradients

    return gradient


def grad_and_value(
    func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function gives the gradient and then all that `func` returned."""

    @named_after(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        gradients, call = _gradient("grad_and_value", func, argnums, has_aux, args, kwargs)
        return gradients, (call.value(), *call.aux) if has_aux else call.value()

    return gradient


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and the function from the result's cotangents to a gradient for each primal."""
    call = Evaluation("vjp", func, primals, has_aux)
    for output in call.outputs:
        if not (output.is_floating_point() or output.is_complex()):
            raise RuntimeError(
                f"vjp: the results must be floating point, not {output.dtype}; use has_aux=True"
            )

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = _matching("vjp", "cotangent", cotangents, call.output_structure, call.outputs)
        return tree_unflatten(call.pull_back(seeds, retain_graph, create_graph), call.input_structure)

    return call.value(), pull, *call.aux


def _linearized(
    name: str, func: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool, strict: bool
) -> tuple[Evaluation, Callable[..., Any]]:
    with seeking_tangents():
        call = Evaluation(name, func, primals, has_aux)
    push = call.pushforward(strict)

    def linear(*tangents: Any) -> Any:
        leaves = _matching(name, "tangent", tangents, call.input_structure, call.inputs)
        return tree_unflatten(push(leaves), call.output_structure)

    return call, linear


def jvp(
    func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, tuple) or not isinstance(tangents, tuple) or not primals:
        raise RuntimeError("jvp: primals and tangents must be tuples, as in jvp(f, (x,), (t,))")
    call, linear = _linearized("jvp", func, primals, has_aux, strict)
    return call.value(), linear(*tangents), *call.aux


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and the function that gives its `jvp` for any tangents without calling it again."""
    call, linear = _linearized("linearize", func, primals, False, False)
    return call.value(), linear
