"""What loaders give for a seed, under either library. PyTorch printed recorded/loader_orders.json."""

import collections
import json
import random

import numpy
import torch
from torch.utils import data

Pair = collections.namedtuple("Pair", "left right")


class Noisy(data.Dataset):
    def __len__(self):
        return 7

    def __getitem__(self, index):
        draws = int(torch.randint(1000, ())), random.randrange(1000), int(numpy.random.randint(1000))
        return index, data.get_worker_info().seed, *draws


class Uneven(data.IterableDataset):
    def __iter__(self):
        worker = getattr(data.get_worker_info(), "id", 0)
        return iter(range(100 * worker, 100 * worker + (7, 1, 4)[worker]))


def plain(value):
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {value.tolist()}"
    if isinstance(value, dict):
        return [type(value).__name__, {key: plain(item) for key, item in value.items()}]
    if isinstance(value, (list, tuple)):
        return [type(value).__name__, *map(plain, value)]
    return repr(value)


def two_epochs(dataset, **options):
    loader = data.DataLoader(dataset, **options)
    return [next(iter(loader)), list(loader), list(loader)]


def seeded():
    return torch.Generator().manual_seed(5)


def shares(count, **options):
    samplers = [data.DistributedSampler(range(count), 3, rank, seed=2, **options) for rank in range(3)]
    for sampler in samplers:
        sampler.set_epoch(4)
    return [(len(sampler), list(sampler)) for sampler in samplers]


def table():
    return data.TensorDataset(torch.arange(14.0).view(7, 2), torch.arange(7))


SAMPLE = collections.OrderedDict(
    a=Pair(1, 2.5),
    b=(True, "x", b"y"),
    c=numpy.float32(1),
    d=numpy.ones(2, "int16"),
    e=range(2),
    f={"g": [1]},
)
CASES = {
    "shuffle": lambda: two_epochs(range(7), batch_size=3, shuffle=True),
    "generator": lambda: two_epochs(range(6), batch_size=2, shuffle=True, generator=seeded()),
    "drop_last": lambda: two_epochs(range(7), batch_size=3, shuffle=True, drop_last=True, generator=seeded()),
    "unbatched": lambda: two_epochs(range(4), batch_size=None, shuffle=True),
    "tensors": lambda: two_epochs(table(), batch_size=4, shuffle=True),
    "split tensors": lambda: two_epochs(data.random_split(table(), [5, 2])[0], batch_size=4, shuffle=True),
    "replacement": lambda: list(data.RandomSampler(range(9), True, 40)),
    "more than all": lambda: list(data.RandomSampler(range(4), num_samples=10)),
    "subset": lambda: list(data.SubsetRandomSampler([3, 5, 8, 13])),
    "weighted": lambda: list(data.WeightedRandomSampler([1, 5, 2, 0.5], 9)),
    "weighted once": lambda: list(data.WeightedRandomSampler([1, 5, 2, 0.5], 3, False)),
    "fractions": lambda: [part.indices for part in data.random_split(range(11), [0.3, 0.3, 0.4], seeded())],
    "distributed": lambda: [shares(7), shares(7, drop_last=True), shares(1), shares(5, shuffle=False)],
    "joined": lambda: two_epochs(data.StackDataset(x=data.ConcatDataset([range(2), range(5)]), y=table())),
    "chained": lambda: two_epochs(Uneven() + Uneven(), batch_size=5),
    "collate": lambda: data.default_collate([SAMPLE, SAMPLE]),
    "convert": lambda: data.default_convert(SAMPLE),
    "workers": lambda: two_epochs(Noisy(), batch_size=2, shuffle=True, num_workers=2),
    "persistent": lambda: two_epochs(Noisy(), shuffle=True, num_workers=2, persistent_workers=True),
    "streams": lambda: list(data.DataLoader(Uneven(), batch_size=2, num_workers=3)),
    "cut streams": lambda: list(data.DataLoader(Uneven(), batch_size=2, num_workers=3, drop_last=True)),
    "single streams": lambda: two_epochs(Uneven(), batch_size=None, num_workers=3, persistent_workers=True),
}

if __name__ == "__main__":
    lines = []
    for name, case in CASES.items():
        torch.manual_seed(1)
        lines.append(f"{json.dumps(name)}: {json.dumps(plain([case(), torch.randint(10**6, ())]))}")
    print("{\n" + ",\n".join(lines) + "\n}")
