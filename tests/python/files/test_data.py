"""Loaders: PyTorch's orders, and workers that fail clearly and leave nothing behind."""

import json
import multiprocessing
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from interpreter import IS_PYPY, collect

import rushlight as torch
from rushlight.utils import data

HERE = Path(__file__).parent


class Computed(data.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def block_for_ever(_):
    threading.Event().wait()


def test_a_seed_gives_pytorchs_batches(python):
    result = python("-m", "rushlight", HERE / "loader_orders.py")
    assert result.stderr == ""
    assert json.loads(result.stdout) == json.loads((HERE / "recorded/loader_orders.json").read_text())


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_large_batches_arrive_as_ordinary_tensors(method):
    collect()  # On PyPy, other tests' workers last until then.
    images = torch.rand(6, 50_000)
    dataset = data.TensorDataset(images, images > 0.5, torch.arange(6))
    batches = list(data.DataLoader(dataset, batch_size=2, num_workers=1, multiprocessing_context=method))
    for whole, parts in zip(dataset.tensors, zip(*batches)):
        assert torch.equal(torch.cat(parts), whole) and not parts[0].is_shared()
    assert multiprocessing.active_children() == []


def test_views_long_lists_and_long_text_pass_through_workers():
    whole = torch.arange(40_000.0).view(4, -1)
    samples = [whole[2], whole.t(), "x" * 10**6, None]
    received = list(data.DataLoader(samples, batch_size=None, num_workers=1))
    assert torch.equal(received[0], whole[2]) and torch.equal(received[1], whole.t())
    assert received[2:] == samples[2:]
    loader = data.DataLoader(range(10**5), batch_size=3000, num_workers=1, prefetch_factor=40)
    assert torch.equal(torch.cat(list(loader)), torch.arange(10**5))


def test_kept_batches_hold_no_files_open():
    before = len(os.listdir("/proc/self/fd"))
    kept = list(data.DataLoader(Computed(lambda _: torch.ones(10_000), 100), num_workers=2))
    assert len(kept) == 100 and len(os.listdir("/proc/self/fd")) <= before + 4


def test_an_exception_keeps_its_class_and_place():
    batches = iter(data.DataLoader(Computed(lambda index: {0: 0, 2: 2}[index], 3), num_workers=2))
    assert next(batches).item() == 0
    with pytest.raises(KeyError, match=r"(?s)Caught KeyError in DataLoader worker process 1\.\n.*<lambda>"):
        next(batches)
    assert [batch.item() for batch in batches] == [2]


def test_exceptions_that_cannot_be_rebuilt_still_arrive():
    class Local(ValueError):
        pass

    def fail(index):
        raise UnicodeDecodeError("utf-8", b"", 0, 1, "odd") if index else Local("special")

    batches = iter(data.DataLoader(Computed(fail), num_workers=1))
    with pytest.raises(ValueError, match="special"):
        next(batches)
    with pytest.raises(RuntimeError, match="Caught UnicodeDecodeError"):
        next(batches)


def test_faults_around_the_data_set_are_reported():
    with pytest.raises(ZeroDivisionError):
        list(data.DataLoader(range(3), num_workers=1, worker_init_fn=lambda index: 1 / index))
    with pytest.raises((TypeError, pickle.PicklingError), match="pickle"):
        list(data.DataLoader(range(3), num_workers=1, collate_fn=lambda _: threading.Lock()))
    with pytest.raises((TypeError, pickle.PicklingError), match="pickle"):
        iter(data.DataLoader([threading.Lock()], num_workers=1, multiprocessing_context="spawn"))


@pytest.mark.parametrize(
    ("die", "words"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal SIGKILL"), (lambda: os._exit(3), "exit code 3")],
)
def test_a_dead_worker_is_reported_even_while_another_is_awaited(die, words):
    for dataset in Computed(lambda _: die()), Computed(lambda index: die() if index else block_for_ever(0)):
        batches = iter(data.DataLoader(dataset, num_workers=2))
        with pytest.raises(RuntimeError, match=f"exited unexpectedly.*{words}"):
            next(batches)
        assert not any(worker.is_alive() for worker in batches._workers)
        with pytest.raises(RuntimeError, match="start a new one"):
            next(batches)


def test_persistent_workers_stay_and_are_replaced_after_a_death():
    loader = data.DataLoader(Computed(lambda _: os.getpid(), 2), num_workers=1, persistent_workers=True)
    (pid,) = {batch.item() for _ in range(2) for batch in loader}
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="SIGKILL"):
        list(loader)
    assert len([batch for batch in loader if batch.item() != pid]) == 2


def test_timeout_and_order():
    gate = multiprocessing.Event()
    dataset = Computed(lambda index: index if index or gate.wait() else None, 2)
    in_order = iter(data.DataLoader(dataset, num_workers=2, timeout=0.05))
    with pytest.raises(RuntimeError, match=r"timed out after 0\.05 seconds"):
        next(in_order)
    as_ready = iter(data.DataLoader(dataset, num_workers=2, in_order=False))
    assert next(as_ready).item() == 1
    gate.set()
    assert next(as_ready).item() == 0


def test_leaving_early_ends_the_workers():
    for batch in data.DataLoader(Computed(lambda _: os.getpid()), num_workers=2):
        pid = batch.item()
        break
    if IS_PYPY:  # The iterator lasts until it is collected.
        collect()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_workers_do_not_pile_up_over_epochs_that_are_left_early():
    collect()
    loader = data.DataLoader(range(9), num_workers=1)
    for _ in range(12):
        next(iter(loader))
    assert len(multiprocessing.active_children()) <= 4


STUCK = """
import os, threading, rushlight as torch
def stuck(batch):
    os.write(1, b".")
    threading.Event().wait()
torch.utils.data._utils.worker.GRACE_SECONDS = 0.1
list(torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=stuck))
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_stuck_workers_do_not_outlive_their_parent(how):
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + STUCK
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        assert run.stdout.read(2) == b".."
        run.send_signal(how)
        # The pipe closes only when every process that holds it has ended.
        assert select.select([run.stdout], [], [], 60)[0] and run.stdout.read() == b""
        assert run.stderr.read().count(b"KeyboardInterrupt") == (how == signal.SIGINT)


def test_spawning_without_a_main_guard_fails_instead_of_hanging(python, tmp_path):
    (tmp_path / "unguarded.py").write_text(
        "from rushlight.utils.data import DataLoader\n"
        "list(DataLoader(list(range(10**5)), num_workers=1, multiprocessing_context='spawn'))"
    )
    errors = python("unguarded.py").stderr
    assert "exited unexpectedly" in errors and "__main__" in errors


def test_a_subset_that_transforms_its_samples_is_asked_for_each():
    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    assert next(iter(data.DataLoader(Doubled(range(9), [3, 4]), batch_size=2))).tolist() == [6, 8]


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: data.DataLoader([], shuffle=True), ValueError, "data set is empty"),
        (lambda: data.DataLoader([1], batch_size=0), ValueError, "batch_size=0"),
        (lambda: data.DataLoader([1], num_workers=-1), ValueError, "num_workers"),
        (lambda: data.DataLoader([1], shuffle=True, sampler=[0]), ValueError, "not both"),
        (lambda: data.DataLoader([1], 2, batch_sampler=[[0]]), ValueError, "takes the place"),
        (lambda: data.DataLoader([1], prefetch_factor=2), ValueError, "needs num_workers"),
        (lambda: data.DataLoader(data.ChainDataset([]), shuffle=True), ValueError, "its own order"),
        (lambda: setattr(data.DataLoader([1]), "batch_size", 2), ValueError, "cannot change"),
        (lambda: data.default_collate([None]), TypeError, "NoneType"),
        (lambda: data.default_collate([[1], [1, 2]]), RuntimeError, "from 1 to 2"),
        (lambda: data.TensorDataset(torch.ones(2), torch.ones(3)), AssertionError, r"\[2, 3\]"),
        (lambda: data.random_split(range(5), [2, 2]), ValueError, "length, 5"),
        (lambda: data.DistributedSampler(range(5)), ValueError, "process group"),
    ],
)
def test_mistakes_are_explained(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
