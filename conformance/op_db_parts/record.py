"""Runs in PyTorch's interpreter. Stores each entry's samples and PyTorch's answers as plain data."""

from __future__ import annotations

import ctypes
import gc
import json
import pickle
import random
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy
import torch
from torch.testing._internal.common_methods_invocations import op_db

from .shared import SEED, Named, Stored, call_form, described, each_in_a_process, leaves, lookup

DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.int64)
MOST_ELEMENTS = 2**20  # In a sample's input.
SAMPLES_FOR_OTHER_FORMS = 12
# The tests whose tolerances allow for Apple's GPUs.
OTHER_DEVICES = ("TestConsistency", "test_numpy_ref_mps")


class Unportable(Exception):
    """A sample that cannot be handed to another interpreter."""


def frozen(value: Any, memories: dict[int, Any]) -> Any:
    if isinstance(value, torch.Tensor):
        if value.layout is not torch.strided:
            raise Unportable("a sample is sparse")
        if value.is_meta:
            return Named("Tensor.to", (frozen(torch.zeros(value.shape, dtype=value.dtype), {}), "meta"))
        storage = value.detach().resolve_conj().resolve_neg().untyped_storage()
        memory = bytearray(ctypes.string_at(storage.data_ptr(), storage.nbytes()))
        memory = memories.setdefault(storage.data_ptr() or id(storage), (memory, storage))[0]
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return Stored(memory, frozen(value.dtype, {}).name, *layout, value.requires_grad)
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return Named(str(value).partition(".")[2])
    if isinstance(value, torch.device):
        return Named("device", (str(value),))
    if isinstance(value, torch.Size):
        return Named("Size", (tuple(value),))
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(frozen(item, memories) for item in value)
    if isinstance(value, dict):
        return {key: frozen(item, memories) for key, item in value.items()}
    if isinstance(value, (numpy.generic, numpy.ndarray)):
        return value.tolist()
    if isinstance(value, torch.nn.PairwiseDistance):
        return Named("nn.PairwiseDistance", (value.norm, value.eps, value.keepdim))
    if value is None or value is ... or type(value) in (bool, int, float, complex, str, slice, range):
        return value
    raise Unportable(f"a sample holds a {type(value).__name__}")


def mapped(change: Any, tree: Any) -> Any:
    """The tree with `change` applied to each tensor."""
    if isinstance(tree, dict):
        return {key: mapped(change, item) for key, item in tree.items()}
    if type(tree) in (tuple, list):
        return type(tree)(mapped(change, item) for item in tree)
    return change(tree) if isinstance(tree, torch.Tensor) else tree


def as_leaf(tensor: Any) -> Any:
    return tensor.detach().requires_grad_(tensor.requires_grad)


def widened(tensor: Any) -> Any:
    wide = tensor.detach().to(torch.float64 if tensor.dtype is torch.bfloat16 else tensor.dtype, copy=True)
    return wide.requires_grad_(tensor.requires_grad)


def error_class(error: Exception) -> str:
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")


def weights_for(results: list[Any]) -> list[Any]:
    """For each differentiable result, its share in the sum whose gradient is compared."""
    generator = torch.Generator().manual_seed(SEED)
    return [
        (torch.randint(1, 9, result.shape, generator=generator) / 8).to(result.dtype)
        if isinstance(result, torch.Tensor) and result.requires_grad
        else None
        for result in results
    ]


def answer(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The class of the error, or the results and gradients."""
    torch.default_generator.manual_seed(SEED)
    try:
        results = leaves(op(*args, **kwargs))
    except Exception as error:
        return {"error": error_class(error)}
    if any(getattr(result, "layout", torch.strided) is not torch.strided for result in results):
        raise Unportable("a result is sparse")
    found = {"results": [described(torch, result) for result in results]}
    variables = [x for x in leaves([args, kwargs]) if isinstance(x, torch.Tensor) and x.requires_grad]
    weights = weights_for(results)
    pairs = [(result, weight) for result, weight in zip(results, weights) if weight is not None]
    if pairs and variables:
        outputs, given = zip(*pairs)
        try:
            gradients = torch.autograd.grad(outputs, variables, given, materialize_grads=True)
        except RuntimeError:  # PyTorch has no derivative for this sample.
            return found
        found["weights"] = frozen(weights, {})
        found["gradients"] = [described(torch, gradient.to_dense().clone()) for gradient in gradients]
    return found


def other_forms(op: Any, args: Any, kwargs: Any, results: Any) -> list[str]:
    """The forms of the entry that give the same results for this sample in PyTorch."""
    forms = [alias.name for alias in op.aliases] + ["out="] * op.supports_out
    forms += [f".{name}{end}" for name in (op.name, *forms[: len(op.aliases)]) for end in ("", "_")]
    args, kwargs = mapped(lambda tensor: tensor.detach().clone(), (args, kwargs))
    agreeing = []
    for form in forms:
        try:
            given = leaves(
                call_form(torch, form, lookup(torch, op.name) if form == "out=" else None, args, kwargs)
            )
        except Exception:
            continue
        if [described(torch, result) for result in given] == results:
            agreeing.append(form)
    return agreeing


def case_of(op: Any, sample: Any, dtype: Any, with_forms: bool = False) -> dict[str, Any]:
    arguments = [sample.input, *sample.args], sample.kwargs
    case = {"dtype": str(dtype).partition(".")[2] or "error", "arguments": frozen(arguments, {})}
    exact = mapped(widened, arguments) if dtype is torch.bfloat16 else None
    arguments = mapped(as_leaf, arguments)
    case.update(answer(op, *arguments))
    if exact:
        case["exact"] = answer(op, *exact)
    if with_forms and "results" in case:
        case["forms"] = other_forms(op, *arguments, case["results"])
    return case


def tolerances_of(op: Any) -> dict[str, tuple[float, float]]:
    """For each dtype, the greatest relative and absolute tolerance that the entry declares for the CPU."""
    found: dict[str, tuple[float, float]] = {}
    for item in op.decorators:
        tests = getattr(item, "cls_name", None), getattr(item, "test_name", None)
        if getattr(item, "device_type", None) not in (None, "cpu") or not getattr(item, "active_if", True):
            continue
        for override in getattr(item, "decorators", [item]):
            kind = type(override).__name__
            if kind not in ("toleranceOverride", "precisionOverride") or set(tests) & set(OTHER_DEVICES):
                continue
            for dtype, given in override.d.items():
                new = (given.rtol, given.atol) if kind == "toleranceOverride" else (0.0, given)
                name = str(dtype).partition(".")[2]
                found[name] = tuple(map(max, found.get(name, new), new))
    return found


def cases_of(op: Any) -> list[dict[str, Any]]:
    cases = []
    dtypes = [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]
    if not dtypes and torch.complex64 in op.supported_dtypes("cpu"):
        dtypes = [torch.complex64]
    for dtype in dtypes:
        differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        for number, sample in enumerate(op.sample_inputs("cpu", dtype, requires_grad=differentiable)):
            if isinstance(sample.input, torch.Tensor) and sample.input.numel() > MOST_ELEMENTS:
                raise Unportable(f"a sample has over {MOST_ELEMENTS} elements")
            cases.append(case_of(op, sample, dtype, dtype is dtypes[0] and number < SAMPLES_FOR_OTHER_FORMS))
    if not cases:
        raise Unportable("it has no samples for the CPU")
    for error_input in op.error_inputs("cpu") if op.error_inputs_func else ():
        case = case_of(op, error_input.sample_input, None)
        if "error" in case:
            cases.append(case)
    return cases


def record(op: Any, path: Path) -> bool:
    random.seed(SEED)
    numpy.random.seed(SEED)
    torch.manual_seed(SEED)
    entry = {"name": op.name, "tolerances": tolerances_of(op)}
    try:
        entry["cases"] = cases_of(op)
    except Exception as error:
        entry["unportable"] = str(error) if isinstance(error, Unportable) else f"PyTorch raises {error!r:.80}"
    path.write_bytes(pickle.dumps(entry, protocol=4))
    return True


def main(cache: Path) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # The database seeds before each sample, and seeding absent GPUs would take most of the time.
    torch.manual_seed = torch.default_generator.manual_seed
    cache.mkdir(parents=True, exist_ok=True)
    entries = {op.full_name: op for op in op_db}
    # The first calls import much, which each process would otherwise do again.
    cases_of(entries["add"])
    gc.freeze()
    batches = {str(start): list(entries)[start::24] for start in range(24)}

    def record_batch(batch: str) -> bool:
        return all(record(entries[name], cache / f"{name}.pickle") for name in batches[batch])

    for batch, done in each_in_a_process(record_batch, batches):
        if not done:
            sys.exit(f"PyTorch died in one of {batches[batch]}")
    (cache / "index.json").write_text(json.dumps({"version": torch.__version__, "entries": list(entries)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
