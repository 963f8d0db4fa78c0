"""Compiled code in several threads at once, and in forked children."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as torch

WAIT = 60  # Seconds, after which a test that would hang fails.


def in_threads(*jobs):
    """What each job returns or raises."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(job) for job in jobs]
    return [future.exception() or future.result() for future in futures]


def interrupt():
    """Has another thread use the library now."""
    assert in_threads(lambda: (torch.ones(2) + 1).tolist()) == [[2, 2]]


def in_child(job):
    """Whether `job` gives a true value in a forked child."""
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if job() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def train(seed):
    generator = torch.Generator().manual_seed(seed)
    weight = torch.nn.Parameter(torch.rand(4, 4, generator=generator))
    optimizer = torch.optim.Adam([weight], 0.1)
    loss_of = torch.compile(lambda x: ((x @ weight).tanh() @ weight - x).square().mean())
    for step in range(30):
        optimizer.zero_grad()
        loss_of(torch.rand(1 + step % 3, 4, generator=generator)).backward()
        optimizer.step()
    return weight.flatten().tolist()


def test_threads_train_as_they_would_alone(frequent_switches):
    together = in_threads(*(lambda seed=seed: train(seed) for seed in range(4)))
    assert together == [pytest.approx(train(seed), abs=1e-4) for seed in range(4)]


def test_threads_add_to_one_gradient(frequent_switches):
    weight = torch.ones(3, requires_grad=True)
    step = torch.compile(lambda: (weight * weight).sum().backward())
    in_threads(*[lambda: [step() for _ in range(50)]] * 4)
    assert weight.grad.tolist() == [400] * 3


def test_modes_belong_to_their_thread():
    x = torch.ones(1, requires_grad=True)

    @torch.compile(fullgraph=True)
    def body():
        with torch.no_grad():
            return in_threads(lambda: (torch.compiler.is_compiling(), (x * 2).requires_grad, (x * 2).item()))

    assert body() == [(False, True, 2)]


@pytest.mark.parametrize("writes_later", [False, True])
def test_a_failed_check_is_raised_in_its_own_thread(writes_later):
    before, after = torch.zeros(1), torch.zeros(1)

    @torch.compile
    def body(ids):
        before.add_(1)
        torch.ones(3)[ids + 0]
        interrupt()
        if writes_later:
            after.add_(1)

    with pytest.raises(IndexError, match="7"):
        body(torch.tensor([7]))
    assert (before.item(), after.item()) == (1, 0)
    body(torch.tensor([2]))
    assert (before.item(), after.item()) == (2, writes_later)


def test_only_the_threads_with_bad_data_fail(frequent_switches):
    table = torch.arange(3.0)
    look_up = torch.compile(lambda ids: sum(table[ids + 0] * n for n in range(5)))

    def count_failures(index):
        failures = 0
        for _ in range(40):
            try:
                assert look_up(torch.tensor([index])).item() == 10 * index
            except IndexError:
                failures += 1
        return failures

    assert in_threads(*(lambda index=index: count_failures(index) for index in (1, 7, 2, 9))) == [
        0,
        40,
        0,
        40,
    ]


def test_a_pending_tensor_may_pass_to_another_thread():
    @torch.compile
    def body(x):
        y = x + 1
        in_threads(lambda: y[1:].mul_(10))
        return y + x

    assert body(torch.ones(2)).tolist() == [3, 21]


def test_a_child_forked_inside_a_call_finishes_it():
    total, parent = torch.zeros(300, 300), os.getpid()

    @torch.compile
    def body():
        total.add_(1)
        pending = total @ total
        child = os.fork()
        # Each side generates other code.
        return child, (pending.sqrt().ceil() if child else pending.log2().floor()).mean()

    try:
        child, result = body()
        if child == 0:
            os._exit(int(result.item() + total[0, 0].item()))
    finally:
        if os.getpid() != parent:
            os._exit(99)
    assert (result.item(), total[0, 0].item()) == (18, 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("index", [1, 7])
def test_a_child_forked_while_another_thread_is_in_a_call(index):
    turn = threading.Barrier(2, timeout=WAIT)

    @torch.compile
    def paused():
        picked = torch.arange(3)[torch.tensor([index]) + 0]
        turn.wait()
        turn.wait()
        return picked

    def child():
        # A new thread may get the memory of the one that the fork left behind.
        return in_threads(lambda: train(0)) == [train(0)] and not torch.compiler.is_compiling()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(paused)
        turn.wait()
        child_passed = in_child(child)
        turn.wait()
    assert child_passed
    assert isinstance(future.exception(), IndexError) if index == 7 else future.result().item() == 1
