"""Neither plans nor memory depend on when garbage is collected. That takes work only on PyPy."""

import gc
import json
import threading
from pathlib import Path

import pytest
from interpreter import collect

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import _C, nn

BENCH = Path(__file__).parents[2] / "bench"
SMALL, LARGE = 100, 1 << 20


def litter():
    """Several nurseries' worth of garbage."""
    for _ in range(1000):
        litter.last = bytes(50_000)


def plans():
    return torch.compiler.stats()["compiles"]


def allocated_by(function, *arguments):
    before = _C.memory_stats()["total_allocated"]
    function(*arguments)
    return _C.memory_stats()["total_allocated"] - before


@pytest.mark.parametrize("wrap", [torch.compile, torch.jit])
@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("disturb", [litter, gc.collect])
def test_a_collection_at_any_line_builds_no_plan(wrap, size, disturb):
    place = None

    def chain(x):
        for index in range(3):
            parts = [x + 1, x * 2]
            x = torch.stack(parts).sum(0)
            if index == place:
                disturb()
        return x

    fast, x = wrap(chain), torch.ones(size)
    fast(x)
    before = plans()
    for place in (0, None, 1, 2, None):  # noqa: B007
        assert fast(x).eq(40).all()
        disturb()
    assert plans() == before


@pytest.mark.parametrize("wrap", [torch.compile, torch.jit])
def test_temporaries_are_not_stored(wrap):
    @wrap
    def energy(x):
        shifted = x - 1
        for _ in range(8):
            shifted = (shifted * 0.5).abs()
        return shifted.square().sum()

    x = torch.full((LARGE,), 257.0)
    assert max(allocated_by(energy, x) for _ in range(5)) < x.nbytes / 4
    assert energy(x).item() == LARGE


def test_temporaries_are_not_stored_at_a_break():
    @torch.compile
    def count(x):
        return ((x + 1) * 2 > 3).sum().item()

    x = torch.ones(LARGE)
    assert allocated_by(count, x) < x.nbytes / 4
    assert count(x) == LARGE


def test_a_temporary_beyond_memory_is_not_stored_though_it_survived_a_collection():
    @torch.compile
    def corner(x):
        table = x[:, None] * x
        gc.collect()
        return table[:2, :2] + 1

    assert corner(torch.arange(400_000.0)).tolist() == [[1, 1], [1, 2]]


def test_a_result_that_only_some_calls_keep_is_stored():
    kept = []

    @torch.compile
    def total(x, keeps):
        doubled = x * 2
        if keeps:
            kept.append(doubled)
        return doubled.sum()

    for value, keeps in enumerate((False, True, False, True)):
        assert total(torch.full((LARGE,), float(value)), keeps).item() == 2 * value * LARGE
    assert [each.unique().tolist() for each in kept] == [[2], [6]]


def test_an_exception_passes_the_collector():
    kept = []

    @torch.compile
    def fail(x):
        kept.append(x * 2 + 1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        fail(torch.ones(LARGE))
    assert kept[0].eq(3).all()


def test_finalizers_and_threads_may_use_tensors_meanwhile():
    sums = []

    class Litter:
        def __del__(self):
            thread = threading.Thread(target=lambda: sums.append((torch.ones(3) * 2).sum().item()))
            thread.start()
            thread.join()

    @torch.compile
    def total(x):
        Litter()
        return (x[:, None] * x).sum()

    assert total(torch.ones(1 << 13)).item() == 1 << 26
    gc.collect()
    assert sums == [6]


@pytest.mark.parametrize("wrap", [lambda function: function, torch.compile], ids=["eager", "compile"])
def test_training_leaves_no_pile_of_dead_tensors(wrap):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 1024), nn.GELU(), nn.LayerNorm(1024), nn.Linear(1024, 4))
    inputs, optimizer = torch.randn(1024, 16), torch.optim.AdamW(model.parameters())
    loss_of = wrap(lambda: F.cross_entropy(model(inputs), inputs[:, :4].argmax(1)))
    gc.collect()
    losses, levels = [], [_C.memory_stats()["in_use"]]
    for _ in range(60):  # They allocate over a gigabyte.
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        levels.append(_C.memory_stats()["in_use"])
    assert losses[-1] < losses[0] / 3
    assert max(levels) - levels[0] < 400 << 20


def test_bare_operators_stay_bounded_beside_a_big_heap(python):
    run = python(BENCH / "memory_limits.py", "large_temporaries", 48)
    assert run.returncode == 0, run.stderr
    before, *during = json.loads(run.stdout)["peak_mb"]
    assert before > 350 and during[-1] - before < 400  # The loop allocates 2,300 MB.


def test_a_tensor_whose_first_base_is_a_mixin_is_freed():
    class Mixin:
        pass

    class Mixed(Mixin, torch.Tensor):
        pass

    collect()
    before = _C.memory_stats()["in_use"]
    assert torch.ones(LARGE).as_subclass(Mixed).sum().item() == LARGE
    collect()
    assert _C.memory_stats()["in_use"] - before < LARGE


BUFFERS = """
import gc, resource, rushlight as torch
before = resource.getrusage(0).ru_maxrss
for _ in range(40):
    torch.frombuffer({kind}(bytearray(b"1") * (16 << 20)), dtype=torch.uint8)
    gc.collect()
print((resource.getrusage(0).ru_maxrss - before) // 1024)
"""


@pytest.mark.parametrize("kind", ["bytearray", "bytes", "memoryview"])
def test_a_buffer_is_freed_with_its_tensor(python, kind):
    run = python("-c", BUFFERS.format(kind=kind))
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) < 320  # The buffers take 640 MB.


RUNAWAY = """
import rushlight as torch
layer = torch.nn.Linear(2, 2)
def eager(x): return eager(x + 1)
def indexed(x):
    x[0] = x.tolist()[1]
    return indexed(x[:])
compiled = torch.compile(lambda x: compiled(x + 1))
traced = torch.jit(lambda x: traced(x + 1))
class Net(torch.nn.Module):
    def forward(self, x): return self(layer(x))
for function in eager, indexed, compiled, traced, Net():
    try: function(torch.ones(2))
    except RecursionError: print((torch.ones(2) + 1).sum().item())
"""


def test_runaway_recursion_is_an_ordinary_error(python):
    run = python("-c", RUNAWAY)
    assert run.stdout.split() == ["4.0"] * 5, run.stderr
