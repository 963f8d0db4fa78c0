"""Says why a record needed a plan of its own, by comparing it with the most similar one before it."""

from __future__ import annotations

from typing import NamedTuple

from .findings import SourceLine
from .records import Record


class Reason(NamedTuple):
    kind: str
    text: str
    step: int | None  # Of the new record, where it shows.


def without_earlier(now: Record, is_new_part: bool) -> Reason:
    if is_new_part:
        return Reason("break", "the call has more breaks than before, and this part is new", now.next_call(0))
    return Reason("cache", "the plan cache was full, and the earlier plan was dropped", now.next_call(0))


def interrupted(now: Record) -> Reason:
    return Reason("thread", "another thread used tensors during this call, which split it", now.next_call(0))


def failed_guard(now: Record, index: int, guard: str) -> Reason:
    step = now.step_of_guard(index)
    owner = "" if step is None else f" of {now.steps[step]['name']}"
    return Reason(
        "guard", f"the guard {now.guard_text(guard)}{owner} failed: {now.guard_values(guard)}", step
    )


def difference(old: Record, now: Record) -> Reason:
    """The first thing in which the records differ."""
    pairs = enumerate(zip(old.steps, now.steps))
    step = next(
        (index for index, (a, b) in pairs if a["key"] != b["key"]), min(len(old.steps), len(now.steps))
    )
    # Up to here the two number their tensors alike.
    shared = now.results_of(step - 1).stop if step else 0
    old.names = {number: name for number, name in now.names.items() if number < shared}
    if step < max(len(old.steps), len(now.steps)):
        return _steps_differ(old, now, step)
    return _ends_differ(old, now)


def _steps_differ(old: Record, now: Record, step: int) -> Reason:
    was, call = old.next_call(step), now.next_call(step)
    if call is None:
        missing = "more work" if was is None else old.steps[was]["name"]
        return Reason("operator", f"the work ends here, where it went on with {missing} before", step - 1)
    after = now.steps[call]
    if was is None:
        return Reason("operator", f"{after['name']} is called, where the work ended before", call)
    before = old.steps[was]
    if before["name"] != after["name"]:
        moved = f" at {SourceLine._of(old.place(was))}" if old.place(was) != now.place(call) else ""
        return Reason(
            "operator", f"{after['name']} is called, where {before['name']}{moved} was before", call
        )
    if old.steps[step]["kind"] == now.steps[step]["kind"] == "input":
        return _inputs_differ(old, now, step)
    if before["settings"] != after["settings"]:
        is_now, was_then = (call["settings"] or "its defaults" for call in (after, before))
        return Reason("argument", f"{after['name']} takes {is_now}, where it took {was_then} before", call)
    if before["operands"] != after["operands"] or was != call:
        reads, read = (", ".join(map(one.label, it["operands"])) for one, it in ((now, after), (old, before)))
        return Reason("operands", f"{after['name']} takes ({reads}), where it took ({read}) before", call)
    what = (
        "gives other gradients" if after["name"].endswith("(backward)") else "takes other kinds of arguments"
    )
    return Reason("argument", f"{after['name']} {what} than before", call)


def _inputs_differ(old: Record, now: Record, step: int) -> Reason:
    tensor = now.results_of(step)[0]
    name, before, after = now.phrase(tensor), old.steps[step], now.steps[step]
    (old_dtype, old_sizes), (dtype, sizes) = old.tensors[tensor], now.tensors[tensor]
    if dtype != old_dtype:
        return Reason("dtype", f"{name} has dtype {dtype}, and had {old_dtype} before", step)
    shapes = f"{name} has shape {sizes}, and had {old_sizes} before"
    if len(sizes) != len(old_sizes):
        return Reason("rank", f"{shapes}; a plan serves one number of dimensions", step)
    if before["contiguous"] != after["contiguous"]:
        state = "is contiguous, and was not" if after["contiguous"] else "is not contiguous, and was"
        return Reason("layout", f"{name} {state} before", step)
    if before["static"] != after["static"]:
        fixed, old_fixed = (
            [dim for dim in range(len(sizes)) if one["static"] >> dim & 1] for one in (after, before)
        )
        return Reason(
            "size", f"{name} has fixed sizes in dimensions {fixed}, and had in {old_fixed} before", step
        )
    return Reason("size", f"{shapes}; it is a parameter, or `mark_static` has fixed its sizes", step)


def _ends_differ(old: Record, now: Record) -> Reason:
    for tensor in sorted(old.roots.keys() | now.roots.keys()):
        (was_live, _, old_order), (is_live, _, order) = (
            r.roots.get(tensor, (False, 0, 0)) for r in (old, now)
        )
        name, step = now.phrase(tensor), now.step_of_tensor(tensor)
        if was_live != is_live:
            state = (
                "is kept afterwards, and was not" if is_live else "is no longer kept afterwards, as it was"
            )
            return Reason("liveness", f"{name} {state} before", step)
        if old_order != order:
            return Reason("layout", f"the dimensions of {name} lie in another order in memory", step)
    for integer, (before, after) in enumerate(() if now.is_dynamic else zip(old.integers, now.integers)):
        if before != after:
            text = f"{now.integer_name(integer)} is {after}, and was {before} before"
            return Reason(
                "size", f"{text}; dynamic=False builds a plan for each", now.step_of_integer(integer)
            )
    return Reason("layout", "a reshape shares written memory in one call and copies in the other", None)
