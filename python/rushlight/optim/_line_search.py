"""A line search for the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5)."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .._tensor import Tensor

_DECREASE, _CURVATURE, _NARROWEST = 1e-4, 0.9, 1e-9


class Point(NamedTuple):
    """The objective at a step along the line. Slopes and steps keep the parameters' precision."""

    step: Any
    loss: float
    gradient: Tensor
    slope: Tensor


def _cubic_minimum(first: Point, second: Point, low: Any, high: Any) -> Any:
    """Where the cubic through two points is least, within bounds; their middle if it has no minimum."""
    bend = first.slope + second.slope - 3 * (first.loss - second.loss) / (first.step - second.step)
    discriminant = bend**2 - first.slope * second.slope
    if not discriminant >= 0:
        return (low + high) / 2
    root = discriminant.sqrt()
    left, right = (first, second) if first.step <= second.step else (second, first)
    share = (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
    return min(max(right.step - (right.step - left.step) * share, low), high)


class WolfeSearch:
    """One search. `evaluate` gives the point at a step, and `size` is the direction's greatest element."""

    def __init__(self, evaluate: Callable[[Any], Point], start: Point, size: Tensor, budget: int) -> None:
        self._evaluate, self._start, self._size, self._budget = evaluate, start, size, budget

    def _too_high(self, point: Point) -> bool:
        return bool(point.loss > self._start.loss + _DECREASE * point.step * self._start.slope)

    def _is_flat(self, point: Point) -> bool:
        return bool(abs(point.slope) <= -_CURVATURE * self._start.slope)

    def run(self, step: Any) -> Point:
        """Lengthens the step until an acceptable point lies behind it."""
        previous, point = self._start, self._evaluate(step)
        for tried in range(self._budget):
            if self._too_high(point) or (tried > 1 and point.loss >= previous.loss):
                return self._narrow(previous, point, self._budget - tried)
            if self._is_flat(point):
                return point
            if point.slope >= 0:
                return self._narrow(previous, point, self._budget - tried)
            least = point.step + 0.01 * (point.step - previous.step)
            previous, point = point, self._evaluate(_cubic_minimum(previous, point, least, 10 * point.step))
        return self._narrow(self._start, point, 0)

    def _narrow(self, best: Point, other: Point, budget: int) -> Point:
        stalled = False
        if not best.loss <= other.loss:
            best, other = other, best
        for _ in range(budget):
            low, high = sorted((best.step, other.step))
            if (high - low) * self._size < _NARROWEST:
                break
            step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
            at_edge = bool(min(high - step, step - low) < margin)
            # One step close to an end is allowed; a second is moved inward.
            if at_edge and (stalled or not low < step < high):
                step, at_edge = high - margin if abs(step - high) < abs(step - low) else low + margin, False
            stalled, point = at_edge, self._evaluate(step)
            if self._too_high(point) or point.loss >= best.loss:
                best, other = (best, point) if best.loss <= point.loss else (point, best)
            elif self._is_flat(point):
                return point
            else:
                best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
        return best
