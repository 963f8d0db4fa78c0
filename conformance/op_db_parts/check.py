"""Runs one recorded entry on Rushlight, and says how it differs from PyTorch."""

from __future__ import annotations

import builtins
import pickle
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Callable, NamedTuple

import numpy

import rushlight as torch

from .shared import SEED, Named, Result, Stored, call_form, described, leaves, lookup

# The relative and absolute tolerances of torch.testing.assert_close. Other dtypes must be equal.
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
PYTHON_NUMBERS = {"float": "float64", "complex": "complex128"}
PARTS = {"complex64": "float32", "complex128": "float64"}
# Only the shapes and dtypes of these mean anything.
UNINITIALISED = {
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
}


def _filling(method: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: getattr(x.clone(), method)(*args, **kwargs)


# The entries that do not call the function or method of their name with the sample as it is.
ADAPTERS: dict[str, Callable[..., Any]] = {
    **{
        name: _filling(f"{name}_") for name in ("cauchy", "exponential", "geometric", "log_normal", "uniform")
    },
    **{name: _filling(name) for name in ("resize_", "resize_as_", "zero_")},
    **{name: partial(lambda name, x: getattr(x, name), name) for name in ("T", "H", "mT", "mH")},
    "normal.in_place": _filling("normal_"),
    "normal.number_mean": lambda std, mean, *args, **kwargs: torch.normal(mean, std, *args, **kwargs),
    "rand_like": torch.randn_like,  # As in the database.
    "einsum": lambda tensors, equation: torch.einsum(equation, tensors),
    "where": lambda x, condition, other, **kwargs: torch.where(condition, x, other, **kwargs),
    "polygamma": lambda x, n, **kwargs: torch.polygamma(n, x, **kwargs),
    "special.polygamma": lambda x, n, **kwargs: torch.special.polygamma(n, x, **kwargs),
    "nn.functional.embedding": lambda weight, ids, **kwargs: torch.nn.functional.embedding(
        ids, weight, **kwargs
    ),
    "nn.functional.embedding_bag": lambda weight, ids, **kwargs: torch.nn.functional.embedding_bag(
        ids, weight, **kwargs
    ),
    "linalg.lstsq.grad_oriented": lambda a, b, driver: torch.linalg.lstsq(a, b, driver=driver)[:2],
    "linalg.pinv.singular": lambda a, b: torch.linalg.pinv(a @ b.mT),
    "svd_lowrank": lambda a, b, **kwargs: torch.svd_lowrank(a @ b.mT, **kwargs),
    "pca_lowrank": lambda a, b, **kwargs: torch.pca_lowrank(a @ b.mT, **kwargs),
}


class Problem(NamedTuple):
    """`kind` is 'gap' for what Rushlight lacks, 'rounding' where only PyTorch is inexact, or 'failure'."""

    kind: str
    where: str
    what: str
    arguments: str = ""


def function_of(full_name: str, name: str) -> Callable[..., Any]:
    if adapter := ADAPTERS.get(full_name) or ADAPTERS.get(name):
        return adapter
    try:
        found = lookup(torch, name)
    except AttributeError:
        if "." in name or not hasattr(torch.Tensor, name):
            raise
        found = None
    if name.startswith("__"):
        return getattr(torch.Tensor, name)
    return found if callable(found) else lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def thawed(value: Any, memories: dict[int, Any], with_gradients: bool = True) -> Any:
    if isinstance(value, Stored):
        if id(value.memory) not in memories:
            dtype = getattr(torch, PARTS.get(value.dtype, value.dtype))
            flat = torch._C.from_buffer(bytes(value.memory), dtype, [len(value.memory) // dtype.itemsize], 0)
            memories[id(value.memory)] = (
                torch.view_as_complex(flat.view(-1, 2)) if value.dtype in PARTS else flat
            )
        tensor = memories[id(value.memory)].as_strided(value.shape, value.strides, value.offset)
        return tensor.detach().requires_grad_(value.requires_grad and with_gradients)
    if isinstance(value, Named):
        found = lookup(torch, value.name)
        return found if value.arguments is None else found(*thawed(value.arguments, memories))
    if isinstance(value, (tuple, list)):
        return type(value)(thawed(item, memories, with_gradients) for item in value)
    if isinstance(value, dict):
        return {key: thawed(item, memories, with_gradients) for key, item in value.items()}
    return value


def shown(value: Any) -> str:
    if isinstance(value, Stored):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, Named):
        return value.name
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(shown, value))})"
    if isinstance(value, dict):
        return ", ".join(f"{key}={shown(item)}" for key, item in value.items())
    return repr(value)


def element_difference(ours: Result, theirs: Result, overrides: dict[str, Any]) -> str | None:
    if ours.elements == theirs.elements:
        return None
    actual, expected = (numpy.frombuffer(x.elements, x.element_type) for x in (ours, theirs))
    if actual.shape != expected.shape:
        return f"has {actual.size} numbers, expected {expected.size}"
    dtype = PYTHON_NUMBERS.get(ours.dtype, ours.dtype)
    if dtype in TOLERANCES:
        relative, absolute = map(max, TOLERANCES[dtype], overrides.get(dtype, (0, 0)))
        kind = complex if ours.dtype in PARTS else float
        pair = (x if x.dtype.kind == "c" else x.astype(float).view(kind) for x in (actual, expected))
        actual, expected = pair
        wrong = ~numpy.isclose(actual, expected, relative, absolute, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    return f"has {actual[first]:.8g} at {first}, expected {expected[first]:.8g}"


def differences(
    ours: dict[str, Any], case: dict[str, Any], entry: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """The kind and text of each difference between an outcome and the recorded one."""
    error = ours.get("error")
    if "error" in case:
        if not isinstance(error, getattr(builtins, case["error"])):
            yield "failure", f"expected {case['error']}, got {error!r:.200}"
        return
    if error:
        lacking = isinstance(error, NotImplementedError) or "Rushlight does not have" in str(error)
        yield "gap" if lacking else "failure", f"raises {error!r:.200}"
        return
    for part in ("results", "gradients"):
        if part not in ours:
            continue
        if len(ours[part]) != len(case[part]):
            yield "failure", f"{len(ours[part])} {part}, expected {len(case[part])}"
            continue
        for number, (actual, expected) in enumerate(zip(ours[part], case[part])):
            label = f"{part[:-1]} {number}"
            if actual[:2] != expected[:2]:
                yield "failure", f"{label} is {actual[:2]}, expected {expected[:2]}"
            elif entry["name"] not in UNINITIALISED and (
                text := element_difference(actual, expected, entry["tolerances"])
            ):
                exact = case.get("exact", {}).get(part)
                is_exact = exact and not element_difference(actual, exact[number], entry["tolerances"])
                yield "rounding" if is_exact else "failure", f"{label} {text}"


def outcome(function: Callable[..., Any], case: dict[str, Any], mode: str) -> dict[str, Any]:
    """Runs a case eagerly, compiled, or in another form."""
    is_form = mode not in ("eager", "compiled")
    try:
        args, kwargs = thawed(case["arguments"], {}, with_gradients=not is_form)
        torch.manual_seed(SEED)
        if is_form:
            results = leaves(call_form(torch, mode, function, args, kwargs))
        else:
            call = partial(function, *args, **kwargs)
            results = leaves((torch.compile(call) if mode == "compiled" else call)())
        found = {"results": [described(torch, result) for result in results]}
        if "gradients" in case and not is_form:
            variables = [x for x in leaves([args, kwargs]) if isinstance(x, torch.Tensor) and x.requires_grad]
            pairs = [
                (result, weight)
                for result, weight in zip(results, thawed(case["weights"], {}))
                if weight is not None and result.requires_grad and result.shape == weight.shape
            ]
            gradients = [None] * len(variables)
            if pairs:
                outputs, weights = zip(*pairs)
                gradients = torch.autograd.grad(outputs, variables, weights, allow_unused=True)
            found["gradients"] = [
                described(torch, torch.zeros_like(x) if gradient is None else gradient)
                for x, gradient in zip(variables, gradients)
            ]
        return found
    except Exception as error:
        return {"error": error}


def check(cache: Path, most_problems: int, full_name: str) -> tuple[int, list[Problem]]:
    """The number of samples, and the first problems. Differences in rounding do not end the search."""
    warnings.simplefilter("ignore")
    entry = pickle.loads((cache / f"{full_name}.pickle").read_bytes())
    try:
        function = function_of(full_name, entry["name"])
    except (AttributeError, ImportError):
        return 0, [Problem("gap", "", "missing")]
    if "unportable" in entry:
        return 0, [Problem("gap", "", f"not run: {entry['unportable']}")]
    problems: list[Problem] = []
    rounding: list[Problem] = []
    for number, case in enumerate(entry["cases"]):
        # This method means something else than the function, with which it may agree by chance.
        forms = [form for form in case.get("forms", ()) if form != ".bernoulli_"]
        for mode in ("eager", "compiled", *forms):
            where = f"sample {number}, {case['dtype']}, {mode}"
            found = [
                Problem(kind, where, what, shown(case["arguments"]))
                for kind, what in differences(outcome(function, case, mode), case, entry)
            ]
            rounding += [problem for problem in found if problem.kind == "rounding"]
            if serious := [problem for problem in found if problem.kind != "rounding"]:
                problems.append(serious[0])
                break
        if len(problems) >= most_problems:
            break
    return len(entry["cases"]), problems or rounding[:most_problems]
