"""Where tensors live, what a failure leaves behind, and what else may run while XLA does."""

import gc
import os
import signal
import threading
import time
import weakref

import pytest

import rushlight as torch
from rushlight._xla.client import Client

F = torch.nn.functional


@pytest.fixture
def spy(monkeypatch):
    """Has a function see each call of one of the client's methods first. Gives a list of its answers."""

    def watch(name, look):
        seen, method = [], getattr(Client, name)
        monkeypatch.setattr(
            Client, name, lambda *arguments: (seen.append(look(*arguments[1:])), method(*arguments))[1]
        )
        return seen

    return watch


def test_weights_stay_on_the_device_and_keep_their_buffers(spy):
    model, x = torch.nn.Linear(300, 200).to("xla"), torch.ones(2, 300).to("xla")
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile
    def step():
        optimizer.zero_grad()
        model(x).square().sum().backward()
        optimizer.step()

    step()
    first = model.weight.detach().cpu()
    downloads, uploads = spy("download", lambda *_: 1), spy("upload", lambda elements, _: len(elements))
    addresses = spy(
        "execute",
        lambda _, buffers, *__: [each.unsafe_buffer_pointer() for each in buffers if each.size == 60000],
    )
    for _ in range(4):
        step()
    assert downloads == [] and max(uploads, default=0) < 1000
    # The weight and its two moments.
    assert len(addresses[0]) == 3 and addresses == [addresses[0]] * 4
    assert not model.weight.cpu().equal(first)


def test_a_dead_tensors_buffer_is_freed(spy):
    buffers = spy("execute", lambda _, buffers, *__: weakref.ref(buffers[0]))
    x = torch.ones(5).to("xla")
    assert x.neg().tolist() == [-1] * 5 and buffers[0]() is not None
    del x
    torch.xla.empty_cache()
    assert buffers[0]() is None


def test_a_write_to_a_part_needs_no_second_tensor_and_obeys_checks(spy):
    keys, values, table = (
        each.to("xla") for each in (torch.zeros(3, 2, 4096, 8), torch.zeros(4096, 8), torch.ones(5, 8))
    )

    @torch.compile
    def store(ids, position):
        keys[1].transpose(0, 1)[position] = F.embedding(ids, table)
        values.index_copy_(0, ids[:1] + position, table[:1])

    needs = spy("execute", lambda executable, *_: executable.get_compiled_memory_stats().temp_size_in_bytes)
    store(torch.tensor([0, 4]).to("xla"), 7)
    with pytest.raises(IndexError, match="index 5 "):
        store(torch.tensor([0, 5]).to("xla"), 9)
    assert max(needs) < 4096
    assert keys.cpu().sum(-1).nonzero().tolist() == [[1, 0, 7], [1, 1, 7]]
    assert values.cpu().sum(-1).nonzero().tolist() == [[7]]


def test_only_the_writes_before_a_failed_check_are_made_even_around_the_host():
    matrix, early, late = (each.to("xla") for each in (torch.eye(2) * 4, torch.zeros(2), torch.zeros(2)))

    @torch.compile
    def step(index):
        old = early * 1
        early.add_(1)
        root = torch.linalg.cholesky(matrix)
        late.add_(root[index].sum(0) + old)

    step(torch.tensor([0]).to("xla"))
    with pytest.raises(IndexError):
        step(torch.tensor([2]).to("xla"))
    step(torch.tensor([1]).to("xla"))
    assert (early.tolist(), late.tolist()) == ([3, 3], [4, 4])


def test_views_of_one_storage_across_calls():
    def changed(x):
        x[2].copy_(x[0])
        x[:, 1].mul_(2)
        x.t()[3:, ::2].add_(1)
        x.flatten()[1:].unfold(0, 2, 3).neg_()
        x.diagonal().zero_()
        x.view(torch.int32)[1] += 1
        return x.untyped_storage().clone().tolist(), x[1, 2].item()

    x = torch.arange(20.0).view(4, 5)
    assert changed(x.to("xla")) == changed(x)
    large = torch.arange(1 << 19, device="xla")
    assert large[70001:70003].tolist() == [70001, 70002]


def test_arithmetic_is_not_rewritten():
    def function(x, y):
        return x / x[48], x / 49, x * y - y * (x + 0), x.exp().log().isinf(), (x - x) / y / y

    x, y = torch.arange(1.0, 101), torch.full((100,), 1.1e-25)
    for got, expected in zip(torch.compile(function)(x.to("xla"), y.to("xla")), function(x, y)):
        assert got.cpu().equal(expected)


def test_a_failure_of_the_client_is_an_error_and_spoils_only_its_results(spy, monkeypatch):
    def refuse(*_):
        raise ValueError("RESOURCE_EXHAUSTED: no room")

    x = torch.ones(3).to("xla")
    spy("execute", refuse)
    with pytest.raises(torch.OutOfMemoryError, match="XLA failed with ValueError: RESOURCE_EXHAUSTED"):
        x.add_(1)
    monkeypatch.undo()
    assert x.add_(1).tolist() == [2, 2, 2]


def test_a_signal_handler_waits_for_the_launch(spy):
    x, seen = torch.ones(2).to("xla"), []
    spy("execute", lambda *_: (os.kill(os.getpid(), signal.SIGUSR1), time.sleep(0.05)))
    outer = signal.signal(signal.SIGUSR1, lambda *_: seen.append(x.tolist()))
    try:
        x.add_(1)
        time.sleep(0.01)
    finally:
        signal.signal(signal.SIGUSR1, outer)
    assert seen == [[2, 2]]


def test_no_finalizer_runs_inside_the_client(spy):
    collecting = spy("execute", lambda *_: gc.isenabled())
    torch.ones(2).to("xla").neg()
    assert collecting == [False] and gc.isenabled()


def test_threads_take_turns():
    def count(device, totals):
        x = torch.zeros(3).to(device)
        for _ in range(200):
            x += 1
        totals.append(x.tolist())

    totals = []
    threads = [threading.Thread(target=count, args=(device, totals)) for device in ("xla", "xla", "cpu")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [[200] * 3] * 3
