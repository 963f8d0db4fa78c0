"""`cond` and `while_loop`: branches and loops on data, which `jit` traces once for every outcome."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._creation import full
from .._dtypes import float64
from ..utils._pytree import tree_flatten, tree_unflatten
from . import numbers, state
from .places import GuardOnDataDependentSymNode
from .symbolic import sym_not


def _truth(function: str, predicate: Any) -> Any:
    """A bool, or under `jit` perhaps a SymBool."""
    if isinstance(predicate, _C.TensorBase):
        if predicate.numel() != 1:
            raise RuntimeError(
                f"{function}: the predicate must have one element, but has shape {list(predicate.shape)}; "
                "use any() or all()"
            )
        predicate = _C.read_predicate(predicate)
    number = numbers.plain(predicate)
    if number is NotImplemented:
        raise TypeError(
            f"{function}: the predicate must be a bool or a tensor, not {type(predicate).__name__}"
        )
    return number if isinstance(number, bool) else number != 0


def _check_call(function: str, operands: Any, *bodies: Any) -> None:
    if not isinstance(operands, (tuple, list)):
        raise RuntimeError(
            f"{function}: the operands must be in a tuple, as in (x,), not a {type(operands).__name__}"
        )
    if not all(map(callable, bodies)):
        raise RuntimeError(
            f"{function}: expected two functions, not {[type(body).__name__ for body in bodies]}"
        )


class _Carrier:
    """Moves nested values through a block as tensors. Every value that it packs must be like the first."""

    def __init__(self, function: str, mismatch: str) -> None:
        self._function, self._mismatch = function, mismatch
        self._form: tuple[Any, list[Any]] | None = None

    def pack(self, value: Any) -> list[Any]:
        leaves, spec = tree_flatten(value)
        kinds = [self._kind_of(leaf) for leaf in leaves]
        if self._form is None:
            self._form = spec, kinds
        elif self._form != (spec, kinds):
            raise RuntimeError(
                f"{self._function}: {self._mismatch}: "
                f"{self._describe(*self._form)} and {self._describe(spec, kinds)}"
            )
        return [
            leaf if kind == "Tensor" else full((), leaf, dtype=float64 if kind == "float" else None)
            for leaf, kind in zip(leaves, kinds)
            if kind != "None"
        ]

    def unpack(self, tensors: Sequence[Any]) -> Any:
        assert self._form is not None
        spec, kinds = self._form
        rest = iter(tensors)
        return tree_unflatten(
            [
                None if kind == "None" else next(rest) if kind == "Tensor" else next(rest).item()
                for kind in kinds
            ],
            spec,
        )

    def _kind_of(self, leaf: Any) -> str:
        if isinstance(leaf, _C.TensorBase):
            return "Tensor"
        if leaf is not None and numbers.plain(leaf) is NotImplemented:
            raise RuntimeError(
                f"{self._function}: under jit only tensors, numbers and None pass through it, not {leaf!r}"
            )
        return "None" if leaf is None else numbers.plain(leaf).__class__.__name__

    @staticmethod
    def _describe(spec: Any, kinds: list[str]) -> str:
        return repr(tree_unflatten(kinds, spec)).replace("'", "")


class _UntakenBranchError(Exception):
    """A branch fails for a call that does not choose it, as `amax` does where a mask chose nothing."""


def _call_untaken(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    try:
        return function(*operands)
    except (NotImplementedError, GuardOnDataDependentSymNode):
        raise
    except (RuntimeError, IndexError, ValueError, ZeroDivisionError, AssertionError) as error:
        raise _UntakenBranchError(error) from error


def cond(
    pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()
) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`, where `pred` may be a tensor of one element.

    Only the chosen function's operators run. `jit` traces both, which must then give results of one
    structure, with the same dtypes and ranks.
    """
    _check_call("cond", operands, true_fn, false_fn)
    truth = _truth("cond", pred)
    if not (_C.is_tracing() and numbers.is_symbol(truth)):
        return (true_fn if truth else false_fn)(*operands)
    carrier = _Carrier("cond", "the two branches give different results")
    is_true = numbers.hint(truth)
    taken, other = (true_fn, false_fn) if is_true else (false_fn, true_fn)
    try:
        # The other comes first, so that nothing has run if this call's sizes do not suit it.
        merged = state.active().core.branch(
            sym_not(truth) if is_true else truth,
            lambda: carrier.pack(_call_untaken(other, operands)),
            lambda: carrier.pack(taken(*operands)),
        )
    except _UntakenBranchError as error:
        state.give_up(f"the branch of cond that the call before did not take cannot be traced: {error}")
    else:
        return carrier.unpack(merged)
    return taken(*operands)


def _next_values(body_fn: Callable[..., Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    results = body_fn(*values)
    results = tuple(results) if isinstance(results, (tuple, list)) else (results,)
    if len(results) != len(values):
        raise RuntimeError(f"while_loop: the body takes {len(values)} values, but gives {len(results)}")
    return results


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> Any:
    """Replaces the values by `body_fn(*values)` while `cond_fn(*values)` holds; gives the last as a tuple.

    `jit` traces the body once, so it must keep each value's shape and dtype.
    """
    _check_call("while_loop", carried_inputs, cond_fn, body_fn)
    values = tuple(carried_inputs)
    if _C.is_tracing():
        try:
            return _traced_loop(cond_fn, body_fn, values)
        except NotImplementedError as error:
            if not state.can_give_up():
                raise
            # The body was only traced, so nothing has run yet.
            state.give_up(f"while_loop ran as Python in the call before: {error}")
    while numbers.hint(_truth("while_loop", cond_fn(*values))):
        values = _next_values(body_fn, values)
    return values


def _traced_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], values: tuple[Any, ...]) -> Any:
    carrier = _Carrier("while_loop", "the body changes the structure of its values")
    results = state.active().core.loop(
        carrier.pack(values),
        lambda *tensors: _truth("while_loop", cond_fn(*carrier.unpack(tensors))),
        lambda *tensors: carrier.pack(_next_values(body_fn, carrier.unpack(tensors))),
        lambda *tensors: carrier.pack(while_loop(cond_fn, body_fn, carrier.unpack(tensors))),
    )
    return carrier.unpack(results)
