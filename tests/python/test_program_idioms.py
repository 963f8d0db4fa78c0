"""Less common idioms of public PyTorch programs."""

import copy

import numpy
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.testing import assert_close


@pytest.mark.parametrize("kind", ["Adam", "RMSprop", "Adagrad", "NAdam"])
def test_a_step_count_that_the_program_made_a_tensor_is_advanced_in_place(kind):
    results = []
    for count in (None, torch.ones(1).share_memory_()):
        weight = nn.Parameter(torch.arange(3.0))
        optimizer = getattr(torch.optim, kind)([weight], lr=0.1)
        for step in range(3):
            weight.square().sum().backward()
            optimizer.step()
            if step == 0 and count is not None:
                optimizer.state[weight]["step"] = count
        assert optimizer.state_dict()["state"][0]["step"].item() == 3
        results.append(weight)
    assert optimizer.state[weight]["step"] is count and count.item() == 3
    assert torch.equal(*results)


def test_a_module_becomes_complex_and_keeps_its_ties_and_optimizer():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    optimizer, before = torch.optim.SGD(model.parameters(), lr=1), weight.detach().clone()
    model(torch.ones(2)).sum().backward()
    gradient = weight.grad.clone()
    model.to(torch.complex64)
    assert model[1].weight is model[0].weight is weight and isinstance(weight, nn.Parameter)
    assert_close(weight.grad, gradient + 0j)
    model(torch.full((2,), 1j)).abs().sum().backward()
    optimizer.step()
    assert weight.grad.imag.any()
    assert_close(weight.detach(), before - weight.grad)
    assert copy.deepcopy(model).to(torch.complex128).float()[0].weight.dtype is torch.complex128


@pytest.mark.parametrize("shape", [(3, 3), (2, 4, 2), (2, 3)])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_complex_qr_has_lapacks_signs(shape, mode):
    torch.manual_seed(0)
    full = torch.randn(shape, dtype=torch.complex128)
    for matrix in (full, full.real.triu() + 0j, full * 0):
        for ours, theirs in zip(torch.linalg.qr(matrix, mode), numpy.linalg.qr(matrix.numpy(), mode)):
            numpy.testing.assert_allclose(ours.numpy(), theirs, atol=1e-12)


def test_complex_determinants_and_their_gradient():
    torch.manual_seed(0)
    matrices = torch.stack([torch.randn(3, 3, dtype=torch.complex128), torch.eye(3).double() + 0j])
    expected = torch.tensor(numpy.linalg.det(matrices.numpy()).tolist(), dtype=torch.complex128)
    sign, logarithm = matrices.slogdet()
    assert_close(sign * logarithm.exp(), expected)
    found = matrices.requires_grad_().det()
    assert_close(found, expected)
    found.real.sum().backward()
    assert_close(matrices.grad, (expected[:, None, None] * matrices.inverse()).mH)


@pytest.mark.parametrize("shape", [(7, 4), (4, 7)])
def test_low_rank_factors_rebuild_a_matrix_of_that_rank(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape[0], 2).double() @ torch.randn(2, shape[1]).double()
    for factor, expected in ((torch.svd_lowrank, matrix), (torch.pca_lowrank, matrix - matrix.mean(0))):
        left, values, right = factor(matrix, 2)
        assert_close(left * values @ right.T, expected)


def test_the_helpers_that_subclasses_of_recurrent_layers_call():
    layer, batch = nn.LSTM(2, 4, 3, batch_first=True, proj_size=1), torch.ones(2, 5, 2)
    assert layer.get_expected_hidden_size(batch, None) == (3, 2, 1)
    assert layer.get_expected_cell_size(batch, torch.tensor([7, 1])) == (3, 7, 4)
    state = layer(batch.cumsum(0))[1]
    layer.check_forward_args(batch, state, None)
    assert torch.equal(layer.permute_hidden(state, torch.tensor([1, 0]))[1], state[1].flip(1))
    with pytest.raises(RuntimeError, match="must have shape"):
        layer.check_forward_args(batch[:1], state, None)
    with pytest.raises(RuntimeError, match="must have shape"):
        layer.check_hidden_size(state[1], (3, 2, 1))


def test_names_that_programs_mention_on_their_way_to_the_cpu():
    from rushlight._utils import _flatten_dense_tensors, _unflatten_dense_tensors

    parts = (torch.eye(2), torch.arange(3.0))
    assert_close(_unflatten_dense_tensors(_flatten_dense_tensors(parts), parts), parts)
    assert torch.cuda.OutOfMemoryError is torch.OutOfMemoryError
    assert torch.set_flush_denormal(True) is False and torch.cuda.memory_stats() == {}
    with pytest.raises(NotImplementedError, match="TorchFunctionMode"):
        type("Mode", (torch.overrides.TorchFunctionMode,), {})()


def test_the_reduction_helpers_of_custom_losses():
    assert [nn._reduction.get_enum(name) for name in ("none", "mean", "sum")] == [0, 1, 2]
    assert nn._reduction.legacy_get_string(False, None) == "sum"
