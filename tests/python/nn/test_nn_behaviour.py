"""What recorded numbers cannot show: hooks, copies, plans, and random masks."""

import copy
import pickle

import pytest

import rushlight as torch
from rushlight import nn, optim
from rushlight.nn import functional as F
from rushlight.nn.utils import parametrize


def test_global_hooks_run_first_until_removed():
    layer, seen = nn.Identity(), []
    layer.register_forward_hook(lambda module, args, output: output * 2)
    with nn.modules.module.register_module_forward_hook(lambda module, args, output: output + 1):
        assert layer(torch.ones(())) == 4
    assert layer(torch.ones(())) == 2
    with nn.modules.module.register_module_parameter_registration_hook(
        lambda _, name, value: seen.append(name)
    ):
        nn.Linear(1, 1)
    assert seen == ["weight", "bias"]


def test_a_removed_hook_leaves_no_options_behind():
    layer = nn.Identity()
    layer.register_forward_hook(print, with_kwargs=True, always_call=True).remove()
    assert not (
        layer._forward_hooks or layer._forward_hooks_with_kwargs or layer._forward_hooks_always_called
    )


def test_compiling_in_place_keeps_keys_and_hooks():
    layer, compiling = nn.Linear(2, 2), []
    layer.register_forward_pre_hook(lambda *_: compiling.append(torch.compiler.is_compiling()))
    layer.compile()
    layer(torch.ones(2))
    assert compiling == [True]
    assert list(copy.deepcopy(layer).state_dict()) == ["weight", "bias"]


def test_buffers_register_on_assignment():
    module = nn.Module()
    module.kept, module.scratch = nn.Buffer(torch.ones(1)), nn.Buffer(torch.ones(1), persistent=False)
    assert list(dict(module.named_buffers())) == ["kept", "scratch"]
    assert list(module.state_dict()) == ["kept"]


def test_loading_sees_the_version_that_saved():
    class Versioned(nn.Module):
        _version = 7

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.loaded = metadata["version"]

    net = nn.Sequential(Versioned())
    net.load_state_dict(net.state_dict())
    assert net[0].loaded == 7


@pytest.mark.parametrize(
    "make",
    [lambda: nn.LSTM(4, 2), lambda: nn.TransformerEncoderLayer(4, 2, 4, 0.0), lambda: nn.LazyLinear(2)],
    ids=["lstm", "transformer", "lazy"],
)
def test_layers_survive_pickling(make):
    layers, input = (
        [layer := make(), pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)],
        torch.rand(3, 4),
    )
    outputs = [(torch.manual_seed(0), each(input)[0])[1] for each in layers]
    assert torch.equal(outputs[0], outputs[1]) and torch.equal(outputs[0], outputs[2])


def test_a_lazy_layer_takes_its_shapes_from_a_checkpoint():
    source, lazy = nn.Linear(3, 2), nn.LazyLinear(2)
    optimizer = optim.SGD(lazy.parameters())
    lazy.load_state_dict(source.state_dict())
    assert torch.equal(lazy(torch.ones(3)), source(torch.ones(3)))
    assert type(lazy) is nn.Linear and optimizer.param_groups[0]["params"][0] is lazy.weight


def test_parametrized_tensors_are_cached_assigned_and_copied():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    with parametrize.cached():
        assert layer.weight is layer.weight
    layer.weight = torch.eye(2) * 3
    twin = parametrize.remove_parametrizations(copy.deepcopy(layer), "weight")
    assert layer.weight.tolist() == twin.weight.tolist() == [[3, 0], [0, 3]]
    layer.load_state_dict(nn.utils.weight_norm(nn.Linear(2, 2)).state_dict())


def test_one_plan_serves_every_batch_of_a_recurrent_layer():
    layer = torch.compile(nn.GRU(2, 3))
    layer(torch.rand(4, 2, 2))
    before = torch.compiler.stats()["compiles"]
    layer(torch.rand(4, 5, 2))
    assert torch.compiler.stats()["compiles"] == before


def test_new_layers_run_on_meta():
    with torch.device("meta"):
        assert nn.LSTM(2, 3, bidirectional=True)(torch.empty(5, 4, 2))[0].shape == (5, 4, 6)
        assert nn.Transformer(4, 2, 1, 1, 4)(torch.empty(3, 2, 4), torch.empty(5, 2, 4)).is_meta


@pytest.mark.parametrize("drop", [F.alpha_dropout, F.feature_alpha_dropout])
def test_alpha_dropout_keeps_mean_and_variance(drop):
    torch.manual_seed(0)
    input = torch.randn(200, 200, 2)
    output = drop(input, 0.3, True)
    assert not torch.allclose(input, output)
    assert abs(output.mean()) < 0.02 and abs(output.std() - 1) < 0.02


def test_dropout3d_drops_whole_channels():
    torch.manual_seed(0)
    assert set(F.dropout3d(torch.ones(4, 8, 2, 2, 2)).sum((2, 3, 4)).flatten().tolist()) == {0, 16}


def test_resized_bytes_are_rounded_and_do_not_wrap():
    image = torch.tensor([0, 0, 255, 255], dtype=torch.uint8).view(1, 1, 1, 4)
    exact = F.interpolate(image.float(), (1, 9), mode="bicubic", antialias=True)
    assert torch.equal(
        F.interpolate(image, (1, 9), mode="bicubic", antialias=True), exact.round().clamp(0, 255).byte()
    )


def test_grid_sample_stays_in_bounds_for_any_grid():
    grid = torch.tensor([torch.nan, torch.inf, -1e30, 1e30]).view(1, 1, 2, 2)
    for mode in ("bilinear", "nearest", "bicubic"):
        assert F.grid_sample(torch.ones(1, 1, 2, 2), grid, mode, "border", False).shape == (1, 1, 1, 2)


def test_optimizer_hooks_run_once_around_a_subclass():
    class Wrapping(optim.SGD):
        def step(self):
            seen.append("step")
            super().step()

    seen = []
    optim.SGD([torch.ones(1)])
    optimizer = Wrapping([torch.ones(1)])
    optimizer.register_step_pre_hook(lambda *_: seen.append("before"))
    optimizer.register_step_post_hook(lambda *_: seen.append("after"))
    optimizer.register_state_dict_post_hook(lambda _, state: {**state, "note": 1})
    optimizer.register_load_state_dict_pre_hook(lambda _, state: seen.append(state["note"]))
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert seen == ["before", "step", "after", 1]


def test_a_schedule_writes_into_a_tensor_rate():
    rate = torch.tensor(1.0)
    optim.lr_scheduler.ExponentialLR(optim.SGD([torch.ones(1)], rate), 0.5).step()
    assert rate == 0.5


def test_muon_steps_by_a_nearly_orthogonal_matrix():
    torch.manual_seed(0)
    weight = torch.zeros(3, 8)
    weight.grad = torch.randn(3, 8) * 100
    optim.Muon([weight], 1.0).step()
    assert (weight @ weight.t() - torch.eye(3)).abs().max() < 0.6
