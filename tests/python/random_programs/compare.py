"""Finds where two ways of running a program disagree."""

from .program import Noise
from .ways import BUG, EAGER, EXCUSED

PROPERTIES = ("dtype", "shape", "requires_grad", "strides", "place")


def element_difference(got, want, tolerance):
    for position, (a, b) in enumerate(zip(got, want) if got != want else ()):
        if not (a == b or (a != a and b != b) or abs(a - b) <= tolerance):
            return f"elements: {a} at {position}, not {b}"
    return None


def tensor_difference(got, want, tolerance):
    for name in PROPERTIES:
        if getattr(got, name) != getattr(want, name):
            return f"{name}: {getattr(got, name)}, not {getattr(want, name)}"
    return element_difference(got.elements, want.elements, tolerance)


def difference(program, way, expected=None):
    """What first differs between `way` and eager mode, as "kind: details", or None."""
    for call, (got, want) in enumerate(zip(way(program), expected or EAGER(program))):
        for message in (got.message, want.message):
            if BUG in message:
                return f"internal error: in call {call}, {message}"
        if any(refusal in got.message + want.message for refusal in way.excused):
            continue
        if got.error != want.error:
            return (
                f"error {got.error or None}, not {want.error or None}: "
                f"call {call} says {got.message!r}, not {want.message!r}"
            )
        if got.error and not way.is_strict:
            continue
        for name, ours, theirs in zip(program.results, got.tensors, want.tensors):
            noise = program.noise.get(name, Noise())
            tolerance = noise.tolerance if noise.is_reordered or not way.rounds_alike else 0
            if not way.is_strict:
                ours = ours._replace(strides=theirs.strides, place=ours.place[:1] + theirs.place[1:])
            if way.excused == EXCUSED["jit"] and call > 0:  # Whether `reshape` copies is the trace's choice.
                ours = ours._replace(place=theirs.place)
            if problem := tensor_difference(ours, theirs, tolerance):
                return f"{problem}, for {name} in call {call}"
    return None
