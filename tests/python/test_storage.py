import copy
import ctypes
import struct

import numpy as np
import pytest
from interpreter import collect

import rushlight as torch
from rushlight.utils import dlpack


def runs_of(function, *arguments):
    """How many plans one compiled call runs."""
    before = torch.compiler.stats()
    torch.compile(function)(*arguments)
    return sum(torch.compiler.stats()[key] - before[key] for key in ("compiles", "cache_hits"))


def twice_used(x):
    return (x + 1) * x - x


def test_a_storage_is_shared_by_views_and_slices():
    x = torch.tensor([1, 2, 3], dtype=torch.int16)
    storage = x.untyped_storage()
    assert storage is x[1:].untyped_storage() and storage.tolist() == [1, 0, 2, 0, 3, 0]
    assert storage[2:].data_ptr() == x[1:].data_ptr() and x.storage().tolist() == [1, 2, 3]
    storage[2:4].fill_(0)
    y = torch.empty(0, dtype=torch.int16).set_(storage, 0, (2,), (2,))
    y += 1
    assert x.tolist() == [2, 0, 4]
    with pytest.raises(RuntimeError, match="does not fit"):
        y.set_(storage, 1, (3,))


@pytest.mark.parametrize("wrap", [lambda function: function, torch.compile])
def test_a_view_as_another_dtype_shares_writes(wrap):
    def negate(x):
        bits, doubled = x.view(torch.int32), x * 2
        seen = bits + 0
        bits ^= -(2**31)
        return seen, x + doubled, doubled.view(torch.uint8)

    seen, total, raw = wrap(negate)(torch.tensor([1.0]))
    assert (seen.item(), total.item(), bytes(raw.tolist())) == (0x3F800000, 1.0, struct.pack("f", 2))


def test_impossible_views_are_refused():
    with pytest.raises(RuntimeError, match="multiples of 4"):
        torch.zeros(6, dtype=torch.uint8).view(torch.float32)
    with pytest.raises(RuntimeError, match="last stride"):
        torch.zeros(2, 2).t().view(torch.uint8)
    with pytest.raises(RuntimeError, match="not a bool"):
        torch.full((1,), 2, dtype=torch.uint8).view(torch.bool)


def test_a_private_file_gives_weights_that_fuse_and_outlive_it(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"odd" + struct.pack("2f", 1, 2))
    storage = torch.UntypedStorage.from_file(path, shared=False, nbytes=11)
    weight = torch.asarray(storage[3:11], dtype=torch.uint8).view(dtype=torch.float32)
    path.write_bytes(b"")
    assert weight.tolist() == [1, 2] and runs_of(twice_used, weight) == 1
    with pytest.raises(RuntimeError, match="0 bytes, not 4"):
        torch.UntypedStorage.from_file(path, False, 4)
    torch.UntypedStorage.from_file(path, True, 2).fill_(65)
    assert path.read_bytes() == b"AA"


def test_memory_is_exposed_only_while_an_array_or_a_raw_address_may_reach_it():
    x = torch.ones(2)
    array = x.numpy()
    assert runs_of(twice_used, x) > 1
    del array
    collect()
    eval("x.data_ptr(), x.untyped_storage().data_ptr()", {"__name__": "safetensors.torch", "x": x})
    assert runs_of(twice_used, x) == 1

    first = ctypes.c_float.from_address(x.data_ptr())
    x.numpy()

    def write_between():
        before = x + 0
        first.value = 5
        return before, x + 0

    assert [part.tolist() for part in torch.compile(write_between)()] == [[1, 1], [5, 1]]


def test_frombuffer_and_asarray_share_where_they_can():
    buffer = bytearray(struct.pack("3i", 1, 2, 3))
    torch.frombuffer(buffer, dtype=torch.int32, offset=4, count=1).neg_()
    assert torch.asarray(buffer, dtype=torch.int32).tolist() == [1, -2, 3]
    frozen = bytes(4)
    assert torch.frombuffer(frozen, dtype=torch.int32).add_(1).item() == 1 and not any(frozen)
    for options in ({"offset": 1}, {"count": 4}, {"offset": 12}):
        with pytest.raises(ValueError, match="frombuffer"):
            torch.frombuffer(buffer, dtype=torch.int32, **options)
    x = torch.ones(1)
    assert torch.asarray(x) is x and not torch.asarray(x, copy=True).is_set_to(x)
    with pytest.raises(ValueError, match="copy"):
        torch.asarray(x, dtype=torch.int8, copy=False)


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "int64", "float16", "float32", "float64"])
def test_dlpack_shares_memory_with_numpy_both_ways(name):
    array = np.zeros((3, 4), name)
    tensor = torch.from_dlpack(array[1:, ::2].T)
    tensor[1, 0] = 1
    back = np.from_dlpack(tensor)
    assert tensor.dtype is getattr(torch, name) and back.dtype == array.dtype and array[1, 2] == 1
    del tensor
    if back.flags.writeable:
        back[0, 1] = 1
    else:  # NumPy 2.0, the last for Python 3.9, only reads.
        array[2, 0] = 1
    assert back[0, 1] == 1
    assert np.argwhere(array).tolist() == [[1, 2], [2, 0]]


def test_dlpack_refuses_what_it_cannot_share():
    capsule = dlpack.to_dlpack(torch.tensor(2.5, dtype=torch.bfloat16))
    assert dlpack.from_dlpack(capsule).item() == 2.5
    with pytest.raises(RuntimeError, match="only once"):
        dlpack.from_dlpack(capsule)
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(torch.ones(1, requires_grad=True))
    with pytest.raises(ValueError, match="negative"):
        torch.from_dlpack(np.arange(3)[::-1])
    with pytest.raises(BufferError, match="uint of 32 bits"):
        torch.from_dlpack(np.zeros(1, "uint32"))


def test_a_dtype_that_is_only_a_name_says_so():
    assert torch.finfo(torch.float8_e4m3fn).max == 448 and torch.iinfo(torch.uint16).max == 65535
    for use in (lambda: torch.zeros(1, dtype=torch.uint16), lambda: torch.zeros(1).to(torch.uint16)):
        with pytest.raises(NotImplementedError, match="uint16"):
            use()


def test_deep_copies_share_a_storage_as_their_originals_do():
    grid = torch.zeros(2, 2)
    whole, row, column, parameter = copy.deepcopy([grid, grid[1], grid[:, 1], torch.nn.Parameter(grid)])
    whole[1] += 1
    assert (row.tolist(), column.tolist(), column.stride(), row.storage_offset()) == ([1, 1], [0, 1], (2,), 2)
    assert not grid.any() and not parameter.any()
