"""Every name that real programs were seen to use resolves."""

import functools
import importlib
import re
from pathlib import Path

import pytest

import rushlight as torch

# Sparse tensors are not supported. torchvision is a library of its own, which `make conformance` runs.
EXCLUDED = re.compile(r"torchvision|torch\.(sparse_coo_tensor|spmm)$|Tensor members\.to_sparse$")
# Only placeholders: fx tracing, TorchScript files, ONNX export, int4 packing, and parts of `distributed`.
PLACEHOLDERS = re.compile(
    r"torch\.(fx\.|jit\.save|onnx\.|_dynamo\.export|ops\.aten\._|distributed\.(algorithms|autograd|optim|rpc))"
)


class Context(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, seen):
        seen.append(ctx)
        return x


def function_context():
    Context.apply(torch.ones(1), seen := [])
    return type(seen[0])


def optimizer():
    return torch.optim.SGD([torch.ones(1)])


OWNERS = {
    "Distribution members": lambda: torch.distributions.Normal(0.0, 1.0),
    "GradScaler members": lambda: torch.amp.GradScaler(enabled=False),
    "LRScheduler members": lambda: torch.optim.lr_scheduler.StepLR(optimizer(), 1),
    "Optimizer members": optimizer,
    "RNN members": lambda: torch.nn.LSTM(1, 1),
    "Tensor members": lambda: torch.Tensor,
    "autograd.Function ctx": function_context,
    "nn.Module members": torch.nn.Module,
}


def listed():
    text = (Path(__file__).parent / "api_surface.txt").read_text().replace("\n    ", " ")
    for line in text.splitlines():
        owner, colon, names = line.partition(": ")
        if colon and not line.startswith(("#", "DistributedDataParallel members")):
            wanted = [name.removesuffix(".*") for name in names.split()]
            yield owner, [name for name in wanted if not EXCLUDED.search(f"{owner}.{name}")]


def resolve(owner, name):
    if owner == "importable module paths":
        return importlib.import_module(name.replace("torch", "rushlight", 1))
    start, path = (OWNERS[owner](), name) if owner in OWNERS else (torch, f"{owner}.{name}"[len("torch.") :])
    return functools.reduce(getattr, path.split("."), start)


@pytest.mark.parametrize(("owner", "names"), [pytest.param(*row, id=row[0]) for row in listed() if row[1]])
def test_names_resolve(owner, names):
    missing = []
    for name in names:
        try:
            found = resolve(owner, name)
        except (AttributeError, ImportError) as error:
            missing.append(f"{name}: {error}")
            continue
        if type(found).__name__ == "_Placeholder" and not PLACEHOLDERS.match(f"{owner}.{name}"):
            missing.append(f"{name} is only a placeholder")
    assert not missing
