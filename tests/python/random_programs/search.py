"""Compares the programs of many seeds."""

import functools

from .compare import difference
from .generate import generate
from .shrink import shrink
from .ways import EAGER


def failures(seeds, ways, is_portable=False):
    """A report, with the shrunk program, for each seed on which one of `ways` differs from eager mode."""
    for seed in seeds:
        program = generate(seed, is_portable)
        expected = EAGER(program)
        for name, way in ways.items():
            if problem := difference(program, way, expected):
                small = shrink(program, functools.partial(difference, way=way))
                problem = difference(small, way) or problem
                yield f"seed {seed}, {name} against eager: {problem}\n{small.definitions()}"
                break
