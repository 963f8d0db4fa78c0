"""DistributedDataParallel and SyncBatchNorm, against one process."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DistributedSampler

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()


def inputs(owner, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(owner))


def gradients(module):
    return [parameter.grad for parameter in module.parameters()]


def pair(build, **options):
    torch.manual_seed(0)
    alone = build()
    return alone, DistributedDataParallel(copy.deepcopy(alone), **options)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(size + 2))
        self.wide = nn.Parameter(torch.ones(4, dtype=torch.float64))

    def forward(self, x, branch, reentrant=False):
        shared = self.layers[0]
        for _ in range(2):
            x = checkpoint(shared, x.requires_grad_(), use_reentrant=True) if reentrant else shared(x)
        return (self.layers[1 + branch](x) * self.wide).square().mean()


def unused_parameters():
    for wrap, reentrant in (
        (lambda model: model, False),
        (torch.compile, False),
        (lambda model: model, True),
    ):
        alone, model = pair(Branches, find_unused_parameters=True, bucket_cap_mb=1e-5)
        for other in range(size):
            (alone(inputs(other, 3, 4), other) / size).backward()
        wrap(model)(inputs(rank, 3, 4), rank, reentrant).backward()
        assert model.module.layers[-1].weight.grad is None
        assert_close(gradients(model), gradients(alone), rtol=1e-5, atol=1e-6)


def accumulation():
    for wrap in (lambda function: function, torch.compile, torch.jit):
        alone, model = pair(lambda: nn.Linear(4, 2))
        forward = wrap(lambda x, model=model: model(x).square().mean())
        for step in range(9):
            # Programs also set this flag themselves.
            model.require_backward_grad_sync = step % 3 != 1
            with model.no_sync() if step % 3 == 0 else torch.enable_grad():
                forward(inputs(rank + 10 * step, 3, 4)).backward()
            for other in range(size):
                (alone(inputs(other + 10 * step, 3, 4)).square().mean() / size).backward()
            assert torch.allclose(model.module.weight.grad, alone.weight.grad, atol=1e-5) == (step % 3 == 2)


def buffers():
    _, model = pair(lambda: nn.BatchNorm1d(4))
    for step in range(2):  # The second forward pass must not spoil the first one's backward pass.
        (model(inputs(rank, 5, 4)) + model(inputs(rank + step, 5, 4))).sum().backward()
    with torch.no_grad():
        model.eval()(inputs(0, 5, 4))
    means = [None] * size
    dist.all_gather_object(means, model.module.running_mean.tolist())
    assert means == means[:1] * size


def batch_norm():
    for wrap in (lambda model: model, torch.compile):
        torch.manual_seed(0)
        alone = nn.Sequential(nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3), nn.Tanh())
        model = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)))
        batches = [inputs(other, 2 * other, 2, 3, 3) + 5 * other for other in range(size)]  # One is empty.
        expected, found = alone(torch.cat(batches)), wrap(model)(batches[rank])
        (expected.pow(3).sum() / size).backward()
        found.pow(3).sum().backward()
        assert_close(found, expected.split([len(each) for each in batches])[rank])
        assert_close(gradients(model), gradients(alone), rtol=1e-4, atol=1e-4)
        assert_close(list(model.buffers()), list(alone.buffers()))


def hooks_and_copies():
    for hook, tolerance in ((default_hooks.allreduce_hook, 1e-6), (default_hooks.fp16_compress_hook, 4e-3)):
        alone, model = pair(lambda: nn.Linear(4, 2))
        model = copy.deepcopy(model)
        model.register_comm_hook(None, hook)
        model(inputs(rank, 3, 4)).sum().backward()
        (sum(alone(inputs(other, 3, 4)).sum() for other in range(size)) / size).backward()
        assert_close(gradients(model), gradients(alone), rtol=tolerance, atol=tolerance)


def after_a_failed_pass():
    alone, model = pair(lambda: nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2)), bucket_cap_mb=1e-5)
    handle = model.module[0].weight.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model(inputs(rank, 3, 4)).sum().backward()
    handle.remove()
    model.zero_grad()
    model(inputs(rank, 3, 4)).sum().backward()
    (sum(alone(inputs(other, 3, 4)).sum() for other in range(size)) / size).backward()
    assert_close(gradients(model), gradients(alone))


def overlap():
    model = DistributedDataParallel(nn.Sequential(*(nn.Linear(8, 8) for _ in range(3))), bucket_cap_mb=2e-4)
    step = torch.compile(lambda x: model(x).sum().backward(), fullgraph=True)
    step(inputs(rank, 3, 8))
    plan = torch._C.describe_last_plan()
    assert plan.index("start_collective") < plan.rindex("matmul") < plan.index("finish_collective"), plan


def mistakes():
    with pytest.raises(RuntimeError, match=r"rank 0 has weight as .*\[2, 4\] where rank 1 has .*\[3, 4\]"):
        DistributedDataParallel(nn.Linear(4, 2 + rank))
    with pytest.raises(ValueError, match="needs a tensor for each of"):
        dist.all_gather([], torch.ones(1))
    with pytest.raises(ValueError, match="broadcast: rank 99 is not among"):
        dist.broadcast(torch.ones(1), 99)
    with pytest.raises(ValueError, match=r"AVG does not apply to .*int64"):
        dist.all_reduce(torch.tensor(1), dist.ReduceOp.AVG)
    with pytest.raises(TypeError, match="expected a tensor"):
        dist.all_reduce(1.0)
    with pytest.raises(NotImplementedError, match="collective"):
        torch.vmap(lambda x: dist.all_reduce(x) or x)(torch.ones(2, 2))
    assert list(DistributedSampler(range(2 * size), shuffle=False)) == [rank, rank + size]


for check in (
    unused_parameters,
    accumulation,
    buffers,
    batch_norm,
    hooks_and_copies,
    after_a_failed_pass,
    overlap,
    mistakes,
):
    check()
print(f"rank {rank} passed")
