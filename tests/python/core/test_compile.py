"""What `compile` promises beyond equal numbers: few plans, fusion, errors, threads and bounded records."""

import os
import threading

import pytest

import rushlight as torch
from rushlight import _C


class Counting:
    def __enter__(self):
        self.before = torch.compiler.stats()
        return self

    def __exit__(self, *_):
        for name, total in torch.compiler.stats().items():
            setattr(self, name, total - self.before[name])


def launches():
    return [line for line in _C.describe_last_plan().splitlines() if line.startswith("launch")]


def test_one_plan_serves_every_size_offset_and_number():
    @torch.compile
    def window_sum(x, start, scale):
        return (x[:, start:] * scale).tanh().sum(1).neg()

    with Counting() as count:
        for rows, columns, start in ((3, 5, 1), (1, 1, 0), (0, 4, 2), (7, 300, 299), (2, 6, 6)):
            x = torch.rand(rows, columns)
            want = -(x[:, start:] * (0.5 + rows)).tanh().sum(1)
            assert torch.allclose(window_sum(x, start, 0.5 + rows), want)
    assert (count.compiles, count.cache_hits, count.breaks) == (1, 4, 0)


def test_a_size_that_stops_broadcasting_gets_a_plan_of_its_own():
    subtract = torch.compile(lambda a, b: (a - b).abs().neg())
    for a, b in ((3, 1), (3, 3), (1, 3), (1, 1), (3, 1)):
        x, y = torch.rand(a), torch.rand(b)
        assert torch.equal(subtract(x, y), -(x - y).abs())


def test_static_sizes_build_a_plan_for_each():
    double = torch.compile(lambda x: (x + x).cos().cos(), dynamic=False)
    with Counting() as count:
        for size in (2, 3, 2):
            double(torch.ones(size))
    assert count.compiles == 2


def test_a_normalisation_is_one_launch():
    x, weight = torch.rand(8, 16), torch.rand(16)
    torch.compile(lambda: (weight * x * (x.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()).relu())()
    assert len(launches()) == 1


def test_an_optimizer_updates_a_parameter_in_one_launch():
    weight = torch.nn.Parameter(torch.ones(5))
    optimizer = torch.optim.AdamW([weight])
    for _ in range(2):
        weight.grad = torch.ones(5)
        optimizer.step()
    assert len(launches()) == 1


def test_a_backward_pass_over_compiled_nodes_is_compiled():
    x = torch.rand(4, requires_grad=True)
    loss = torch.compile(lambda: (x.sin() * x).exp().sum().sqrt())()
    with Counting() as count:
        loss.backward()
    assert count.compiles + count.cache_hits == 1


def test_reading_a_pending_value_is_a_break():
    def body(x):
        return x * (x + 1).sum().item()

    with Counting() as count:
        assert torch.compile(body)(torch.ones(2)).tolist() == [4, 4]
    assert count.breaks == 1
    with pytest.raises(RuntimeError, match=r"fullgraph=True.*item\(\)"):
        torch.compile(body, fullgraph=True)(torch.ones(2))


def test_a_failed_check_keeps_earlier_work_and_skips_later_writes():
    before, after, kept = torch.zeros(2), torch.zeros(2), []

    def body(ids):
        old = before * 1
        before.add_(1)
        kept.append(before + 1)
        kept.append(torch.ones(3)[ids + 0] + old.sum())
        after.add_(1)

    with pytest.raises(IndexError, match="7"):
        torch.compile(body)(torch.tensor([0, 7]))
    assert (before.tolist(), after.tolist(), kept[0].tolist()) == ([1, 1], [0, 0], [2, 2])
    with pytest.raises(IndexError, match="7"):
        kept[1].tolist()


def test_a_write_before_a_failed_check_stays_although_another_follows():
    total = torch.zeros(2)

    def body(ids):
        total.add_(1)
        torch.ones(3)[ids + 0]
        total.add_(10)

    with pytest.raises(IndexError):
        torch.compile(body)(torch.tensor([3]))
    assert total.tolist() == [1, 1]


def test_a_bad_batch_raises_before_the_step_changes_any_state():
    table = torch.nn.Embedding(4, 2)
    optimizer = torch.optim.Adam(table.parameters())

    @torch.compile
    def step(ids):
        table(ids[1:]).sum().backward()
        optimizer.step()

    with pytest.raises(IndexError, match="9"):
        step(torch.tensor([0, 9]))
    assert table.weight.grad is None and not optimizer.state
    step(torch.tensor([9, 2]))
    assert table.weight.grad.sum(1).tolist() == [0, 0, 2, 0]


def test_memory_shared_with_numpy_is_read_and_written_in_order():
    numpy = pytest.importorskip("numpy", reason="NumPy is optional")
    array = numpy.ones(3, dtype="float32")

    def body(x):
        doubled = x * 2
        array[:] = 5
        x.add_(doubled)
        return doubled, array.tolist()

    doubled, seen = torch.compile(body)(torch.from_numpy(array))
    assert (doubled.tolist(), seen) == ([2, 2, 2], [7, 7, 7])


def test_a_long_loop_runs_in_pieces():
    def count_up(x):
        for _ in range(40_000):
            x = x + 1
        return x

    assert torch.compile(count_up)(torch.zeros(1)).item() == 40_000


def test_threads_may_interleave_compiled_calls():
    turn, results = threading.Barrier(2), {}

    def work(start):
        def body(x):
            for _ in range(5):
                x = x + 1
                turn.wait()
            return x

        results[start] = torch.compile(body)(torch.full((3,), start)).tolist()

    threads = [threading.Thread(target=work, args=(start,)) for start in (0.0, 10.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {0.0: [5] * 3, 10.0: [15] * 3}


def test_a_forked_child_compiles_and_uses_threads():
    x = torch.ones(1000, 1000)
    assert (x @ x).sum().item() == 1e9
    child = os.fork()
    if child == 0:
        os._exit(int(torch.compile(lambda: (x @ x).sqrt().floor().mean())().item()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 31
