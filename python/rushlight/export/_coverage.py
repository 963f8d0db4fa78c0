"""Makes sure that a program serves the ranges that were asked for.

Evaluating guards takes microseconds, so it tries thousands of sizes. Where the code takes another path, as it
may for a size of 1, it traces that path too. The guards stay in the file, so what this misses is refused
when it is called, never computed wrongly.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Protocol

from ._sizes import NamedSize

MOST_TRACES = 16
_ALL_TRIED_UP_TO = 4096
_LARGEST_TRIED = 2**24
_MOST_COMBINATIONS = 256
_MOST_GROWTH = 4  # A trace runs the module, so it is made only on sizes near the example's.


class Traces(Protocol):
    def __len__(self) -> int: ...
    def add(self, values: list[int]) -> None: ...
    def misfit(self, values: list[int]) -> str | None: ...


def _tried_between(low: int, high: int) -> list[int]:
    sparse = [2**power + step for power in range(12, 25) for step in (-1, 0, 1)]
    sparse += [low, low + 1, high - 1, high] if high <= _LARGEST_TRIED else [low, low + 1]
    return sorted(
        {*range(low, min(high, _ALL_TRIED_UP_TO) + 1), *(each for each in sparse if low <= each <= high)}
    )


class Coverage:
    def __init__(self, sizes: Sequence[NamedSize], traces: Traces) -> None:
        self._sizes, self._traces = sizes, traces
        self._base = [min(max(size.example, 2), size.high) for size in sizes]
        self.gaps: list[str] = []  # Sizes that the module may accept, though the program does not, and why.

    def ensure(self) -> None:
        if self._traces.misfit(self._base):
            self._traces.add(self._base)
        groups = self._groups()
        for group in groups:
            if self._sizes[group[0]].hint is None:
                self._cover_above(group[0])
        for group in groups:
            self._cover_below(group)
        can_be_one = [group for group in groups if self._allows(group, 1)]
        several = (itertools.combinations(can_be_one, count) for count in range(2, len(can_be_one) + 1))
        for chosen in itertools.islice(itertools.chain.from_iterable(several), _MOST_COMBINATIONS):
            self._serve(self._with(itertools.chain(*chosen), 1))
        for group in groups:
            if self._allows(group, 0):
                self._serve(self._with(group, 0))

    def _with(self, group: Iterable[int], value: int) -> list[int]:
        values = self._base.copy()
        for index in group:
            values[index] = value
        return values

    def _allows(self, group: list[int], value: int) -> bool:
        return all(self._sizes[index].low <= value <= self._sizes[index].high for index in group)

    def _serve(self, values: list[int]) -> bool:
        """False if there is no room for another trace, or the module itself fails at these sizes."""
        if not self._traces.misfit(values):
            return True
        try:
            if len(self._traces) == MOST_TRACES:
                raise RuntimeError(f"export: a program holds at most {MOST_TRACES} traces")
            self._traces.add(values)
        except (RuntimeError, ValueError, IndexError, AssertionError, ZeroDivisionError) as error:
            if str(error).startswith(("export: ", "jit: ")):
                sizes = ", ".join(f"{size.name} = {value}" for size, value in zip(self._sizes, values))
                self.gaps.append(f"{sizes}: {str(error).partition(': ')[2]}")
            return False
        return True

    def _groups(self) -> list[list[int]]:
        """The sizes that vary together. Those with no name may have to equal one another."""
        groups: list[list[int]] = []
        for index, size in enumerate(self._sizes):
            if any(index in group for group in groups):
                continue
            base = self._base[index]
            group = [
                other for other, each in enumerate(self._sizes) if each.hint and self._base[other] == base
            ]
            moves = [value for value in (2 * base, base + 1, base - 1) if self._allows([index], value)]

            def varies(members: list[int], moves: list[int] = moves) -> bool:
                return any(not self._traces.misfit(self._with(members, value)) for value in moves)

            if size.hint is None or varies([index]):
                groups.append([index])
            elif varies(group):
                for other in group.copy():
                    if other != index and varies(fewer := [each for each in group if each != other]):
                        group = fewer
                groups.append(group)
            elif size.hint == "DYNAMIC" and moves and self._traces.misfit([2 * each for each in self._base]):
                raise self._violation(index, moves[0], "Use Dim.AUTO or leave it out")
        return groups

    def _cover_above(self, index: int) -> None:
        base, last_served = self._base[index], self._base[index]
        for value in _tried_between(base + 1, self._sizes[index].high):
            if self._traces.misfit(self._with([index], value)):
                while value - last_served > 1:
                    middle = (value + last_served) // 2
                    value, last_served = (
                        (middle, last_served)
                        if self._traces.misfit(self._with([index], middle))
                        else (value, middle)
                    )
                mend = (
                    f"Give it max={last_served}"
                    if last_served > base
                    else "Leave it out, or derive it as in 2 * n"
                )
                violation = self._violation(index, value, mend)
                if not (value <= _MOST_GROWTH * base + 16 and self._serve(self._with([index], value))):
                    raise violation
                # A path that serves one size alone means that the code fixes the size.
                if self._allows([index], value + 1) and self._traces.misfit(self._with([index], value + 1)):
                    raise violation
            last_served = value

    def _cover_below(self, group: list[int]) -> None:
        low = max(1, *(self._sizes[index].low for index in group))
        is_named = self._sizes[group[0]].hint is None
        for value in reversed(_tried_between(low, self._base[group[0]] - 1)):
            if (not is_named and value > 1) or self._serve(self._with(group, value)):
                continue
            if is_named and len(self._traces) == MOST_TRACES:
                raise self._violation(group[0], value, f"Give it min={value + 1} or leave it out")
            return

    def _violation(self, index: int, value: int, mend: str) -> RuntimeError:
        size = self._sizes[index]
        return RuntimeError(
            f"export: {size.name} is to be {size.range_text()}, but cannot be {value}: the code requires "
            f"{self._traces.misfit(self._with([index], value))}. {mend}, or change that code: len(x), "
            "int() and range() fix a size, where x.size(0) and torch.arange do not"
        )
