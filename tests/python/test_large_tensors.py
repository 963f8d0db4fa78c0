"""Positions and offsets past 2^31 elements."""

from pathlib import Path

import pytest

import rushlight as torch
import rushlight.nn.functional as F

MEMINFO = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
pytestmark = pytest.mark.skipif(
    int(MEMINFO["MemAvailable"].split()[0]) < 10 << 20, reason="needs 10 GB of memory"
)
COUNT = 2**31 + 77


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile], ids=["eager", "compiled"])
def test_every_element_is_reached(wrap):
    def mark(x, places):
        x[places] = 5
        x[-3:] += 1
        x.mul_(2)
        return x[places], x.sum(), x.argmax(), x[2**31 - 1 :][:3], x[: 2**31 + 2].view(2, -1).amax(1)

    x = torch.ones(COUNT, dtype=torch.uint8)
    found = [part.tolist() for part in wrap(mark)(x, torch.tensor([2**31, COUNT - 1]))]
    assert found == [[10, 12], 2 * COUNT + 22, COUNT - 1, [2, 10, 2], [2, 10]]


def test_routines_and_gathers_take_huge_strides():
    # Only the pages that the views touch get memory.
    memory = torch.empty(2**31 + 4096)
    spread = memory.as_strided((33, 16, 4, 4), (2**26, 16, 4, 1))
    dense = torch.randn(spread.shape)
    spread.copy_(dense)
    weight, filters = torch.randn(40, 256), torch.randn(32, 16, 3, 3)
    for function in (
        lambda x: x.flatten(1) @ weight.T,
        lambda x: weight[:, :33] @ x.flatten(1),
        lambda x: F.conv2d(x, filters, padding=1),
        lambda x: F.conv2d(x, filters[:16, :1], groups=16),
        lambda x: F.scaled_dot_product_attention(x, x, x),
        lambda x: x[torch.tensor([32, 0])],
        lambda x: x.cumsum(0),
        lambda x: x.sort(0).values,
        lambda x: x.softmax(0),
    ):
        torch.testing.assert_close(function(spread), function(dense))
