"""No method may act on the stand-in for a size that a compiled call has yet to read."""

import warnings

import pytest

import rushlight as torch

ARGUMENTS = {
    "none": lambda x: (),
    "zero": lambda x: (0,),
    "one": lambda x: (1,),
    "itself": lambda x: (x,),
    "dtype": lambda x: (torch.int16,),
}
# They give addresses or unwritten memory.
UNREPEATABLE = {"data_ptr", "const_data_ptr", "new", "new_empty", "resize_", "resize_as_"}
METHODS = [name for name in dir(torch.Tensor) if not name.startswith("_") and name not in UNREPEATABLE]


def seen(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, tuple(value.shape), repr(value.tolist())
    if isinstance(value, (tuple, list)):
        return [seen(part) for part in value]
    return repr(value) if isinstance(value, (int, float, str)) else getattr(value, "shape", type(value))


def outcome(wrap, name, arguments):
    def program(rows):
        x = rows[rows[:, 0] > 0]
        found = getattr(x, name)
        return found(*arguments(x)) if callable(found) else found, x

    torch.manual_seed(0)
    try:
        return seen(wrap(program)(torch.tensor([[1.0, 2.0], [-3.0, 4.0], [0.5, 8.0]])))
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("arguments", ARGUMENTS.values(), ids=ARGUMENTS)
def test_every_method_equals_eager(arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = {
            name: [outcome(wrap, name, arguments) for wrap in (torch.compile, lambda f: f)]
            for name in METHODS
        }
    assert {name: both for name, both in results.items() if both[0] != both[1]} == {}


def test_a_record_with_numbers_starts_again_on_a_new_plan():
    fast = torch.compile(lambda x: x / (x > 99).nonzero()[-1:, -1:])
    assert fast(torch.ones(1, 1, 1)).shape == (1, 0, 1)


def test_an_overlap_is_judged_by_the_real_sizes():
    @torch.compile
    def shift(x):
        kept = x[x > 0]
        kept[:-1] = kept[1:]
        return kept

    assert shift(torch.tensor([1.0, -1.0, 2.0])).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="single memory location"):
        shift(torch.ones(3))


def test_a_jitted_view_as_another_dtype_follows_the_size():
    bits = torch.jit(lambda x: x.view(torch.int32) + 0)
    assert [bits(torch.ones(count)).tolist() for count in (2, 3)] == [[0x3F800000] * 2, [0x3F800000] * 3]


def test_data_is_not_replaced_after_a_failed_check():
    @torch.compile
    def replace(x):
        x.data = x[x.long() + 5]

    x = torch.ones(2)
    with pytest.raises(IndexError):
        replace(x)
    assert x.tolist() == [1, 1]


def test_a_shape_is_not_changed_after_a_failed_check():
    x = torch.ones(2, 3)
    with pytest.raises(IndexError):
        torch.compile(lambda: (x[x.long() + 5], x.t_()))()
    assert x.shape == (2, 3)
