"""Cuts a failing program down to what it needs to fail."""

import re
from dataclasses import replace

from .program import Step, targets

SECTIONS = ("after", "body", "setup")


def without_orphans(program):
    """Drops the lines and outputs that use a tensor which no line makes."""

    def kept(steps, known):
        for step in steps:
            if known.issuperset(step.uses):
                known.add(step.target)
                yield step

    setup = tuple(kept(program.setup, set()))
    body = tuple(kept(program.body, set(targets(setup))))
    outputs = tuple(name for name in dict.fromkeys(program.outputs) if name in targets(body))
    after = tuple(kept(program.after, {*targets(setup), *outputs}))
    return replace(program, setup=setup, body=body, outputs=outputs, after=after)


def renamed(program, old, new):
    def rename(text):
        return re.sub(rf"\b{old}\b", new, text)

    sections = {
        section: tuple(Step(step.target, rename(step.code)) for step in getattr(program, section))
        for section in SECTIONS
    }
    return replace(program, outputs=tuple(map(rename, program.outputs)), **sections)


def each_dropped(items):
    return [(items[index], items[:index] + items[index + 1 :]) for index in reversed(range(len(items)))]


def smaller_programs(program):
    for _, calls in each_dropped(program.calls) if len(program.calls) > 1 else ():
        yield replace(program, calls=calls)
    for _, outputs in each_dropped(program.outputs):
        yield replace(program, outputs=outputs)
    for section in SECTIONS:
        for step, rest in each_dropped(getattr(program, section)):
            shorter = replace(program, **{section: rest})
            yield shorter
            # One of its operands may serve in its place.
            for operand in dict.fromkeys(step.uses) if step.target else ():
                yield renamed(shorter, step.target, operand)
    for index, (sizes, numbers) in enumerate(program.calls):
        for dim, size in enumerate(sizes):
            for less in sorted({1, 2, size // 2, size - 1} & set(range(1, size))):
                call = ((*sizes[:dim], less, *sizes[dim + 1 :]), numbers)
                yield replace(program, calls=(*program.calls[:index], call, *program.calls[index + 1 :]))


def shrink(program, find_problem):
    """A program in which `find_problem` finds the same kind of problem, and from which nothing can go."""

    def kind_in(candidate):
        return (find_problem(candidate) or "").split(":")[0]

    kind = kind_in(program)
    while kind:
        candidates = map(without_orphans, smaller_programs(program))
        smaller = next((candidate for candidate in candidates if kind_in(candidate) == kind), None)
        if smaller is None:
            break
        program = smaller
    return program
