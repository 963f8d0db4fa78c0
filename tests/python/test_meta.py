import copy
import pickle
import threading

import pytest

import rushlight as torch
from rushlight import nn


def test_creation_takes_no_memory_and_draws_nothing():
    state, before = torch.get_rng_state(), torch._C.memory_stats()["total_allocated"]
    with torch.device("meta"):
        made = [
            torch.empty(1 << 20, 1 << 24),
            torch.zeros(1 << 40),
            torch.randn(1 << 40),
            torch.rand(5),
            torch.normal(0.0, 1.0, (5,)),
            torch.randint(3, (4,)),
            torch.randperm(1 << 40),
            torch.arange(1 << 40),
            torch.linspace(0, 1, 5),
            torch.eye(1 << 20),
            *nn.Linear(1 << 20, 1 << 20).parameters(),
            *nn.Embedding(1 << 20, 1 << 20).parameters(),
            *nn.BatchNorm2d(3).state_dict().values(),
        ]
    for initialise in (nn.init.trunc_normal_, nn.init.orthogonal_, nn.init.xavier_normal_, nn.init.eye_):
        made.append(initialise(torch.empty(1 << 20, 1 << 20, device="meta")))
    made += [torch.randn_like(made[0]), torch.ones_like(made[0]), made[0].new_zeros(1 << 40)]
    assert all(tensor.is_meta and tensor.device == torch.device("meta") for tensor in made)
    assert torch._C.memory_stats()["total_allocated"] == before
    assert torch.equal(torch.get_rng_state(), state)


def test_the_default_device_is_scoped_and_belongs_to_a_thread():
    real, seen = torch.ones(2), []
    with torch.device("meta"):
        thread = threading.Thread(target=lambda: seen.append(torch.ones(1).device.type))
        thread.start()
        thread.join()
        assert torch.tensor([1, 2]).is_meta
        stays = [torch.ones(2, device="cpu"), torch.ones_like(real), real.new_ones(2), real * real]
        with torch.device("cpu"):
            stays.append(torch.ones(2))
    assert seen == ["cpu"] and [tensor.tolist() for tensor in stays] == [[1, 1]] * 5
    torch.set_default_device("meta")
    try:
        assert torch.zeros(1).is_meta and torch.get_default_device().type == "meta"
    finally:
        torch.set_default_device(None)
    assert torch.zeros(1).is_cpu


@pytest.mark.parametrize("wrap", [lambda model: model, torch.compile])
def test_a_model_runs_forward_and_backward(wrap):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 6)).to("meta")
    result = wrap(model)(torch.ones(2, 3, 8, 8).to("meta"))
    assert result.is_meta and result.shape == (2, 6)
    result.t().reshape(-1).split(4)[1].sum().backward()
    assert all(p.grad.is_meta and p.grad.shape == p.shape for p in model.parameters())
    with pytest.raises(RuntimeError, match="144"):
        model(torch.empty(2, 3, 9, 9, device="meta"))


def test_data_cannot_be_read_or_mixed_in():
    blank, real = torch.empty(2, device="meta"), torch.ones(2)
    for read in (blank.tolist, blank.cpu, blank.sum().item, blank.nonzero, lambda: real.copy_(blank)):
        with pytest.raises(NotImplementedError, match="meta"):
            read()
    with pytest.raises(RuntimeError, match="same device"):
        blank + real
    with pytest.raises(RuntimeError, match="meta"):
        real.sum().add_(blank.sum())
    assert real.tolist() == [1, 1] and blank.copy_(real).is_meta and blank.data_ptr() == 0


def test_meta_tensors_print_copy_and_pickle():
    blank = torch.empty(2, 3, dtype=torch.int64, device="meta").t()
    for same in (blank, copy.deepcopy(blank), pickle.loads(pickle.dumps(blank))):
        assert repr(same) == "tensor(..., device='meta', size=(3, 2), dtype=torch.int64)"
        assert same.stride() == (1, 3)


def test_assigning_a_state_dict_makes_a_meta_module_real():
    source = nn.Linear(3, 2)
    with torch.device("meta"):
        model = nn.Linear(3, 2)
    model.load_state_dict(source.state_dict(), assign=True)
    assert torch.equal(model(torch.ones(3)), source(torch.ones(3)))
