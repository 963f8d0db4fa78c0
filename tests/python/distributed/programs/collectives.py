"""Checks each collective. It passes on PyTorch too: `make conformance` runs it there.

usage: collectives.py [DEVICE [BACKEND]]
"""

import sys
import threading
import warnings

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as differentiable
from torch.distributed import ReduceOp
from torch.testing import assert_close

device, backend = [*sys.argv[1:], *["cpu", "gloo"][len(sys.argv) - 1 :]]
dist.init_process_group(backend)
rank, size = dist.get_rank(), dist.get_world_size()
last, is_ours = size - 1, "rushlight" in torch.__version__
everyone = range(size)


def values(owner, *shape, dtype=torch.float32):
    count = torch.Size(shape).numel()
    return ((torch.arange(count) * (owner + 2) + owner) % 7 + 1).view(shape).to(dtype).to(device)


def blank(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device=device)


def reductions():
    found = []
    cases = [
        (ReduceOp.SUM, dtype, torch.add)
        for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.int64)
    ]
    cases += [(ReduceOp.PRODUCT, torch.int32, torch.mul), (ReduceOp.MIN, torch.float16, torch.minimum)]
    cases += [(ReduceOp.MAX, torch.uint8, torch.maximum), (ReduceOp.SUM, torch.bool, torch.logical_or)]
    if backend == "gloo":
        cases += [
            (ReduceOp.BAND, torch.int8, torch.bitwise_and),
            (ReduceOp.BXOR, torch.int64, torch.bitwise_xor),
        ]
    for op, dtype, combine in cases:
        own, expected = values(rank, 3, 5, dtype=dtype), values(0, 3, 5, dtype=dtype)
        for other in everyone[1:]:
            expected = combine(expected, values(other, 3, 5, dtype=dtype))
        dist.all_reduce(own, op)
        found.append((own, expected))
    total = sum(values(other, 4, 6) for other in everyone)
    mean, at_root, turned = values(rank, 4, 6), values(rank, 4, 6), values(rank, 4, 6)
    dist.all_reduce(mean, ReduceOp.AVG)
    dist.reduce(at_root, last)
    dist.all_reduce(turned.t())
    number, nothing = values(rank), values(rank, 0)
    dist.all_reduce(number)
    dist.all_reduce(nothing)
    waves = torch.complex(values(rank, 4, 6), -values(rank, 4, 6))
    dist.all_reduce(waves)
    part, listed = blank(2, 3), blank(2, 3)
    dist.reduce_scatter_tensor(part, values(rank, 2 * size, 3))
    dist.reduce_scatter(listed, list(values(rank, 2 * size, 3).split(2)))
    expected = sum(values(other, 2 * size, 3) for other in everyone)[2 * rank : 2 * rank + 2]
    found += [(mean, total / size), (turned, total), (number, sum(values(other) for other in everyone))]
    found += [(waves, torch.complex(total, -total)), (part, expected), (listed, expected)]
    return found + [(at_root, total)] * (rank == last)


def movements():
    told, joined, gathered = values(rank, 5), blank(2 * size, 3), [blank(2, 3) for _ in everyone]
    dist.broadcast(told, last)
    dist.all_gather_into_tensor(joined, values(rank, 2, 3))
    dist.all_gather(gathered, values(rank, 2, 3))
    at_root, dealt = [blank(2, 3) for _ in everyone], blank(2, 3)
    dist.gather(values(rank, 2, 3), at_root if rank == last else None, last)
    dist.scatter(dealt, [values(other, 2, 3) for other in everyone] if rank == 0 else None, 0)
    # Rank i has i + j rows for rank j.
    counts = [rank + other for other in everyone]
    exchanged = blank(sum(counts), 2)
    sent = torch.cat([values(10 * rank + other, count, 2) for other, count in enumerate(counts)])
    dist.all_to_all_single(exchanged, sent, counts, counts)
    all_parts = [values(other, 2, 3) for other in everyone]
    return [
        (told, values(last, 5)),
        (joined, torch.cat(all_parts)),
        (gathered, all_parts),
        (dealt, values(rank, 2, 3)),
        (exchanged, torch.cat([values(10 * other + rank, count, 2) for other, count in enumerate(counts)])),
        *[(at_root, all_parts)] * (rank == last),
    ]


def overlapping():
    tensors = [values(rank, 1000 * step + 1) for step in range(5)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    for work in reversed(works):
        work.wait()
    return [(tensor, sum(values(other, len(tensor)) for other in everyone)) for tensor in tensors]


def ring():
    before, after, received = (rank - 1) % size, (rank + 1) % size, blank(4)
    batch = [dist.P2POp(dist.isend, values(rank, 4), after), dist.P2POp(dist.irecv, received, before)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    return [(received, values(before, 4))]


def differentiated():
    own = values(rank, 3).requires_grad_()
    weighed = sum(part * (place + 1) for place, part in enumerate(differentiable.all_gather(own)))
    (weighed + differentiable.all_reduce(own * own)).sum().backward()
    return [(own.grad, size * (rank + 1 + 2 * own.detach()))]


checks = [reductions, movements, overlapping, differentiated, *[ring] * (device == "cpu" or is_ours)]
for check in checks:
    # The ranks need not agree on whether to compile.
    variants = [check, torch.compile(check, fullgraph=True) if rank % 2 else check] if is_ours else [check]
    for variant in variants:
        for found, expected in variant():
            assert_close(found, expected)

if rank == 0:
    dist.send(values(0, 3), last, tag=5)
elif rank == last:
    received = blank(3)
    assert dist.recv(received, None if backend == "gloo" else 0, tag=5) == 0
    assert_close(received, values(0, 3))

counter = values(rank, 2)
future = dist.all_reduce(counter, async_op=True).get_future().then(lambda done: done.value()[0] * 2)
assert_close(future.wait(), 2 * sum(values(other, 2) for other in everyone))
futures = [dist.all_reduce(values(rank, 2), async_op=True).get_future() for _ in range(3)]
while not futures[0].done():
    pass
assert_close(torch.futures.wait_all(futures), [[sum(values(other, 2) for other in everyone)]] * 3)


def send_all():
    for number in range(300):
        dist.send(torch.tensor(number), (rank + 1) % size)


if device == "cpu":
    sys.setswitchinterval(1e-5)
    (sender := threading.Thread(target=send_all)).start()
    for number in range(300):
        dist.recv(received := torch.tensor(-1), (rank - 1) % size)
        assert received == number
    sender.join()

forgotten = values(rank, 2)
dist.broadcast(forgotten, 0, async_op=True)
dist.barrier()
assert_close(forgotten, values(0, 2))

objects = [None] * size
dist.all_gather_object(objects, {"rank": rank, "text": "x" * 100 * rank})
assert objects == [{"rank": other, "text": "x" * 100 * other} for other in everyone]
told = ["a", (1, 2)] if rank == last else [None, None]
dist.broadcast_object_list(told, last)
assert told == ["a", (1, 2)]
dist.gather_object(-rank, objects if rank == 0 else None)
assert rank != 0 or objects == [-other for other in everyone]
dist.scatter_object_list(told, [[other] * other for other in everyone] if rank == 0 else None)
assert told[0] == [rank] * rank
if rank == 0:
    dist.send_object_list([1, "two"], last)
elif rank == last:
    assert dist.recv_object_list(told, 0) == 0 and told == [1, "two"]

ends = dist.new_group([0, last])
own = values(rank, 2)
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    dist.broadcast(own, last, ends)
is_member = rank in (0, last)
assert_close(own, values(last if is_member else rank, 2))
assert (dist.get_rank(ends), dist.get_world_size(ends)) == ((int(rank > 0), 2) if is_member else (-1, -1))
assert not is_member or (dist.get_global_rank(ends, 1), dist.get_process_group_ranks(ends)) == (
    last,
    [0, last],
)
assert dist.get_backend() == backend

dist.barrier()
dist.destroy_process_group()
assert not dist.is_initialized()
print(f"rank {rank} passed")
