"""Shared memory, and processes that fail together."""

import os
import signal
import threading

import pytest

import rushlight as torch
import rushlight.multiprocessing as mp


def test_sharing_moves_every_view():
    whole = torch.arange(6.0)
    view, array = whole[2:], whole.numpy()
    assert not view.is_shared() and whole.share_memory_() is whole and view.is_shared()
    child = mp.get_context("fork").Process(target=view.neg_)
    child.start()
    child.join()
    assert whole.tolist() == [0, 1, -2, -3, -4, -5] and not whole.clone().is_shared()
    assert array.tolist() == [0, 1, 2, 3, 4, 5]  # As in PyTorch it is left behind, but it stays readable.


def take_a_step(rank, model, turn):
    with turn:
        optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
        torch.compile(model)(torch.ones(1, 2)).sum().backward()
        optimizer.step()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_hogwild_training_updates_one_model(method):
    model = torch.nn.Linear(2, 1, bias=False)
    torch.nn.init.zeros_(model.weight).share_memory_()
    mp.start_processes(take_a_step, (model, mp.get_context(method).Lock()), nprocs=2, start_method=method)
    assert model.weight.tolist() == [[-2, -2]]


def test_a_queue_passes_memory_and_keeps_views_together():
    queue, whole = mp.Queue(), torch.zeros(2, 3)
    queue.put((whole[1], whole.t(), torch.nn.Parameter(torch.ones(1)), torch.empty(0, 2)))
    row, transposed, parameter, empty = queue.get(timeout=60)
    row.add_(1)
    assert whole.tolist() == transposed.t().tolist() == [[0, 0, 0], [1, 1, 1]]
    assert transposed._version == row._version and empty.shape == (0, 2)
    assert isinstance(parameter, torch.nn.Parameter) and parameter.requires_grad
    with pytest.raises(RuntimeError, match="detach"):
        mp.SimpleQueue().put(parameter * 2)


def test_more_shared_tensors_than_the_soft_limit_on_files(python):
    program = """
import resource, rushlight as torch
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
print(len([torch.ones(1).share_memory_() for _ in range(300)]))
"""
    assert python("-c", program).stdout == "300\n"


@pytest.mark.parametrize(
    ("fail", "kind", "words"),
    [
        (lambda: 1 / 0, mp.ProcessRaisedException, "ZeroDivisionError"),
        (lambda: os._exit(4), mp.ProcessExitedException, "exit code 4"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), mp.ProcessExitedException, "SIGKILL"),
    ],
)
def test_one_failure_ends_all(fail, kind, words):
    def run(rank):
        return fail() if rank else threading.Event().wait()

    group = mp.start_processes(run, nprocs=2, join=False, start_method="fork")
    with pytest.raises(kind, match=words) as caught:
        group.join()
    assert (caught.value.error_index, caught.value.pid) == (1, group.pids()[1])
    assert not any(process.is_alive() for process in group.processes)
