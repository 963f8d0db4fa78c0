"""What is there only for programs and libraries that expect PyTorch."""

import importlib
from typing import Optional

import pytest

import rushlight as torch
from rushlight._compat.table import MODULES, PYTORCH_RELEASE


def test_every_listed_module_imports_and_has_its_names():
    for key, entry in MODULES.items():
        module = importlib.import_module(f"rushlight.{key}".rstrip("."))
        for name in [*entry.names.split(), *entry.absent.strip("*").split(), *entry.values]:
            assert hasattr(module, name), f"{key}.{name}"


def test_a_placeholder_can_be_named_but_not_used():
    from rushlight.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy

    class Tracer(torch.fx.Tracer):
        wrapped: Optional[FullyShardedDataParallel] = None

    assert not isinstance(torch.ones(1), torch.fx.Proxy)
    assert ShardingStrategy.FULL_SHARD is ShardingStrategy.FULL_SHARD is not ShardingStrategy.NO_SHARD
    for use, name in (
        (Tracer, "fx.Tracer"),
        (torch.onnx.export, "onnx.export"),
        (torch.jit.trace, "jit.trace"),
    ):
        with pytest.raises(NotImplementedError, match=f"'torch.{name}'"):
            use()
    with pytest.raises(AttributeError, match=r"Rushlight does not have 'torch\.fx\.absent'"):
        torch.fx.absent  # noqa: B018


def test_settings_keep_their_values():
    config = torch._inductor.config
    config.some_new_switch = 1
    with config.patch({"triton.cudagraphs": True}, some_new_switch=2, another=3):
        assert (config.triton.cudagraphs, config.some_new_switch, config.another) == (True, 2, 3)
    assert (config.triton.cudagraphs, config.some_new_switch, hasattr(config, "another")) == (False, 1, False)


def test_markers_give_the_function_itself():
    markers = [torch.jit.script, torch.jit.ignore, torch.jit.ignore(drop=True), torch.compiler.disable()]
    assert all(mark(len) is len for mark in [*markers, torch._dynamo.allow_in_graph, torch.fx.wrap])
    assert torch.jit.isinstance([1], list[int]) and not torch.jit.isinstance([1, "a"], list[int])


@pytest.mark.parametrize("wrap", [lambda function: function, torch.compile])
def test_a_custom_operator_runs_and_has_only_its_registered_gradient(wrap):
    @torch.library.custom_op("tests::total", mutates_args=())
    def total(parts, scale=2.0):
        return torch.from_numpy(sum(part.numpy() for part in parts) * scale)

    x, y = torch.ones(2, requires_grad=True), torch.ones(2)
    with pytest.raises(RuntimeError, match="register_autograd"):
        total([x, y]).sum().backward()

    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1]

    def backward(ctx, gradient):
        assert ctx.needs_input_grad == ([True, False], False)
        return [gradient * ctx.scale, None], None

    torch.library.register_autograd("tests::total", backward, setup_context=setup_context)
    result = wrap(lambda: torch.ops.tests.total([x * 3, y]))()
    result.sum().backward()
    assert result.tolist() == [8, 8] and x.grad.tolist() == [6, 6]


def test_operators_by_name_and_over_lists():
    assert torch.ops.aten.add.Tensor(torch.ones(1), 2, alpha=3).item() == 7
    assert not hasattr(torch.ops.absent, "operator")
    rows = [torch.ones(1), torch.full((2,), 2.0)]
    torch._foreach_addcmul_(rows, rows, rows, [1, 0.5])
    torch._foreach_maximum_(rows, 3)
    assert [row.tolist() for row in rows] == [[3], [4, 4]]
    assert [norm.item() for norm in torch._foreach_norm(rows, ord=1)] == [3, 8]
    with pytest.raises(RuntimeError, match="one length"):
        torch._foreach_add(rows, [1])
    with pytest.raises(OSError, match="compiled against PyTorch"):
        torch.ops.load_library("extension.so")


@pytest.mark.parametrize(
    "start", [["-m", "rushlight", "-c", ""], ["-c", "import rushlight; rushlight.alias_as_torch()"]]
)
def test_libraries_see_a_release_of_pytorch(python, start):
    program = """
import importlib.metadata, subprocess, sys
version = importlib.metadata.version("torch")
import torch._dynamo.config, torch.distributed.tensor.device_mesh
assert torch.__version__ > "2.9" and torch.__version__ >= (2, 14) and torch.__version__ < "2.100"
print(torch.__name__, torch.__version__, version, flush=True)
subprocess.run([sys.executable, "-c", "import torch; print(torch.__name__)"])
import torch.absent
"""
    run = python(*start[:-1], start[-1] + program)
    assert run.stdout == f"rushlight {PYTORCH_RELEASE} {PYTORCH_RELEASE}\nrushlight\n", run.stderr
    assert "Rushlight does not have the module 'torch.absent'" in run.stderr


@pytest.mark.parametrize("mode", ["pointwise", "generic"])
def test_an_associative_scan_keeps_the_order_of_its_operands(mode):
    from rushlight._higher_order_ops.associative_scan import associative_scan

    def compose(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    scales, shifts = torch.tensor([[2, 3, 1, 2, 5]]), torch.tensor([[1, 0, 4, 1, 2]])
    assert associative_scan(compose, (scales, shifts), 1, False, mode)[1].tolist() == [[1, 3, 7, 15, 77]]
    assert associative_scan(torch.add, shifts, -1, True, mode).tolist() == [[8, 7, 7, 3, 2]]


def test_bytes_are_resized_with_pytorchs_fixed_point_weights():
    row = (torch.arange(24) * 37 % 256).byte().view(1, 1, 1, 24)
    resized = torch.nn.functional.interpolate(row, (1, 7), mode="bilinear", antialias=True)
    assert resized.flatten().tolist() == [57, 146, 79, 149, 83, 150, 82]


def test_a_forked_generator_is_put_back():
    with torch.random.fork_rng():
        inside = torch.rand(3)
    assert torch.equal(torch.rand(3), inside)
