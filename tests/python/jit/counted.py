"""A jitted function that counts its traces and compares each call with eager mode."""

import rushlight as torch
from rushlight.utils._pytree import tree_flatten


def assert_same(got, want):
    (ours, our_form), (theirs, their_form) = tree_flatten(got), tree_flatten(want)
    assert our_form == their_form
    for a, b in zip(ours, theirs):
        assert type(a) is type(b)
        if isinstance(b, torch.Tensor):
            torch.testing.assert_close(a, b, equal_nan=True)
        else:
            assert repr(a) == repr(b)


class Counted:
    def __init__(self, function, **options):
        self.function, self.traces = function, 0

        def counting(*args, **kwargs):
            self.traces += 1
            return function(*args, **kwargs)

        counting.__wrapped__ = function
        self.jitted = torch.jit(counting, **options)

    def __call__(self, *args, **kwargs):
        return self.jitted(*args, **kwargs)

    def check(self, *args, **kwargs):
        got = self.jitted(*args, **kwargs)
        assert_same(got, self.function(*args, **kwargs))
        return got
