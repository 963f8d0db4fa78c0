"""`fully_shard` and DTensor, against one process."""

import gc

import gpt
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
mesh = init_device_mesh("cpu", (size,))


def gradients(model):
    found = [parameter.grad for parameter in model.parameters()]
    return [each.full_tensor() if isinstance(each, DTensor) else each for each in found]


def gradients_alone(model, steps=1):
    for step in range(steps):
        (sum(gpt.loss_of(model, gpt.batch(step, other)) for other in range(size)) / size).backward()
    return gradients(model)


def checkpoints():
    expected = gradients_alone(gpt.new_gpt())
    for reentrant in (False, True):
        for is_inside in (False, True):
            model = gpt.sharded(gpt.new_gpt())
            for place, block in enumerate(model.blocks):
                inner = block.forward if is_inside else block
                again = lambda x, inner=inner, flag=reentrant: checkpoint(inner, x, use_reentrant=flag)  # noqa: E731
                if is_inside:
                    block.forward = again
                else:
                    model.blocks[place] = Wrapper(block, again)
            gpt.loss_of(model, gpt.batch(0, rank)).backward()
            assert_close(gradients(model), expected)


class Wrapper(nn.Module):
    def forward(self):
        """Each instance has its own."""

    def __init__(self, block, forward):
        super().__init__()
        self.block, self.forward = block, forward


def accumulation():
    expected = gradients_alone(gpt.new_gpt(), 3)
    for holds in (False, True):
        model = gpt.sharded(gpt.new_gpt())
        forward = torch.jit(lambda tokens, model=model: gpt.loss_of(model, tokens)) if not holds else None
        for step in range(3):
            model.set_requires_gradient_sync(step == 2 or not holds)
            tokens = gpt.batch(step, rank)
            (gpt.loss_of(model, tokens) if holds else forward(tokens)).backward()
        assert_close(gradients(model), expected)


def skipped_in_the_last_pass():
    for wrap in (lambda model: model, torch.jit):
        model = Wrapper(fully_shard(nn.Linear(2, 1)), None)
        model.own = nn.Linear(2, 1)
        model.forward = lambda x, both, model=model: model.own(x) + (model.block(x) if both else 0)
        forward = wrap(fully_shard(model))
        for is_last in (False, True) * 2:
            model.set_requires_gradient_sync(is_last)
            forward(torch.ones(3, 2), not is_last).sum().backward()
        assert [each.tolist() for each in gradients(model)[1::2]] == [[6], [12]]


def never_stale():
    for prepare in (lambda model: model.unshard(), lambda model: model.blocks[0].unshard(), None):
        alone, model = gpt.new_gpt(), gpt.sharded(gpt.new_gpt())
        both = gpt.new_optimizer(alone), gpt.new_optimizer(model)
        if prepare is None:
            model.blocks[1].forward = torch.jit(model.blocks[1].forward)
        for step in range(3):
            if prepare:
                prepare(model)
            gpt.take_step(alone, both[0], gpt.batch(step, 0))
            gpt.take_step(model, both[1], gpt.batch(step, 0))
            if prepare:
                prepare(model)
            with torch.no_grad():
                assert_close(model(gpt.batch(0, 0)), alone(gpt.batch(0, 0)), rtol=1e-4, atol=1e-5)
        assert_close(gpt.whole_state(model), dict(alone.state_dict()), rtol=1e-4, atol=1e-5)


def frozen_and_repeated():
    def build():
        model = gpt.new_gpt()
        model.blocks[1].requires_grad_(False)
        model.blocks[0].up.requires_grad_(False)
        model.blocks[2].spare = nn.Parameter(torch.ones(3))
        return model

    alone, model = build(), gpt.sharded(build())
    for each in (alone, model):
        each.blocks.append(each.blocks[0])
    gpt.loss_of(model, gpt.batch(0, rank)).backward()
    assert_close(gradients(model), gradients_alone(alone))
    assert all(isinstance(each, DTensor) and isinstance(each, nn.Parameter) for each in model.parameters())
    with torch.no_grad():
        assert_close(model(gpt.batch(0, 0)), alone(gpt.batch(0, 0)))


def optimizers():
    class Written(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                mean = self.state[parameter].setdefault("mean", torch.zeros_like(parameter))
                mean.mul_(0.5).add_(parameter.grad / (parameter.grad.norm() + 1))
                parameter.data -= 0.1 * mean * parameter.abs().mean()

    makers = [
        lambda p: torch.optim.SGD(p, 0.1, momentum=0.9),
        torch.optim.Adafactor,
        lambda p: Written(p, {}),
    ]
    for make in makers:
        alone, model = gpt.new_gpt(), gpt.sharded(gpt.new_gpt())
        both = make(alone.parameters()), make(model.parameters())
        for step in range(2):
            gpt.take_step(alone, both[0], *(gpt.batch(step, other) for other in range(size)))
            gpt.take_step(model, both[1], gpt.batch(step, rank))
        assert_close(gpt.whole_state(model), dict(alone.state_dict()), rtol=1e-4, atol=1e-5)


def mixed_precision():
    policy = MixedPrecisionPolicy(torch.bfloat16, torch.float32, output_dtype=torch.float32)
    torch.manual_seed(0)
    alone = nn.Linear(5, 7)
    torch.manual_seed(0)
    model, x = fully_shard(nn.Linear(5, 7), mp_policy=policy), torch.randn(3, 5)
    found, expected = model(x), alone.bfloat16()(x.bfloat16()).float()
    found.sum().backward()
    expected.sum().backward()
    assert isinstance(model, FSDPModule) and model.weight.dtype is torch.float32
    assert_close((found, gradients(model)), (expected, [each.float() for each in gradients(alone)]))


def from_meta():
    def build():
        return nn.Sequential(nn.Embedding(7, 4, padding_idx=5), nn.Linear(4, 2))

    torch.manual_seed(0)
    expected = build().state_dict()
    with torch.device("meta"):
        model, other = fully_shard(build()), fully_shard(build())
    with pytest.raises(RuntimeError, match="to_empty"):
        model(torch.tensor([1]))
    torch.manual_seed(0)
    for layer in model.to_empty(device="cpu"):
        layer.reset_parameters()
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    set_model_state_dict(other, expected if rank == 0 else {}, options=options)
    assert_close([gpt.whole_state(model), gpt.whole_state(other)], [dict(expected)] * 2)
    assert_close(other(torch.tensor([1])), model(torch.tensor([1])))


def tensors():
    whole = torch.arange(35.0).view(5, 7) - 9
    divided = distribute_tensor(whole if rank == 0 else whole * 0, mesh, [Shard(1)])
    assert divided.shape == whole.shape and divided.placements == (Shard(1),)
    assert_close(divided.to_local(), [*whole.chunk(size, 1), whole[:, :0]][rank])
    for use in (
        lambda x: (2 - x).abs().sqrt() * x,
        lambda x: x.norm(3),
        lambda x: x.mean() + x.max(),
        lambda x: (x > 30).any(),
        lambda x: x.t() @ x,
        lambda x: x.sum(0)[1:],
        lambda x: x.double().clone().add_(whole[0]),
    ):
        assert_close(use(divided).full_tensor(), use(whole))
    assert_close(divided.redistribute(mesh, [Replicate()]).to_local(), whole)
    divided.requires_grad_().square().sum().backward()
    assert_close(divided.grad.full_tensor(), 2 * whole)
    with pytest.raises(RuntimeError, match="a DTensor and an ordinary tensor"):
        divided @ whole.t()
    with pytest.raises(RuntimeError, match="full_tensor"):
        divided.tolist()
    with pytest.raises(NotImplementedError, match=r"distributed\.checkpoint"):
        torch.save(divided, "/dev/null")


def memory():
    def in_use():
        for _ in range(4):  # PyPy frees a chain of objects link by link.
            gc.collect()
        return torch._C.memory_stats()["in_use"]

    before, layer_bytes = in_use(), 4 * 512 * 512
    model = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(8)))
    for layer in model:
        fully_shard(layer)
    loss = fully_shard(model)(torch.ones(1, 512, requires_grad=True)).sum()
    assert in_use() - before < 8 * layer_bytes / size * 1.3  # The tape holds no whole parameter.
    loss.backward()
    assert in_use() - before < 16 * layer_bytes / size * 1.3


for check in (
    checkpoints,
    accumulation,
    skipped_in_the_last_pass,
    never_stale,
    frozen_and_repeated,
    optimizers,
    mixed_precision,
    from_meta,
    tensors,
    memory,
):
    check()
print(f"rank {rank} passed")
