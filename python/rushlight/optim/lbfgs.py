"""L-BFGS."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

from .. import _C
from .._complex import to_pairs
from .._grad_mode import enable_grad, no_grad
from .._tensor import Tensor
from ._line_search import Point, WolfeSearch
from .optimizer import Optimizer

__all__ = ["LBFGS"]


def _real(tensor: Tensor) -> Tensor:
    return to_pairs(tensor) if tensor.is_complex() else tensor


def _remember(state: dict[str, Any], gradient: Tensor, history_size: int) -> None:
    """Adds the latest move and its change of gradient to the history, if they show positive curvature."""
    change, move = gradient - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if curvature > 1e-10:
        for name, value in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[name] = [*state[name], value][-history_size:]
        state["H_diag"] = curvature / change.dot(change)


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    """The two-loop recursion."""
    history, direction, shares = list(zip(state["old_dirs"], state["old_stps"], state["ro"])), -gradient, []
    for change, move, scale in reversed(history):
        shares.append(move.dot(direction) * scale)
        direction.addcmul_(change, shares[-1], value=-1)
    direction.mul_(state["H_diag"])
    for change, move, scale in history:
        direction.addcmul_(move, shares.pop() - change.dot(direction) * scale)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method. Each `step` calls its closure up to `max_eval` times, in `max_iter` iterations.

    `line_search_fn` is None, for steps of length `lr`, or "strong_wolfe".
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        if not lr >= 0:
            raise ValueError(f"LBFGS: lr must not be negative, but is {lr}")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS: takes only one group of parameters")

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def _gather_flat_grad(self) -> Tensor:
        gradients = [each.new_zeros(each.shape) if each.grad is None else each.grad for each in self._params]
        return _C.operators["cat"]([_real(each).reshape(-1) for each in gradients])

    def _move(self, step: Any, direction: Tensor) -> None:
        parameters = list(map(_real, self._params))
        for parameter, part in zip(parameters, direction.split([each.numel() for each in parameters])):
            parameter.add_(part.view_as(parameter), alpha=step)

    def _search(
        self,
        evaluate: Callable[[], tuple[float, Tensor]],
        start: Point,
        direction: Tensor,
        step: Any,
        budget: int,
    ) -> Point:
        origin = [parameter.clone() for parameter in self._params]

        def at(step: Any) -> Point:
            self._move(step, direction)
            loss, gradient = evaluate()
            for parameter, value in zip(self._params, origin):
                parameter.copy_(value)
            return Point(step, loss, gradient, gradient.dot(direction))

        return WolfeSearch(at, start, direction.abs().max(), budget).run(step)

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:
        """Iterates. The closure computes the gradients and returns the loss; its first result is returned."""
        group, state = self.param_groups[0], self.state[self._params[0]]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}"
            )
        state.update(func_evals=state.get("func_evals", 0), n_iter=state.get("n_iter", 0))
        sign = -1 if group["maximize"] else 1
        results: list[Any] = []

        def evaluate() -> tuple[float, Tensor]:
            with enable_grad():
                result = closure()
            results.append(None if results else result)
            state["func_evals"] += 1
            return sign * float(result), sign * self._gather_flat_grad()

        loss, gradient = evaluate()
        tolerance = group["tolerance_change"]
        for iteration in range(1, group["max_iter"] + 1):
            if gradient.abs().max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            step = group["lr"]
            if state["n_iter"] == 1:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
                step = min(1.0, 1 / gradient.abs().sum()) * step
            else:
                _remember(state, gradient, group["history_size"])
            direction = _direction(state, gradient)
            state.update(d=direction, t=step, prev_flat_grad=gradient, prev_loss=loss)
            start = Point(0, loss, gradient, gradient.dot(direction))
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                state["t"], loss, gradient, _ = self._search(
                    evaluate, start, direction, step, group["max_eval"] - len(results)
                )
            self._move(state["t"], direction)
            if not group["line_search_fn"] and iteration < group["max_iter"]:
                loss, gradient = evaluate()
            moved = (direction * state["t"]).abs().max()
            if len(results) >= group["max_eval"] or moved <= tolerance or abs(loss - start.loss) < tolerance:
                break
        return results[0]
