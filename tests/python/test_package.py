"""What Rushlight promises beyond PyTorch's behaviour: messages, compiling, and when memory is freed."""

import copy
import gc
import pickle
import re
import threading
import weakref
from pathlib import Path

import pytest
from interpreter import IS_PYPY, collect

import rushlight as torch
from rushlight import nn


def counted(name, function):
    before = torch.compiler.stats()[name]
    function()
    return torch.compiler.stats()[name] - before


def linear_state(prefix=""):
    return nn.Linear(2, 2).state_dict(prefix=prefix)


MISTAKES = [
    (lambda: torch.ones(1).to("cuda"), RuntimeError, "no back end for the device 'cuda'"),
    (lambda: torch.zeros(1, device="mps:0"), RuntimeError, "'mps:0'"),
    (lambda: nn.Linear(1, 1).cuda(), RuntimeError, "'cuda'"),
    (lambda: torch.device("cuda").__enter__(), RuntimeError, "'cuda'"),
    (lambda: torch.ones(1).to("gpu"), RuntimeError, "expected one of cpu, cuda"),
    (lambda: torch.sparse_coo_tensor, AttributeError, "Rushlight does not have 'torch.sparse_coo_tensor'"),
    (lambda: nn.LSTN, AttributeError, "Rushlight does not have 'torch.nn.LSTN'"),
    (lambda: torch.compile(abs, backend="tvm"), NotImplementedError, "backend='tvm'"),
    (lambda: torch.compile(3), TypeError, "a function or a module"),
    (lambda: torch.optim.Adam(nn.Linear(1, 1)), TypeError, "module.parameters()"),
    (lambda: torch.optim.SGD([torch.ones(1)], differentiable=True), NotImplementedError, "differentiable"),
    (lambda: nn.Sequential([nn.ReLU()]), TypeError, "Sequential(*layers)"),
    (lambda: nn.Linear(2, 2).load_state_dict(linear_state("module.")), RuntimeError, "remove that prefix"),
    (
        lambda: nn.Linear(2, 2).load_state_dict({"model": linear_state()}),
        RuntimeError,
        "nested under 'model'",
    ),
    (
        lambda: torch.compile(nn.Linear(2, 2)).load_state_dict(linear_state()),
        RuntimeError,
        "module._orig_mod",
    ),
    (lambda: nn.Linear(3, 2).load_state_dict(linear_state()), RuntimeError, "[2, 2] and the module [2, 3]"),
    (lambda: torch.arange(2**70), RuntimeError, "overflows"),
    (lambda: torch.empty(2**50), torch.OutOfMemoryError, ""),
    (lambda: torch.rand(2**50), torch.OutOfMemoryError, ""),
    (lambda: torch.zeros(2**50), torch.OutOfMemoryError, ""),
]


@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES, ids=[words for *_, words in MISTAKES])
def test_mistakes_are_explained(mistake, kind, words):
    with pytest.raises(kind, match=re.escape(words) or None):
        mistake()
    assert torch.ones(3).sum().item() == 3


def test_the_version_is_the_packaged_one():
    assert f'version = "{torch.__version__}"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()


def test_loading_nothing_warns():
    with pytest.warns(UserWarning, match="loaded nothing.*'_orig_mod.'"):
        nn.Linear(2, 2).load_state_dict(linear_state("_orig_mod."), strict=False)


def test_questions_about_gpus_have_truthful_answers():
    assert not (torch.cuda.is_available() or torch.backends.mps.is_available() or torch.cuda.device_count())
    assert torch.cuda.max_memory_reserved() == 0 and torch.accelerator.current_accelerator() is None


def test_compile_as_a_decorator():
    @torch.compile
    def bare(x, *, scale=1):
        """Its own words."""
        return x * scale, torch.compiler.is_compiling()

    @torch.compile(fullgraph=True, mode="max-autotune")
    def whole(x):
        return (x + 1).item()

    class Scaler:
        scale = 3

        @torch.compile
        def apply(self, x):
            return x * self.scale

    @torch.compile
    class Probe(nn.Module):
        def forward(self):
            return torch.compiler.is_compiling()

    assert isinstance(Probe(), nn.Module) and Probe()()
    assert bare(torch.ones(1), scale=2) == (2, True) and not torch.compiler.is_compiling()
    assert (bare.__name__, bare.__doc__) == ("bare", "Its own words.")
    assert Scaler().apply(torch.ones(1)) == 3
    assert torch.compile(disable=True)(abs) is abs
    with pytest.raises(RuntimeError, match="fullgraph"):
        whole(torch.ones(1))


@pytest.mark.parametrize(("dynamic", "plans"), [(None, 1), (False, 3)])
def test_sizes_are_dynamic_by_default(dynamic, plans):
    function = torch.compile(lambda x: x.cos().cumsum(0).tanh().cumsum(0), dynamic=dynamic)
    assert counted("compiles", lambda: [function(torch.ones(size)) for size in (5, 6, 7)]) == plans


def test_copies_of_a_compiled_module_run_their_own_weights():
    original = torch.compile(nn.Linear(2, 1, bias=False))
    for clone in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        nn.init.ones_(clone.weight)
        assert clone(torch.ones(2)) == 2 != original(torch.ones(2))


OPTIMIZERS = [
    lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9, dampening=0.5),
    torch.optim.AdamW,
    torch.optim.RMSprop,
    torch.optim.Adadelta,
]


def train(model, optimizer, steps):
    def closure():
        optimizer.zero_grad()
        loss = model(torch.ones(3)).square().sum()
        loss.backward()
        assert not torch.compiler.is_compiling()
        return loss

    for _ in range(steps):
        optimizer.param_groups[0]["lr"] *= 0.9
        assert optimizer.step(closure).requires_grad


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_all_steps_of_an_optimizer_share_one_plan(make):
    model = nn.Linear(3, 11)
    optimizer = make(model.parameters())
    assert counted("compiles", lambda: train(model, optimizer, 4)) == 1
    assert counted("breaks", lambda: train(model, optimizer, 1)) == 0


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_resumed_optimizer_goes_on_identically(make):
    model = nn.Linear(3, 2)
    train(model, optimizer := make(model.parameters()), 3)
    twin = copy.deepcopy(model)
    (resumed := make(twin.parameters())).load_state_dict(optimizer.state_dict())
    train(model, optimizer, 3)
    train(twin, resumed, 3)
    assert torch.equal(model.weight, twin.weight)


def test_an_optimizer_refuses_another_models_state():
    model = nn.Linear(3, 2)
    train(model, optimizer := torch.optim.Adam(model.parameters()), 1)
    with pytest.raises(ValueError, match=r"exp_avg has shape \[2, 3\], but its parameter \[1, 3\]"):
        torch.optim.Adam(nn.Linear(3, 1).parameters()).load_state_dict(optimizer.state_dict())


def test_models_and_graphs_are_freed_without_the_cycle_collector():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(result := x.exp())
            return result

    gc.disable()
    try:
        model = torch.compile(nn.Sequential(nn.Linear(2, 2)))
        output = Exp.apply(model(torch.ones(2)))
        references = [weakref.ref(each) for each in (*model.modules(), *model.parameters(), output)]
        del model, output
        if IS_PYPY:  # It has no other way to free anything.
            collect()
        assert [reference() for reference in references] == [None] * len(references)
    finally:
        gc.enable()


def test_members_follow_every_change_to_their_dict():
    module, weight = nn.Module(), nn.Parameter(torch.ones(1))
    module._parameters.setdefault("a", weight)
    module._parameters |= {"b": weight, "c": weight, "d": weight}
    module._parameters.pop("b")
    module._parameters.popitem()
    assert [hasattr(module, name) for name in "abcd"] == [True, False, True, False]
    twin = copy.copy(module)
    module._parameters.clear()
    assert not hasattr(module, "a") and twin.a is weight


def test_grad_mode_belongs_to_its_thread():
    seen = []
    with torch.inference_mode():
        thread = threading.Thread(
            target=lambda: seen.extend([torch.is_grad_enabled(), torch.is_inference_mode_enabled()])
        )
        thread.start()
        thread.join()
    assert seen == [True, False]


def test_arrays_and_tensors_keep_shared_memory_alive():
    import numpy as np

    tensor = torch.ones(1000)
    array, shared = tensor.numpy(), torch.from_numpy(np.ones(1000))
    tensor.data = torch.zeros(1)
    scribbles = [torch.full((1000,), 7.0), np.full(1000, 7.0)]
    assert array.sum() == shared.sum() == 1000 != scribbles[0].sum()
    assert torch.tensor(np.arange(3, dtype=">i4")[::-1]).tolist() == [2, 1, 0]


def test_a_pickle_of_version_1_loads():
    saved = pickle.loads((Path(__file__).parent / "recorded/sample-v1.pickle").read_bytes())
    assert (saved["transposed"].tolist(), saved["transposed"].stride()) == ([[0, 3], [1, 4], [2, 5]], (1, 3))
    weight = saved["parameter"]
    assert isinstance(weight, nn.Parameter) and weight.requires_grad
    assert (weight.dtype, weight.tolist()) == (torch.bfloat16, [0.5, -2.0])
    generator = torch.Generator()
    generator.set_state(saved["generator"])
    assert torch.rand(2, generator=generator).tolist() == [0.8199270367622375, 0.9201034307479858]
