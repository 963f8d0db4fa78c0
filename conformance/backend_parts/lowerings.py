"""Compares each lowering with PyTorch's kernel, on the ATen calls that its operator database makes.

Each sample runs eagerly, forward and backward. Each call that we lower also runs as a graph of its own.
"""

import argparse
import collections
import itertools
import operator
import sys
import warnings

import torch
from checking import assert_agree
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rushlight._torch_backend import lowering, program, table

aten = torch.ops.aten
# Their results are not fixed by their arguments.
UNDEFINED = set(table.overloads_of("native_dropout empty empty_like empty_strided empty_permuted new_empty"))
UNDEFINED.add(aten.new_empty_strided.default)
BREAK_TIES_FREELY = {aten.sort.default, aten.topk.default}


def graph_of(target, args, kwargs, result):
    """It copies each result, so that a view too is ours to take."""
    graph, inputs = torch.fx.Graph(), []

    def noted(node, value):
        node.meta["val"] = value
        return node

    def placeholder(tensor):
        inputs.append(tensor)
        return noted(graph.placeholder(f"x{len(inputs)}"), tensor)

    call = noted(
        graph.call_function(target, *tree_map_only(torch.Tensor, placeholder, (args, kwargs))), result
    )
    parts = [call]
    if isinstance(result, (tuple, list)):
        parts = [
            noted(graph.call_function(operator.getitem, (call, place)), part)
            for place, part in enumerate(result)
            if part is not None
        ]
    graph.output(
        [noted(graph.call_function(aten.clone.default, (part,)), part.meta["val"].clone()) for part in parts]
    )
    return torch.fx.GraphModule({}, graph), call, inputs


class Comparing(TorchDispatchMode):
    def __init__(self, most_calls):
        super().__init__()
        self.most_calls, self.seen = most_calls, set()
        self.agreed, self.refused, self.failures = collections.Counter(), {}, {}
        self.calls = collections.Counter()

    def __torch_dispatch__(self, target, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = target(*args, **kwargs)
        if target in table.LOWERINGS and target not in UNDEFINED and self.calls[target] < self.most_calls:
            described = tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", (args, kwargs))
            if (key := f"{target}{described}") not in self.seen:
                self.seen.add(key)
                self.calls[target] += 1
                try:
                    self.compare(target, args, kwargs, result)
                except Exception as error:
                    self.failures.setdefault(target, []).append(f"{key}: {error}")
        return result

    def compare(self, target, args, kwargs, result):
        module, call, inputs = graph_of(target, args, kwargs, result)
        if obstacle := lowering.obstacle_to(call):
            self.refused[target] = obstacle
            return
        ours = program.compile_aten(module, inputs)(inputs)
        theirs = [part for part in tree_leaves(result) if part is not None]
        if target in BREAK_TIES_FREELY and args[0].unique().numel() < args[0].numel():
            ours, theirs = ours[0], theirs[0]
        assert_agree(ours, theirs, scale=1.0)
        self.agreed[target] += 1


def run_sample(entry, sample):
    results = tree_leaves(entry.op(sample.input, *sample.args, **sample.kwargs))
    results = [each for each in results if isinstance(each, torch.Tensor) and each.requires_grad]
    torch.autograd.backward(results, [torch.randn_like(each) for each in results])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6, help="for each entry and dtype (default: 6)")
    parser.add_argument("--dtypes", nargs="+", default=["float32"])
    parser.add_argument("--verbose", action="store_true", help="also list what was refused, or never called")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    comparing = Comparing(args.samples)
    for entry, dtype in itertools.product(op_db, [getattr(torch, name) for name in args.dtypes]):
        if not entry.supports_dtype(dtype, "cpu"):
            continue
        torch.manual_seed(0)
        is_differentiable = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
        comparing.calls.clear()
        for sample in itertools.islice(entry.sample_inputs("cpu", dtype, is_differentiable), args.samples):
            try:
                with comparing:
                    run_sample(entry, sample)
            except (
                RuntimeError,
                AssertionError,
            ):  # PyTorch itself refuses some samples, or their backward passes.
                continue
    if args.verbose:
        for target, obstacle in comparing.refused.items():
            print(f"left {target}: {obstacle}")
        print("never compared:", *(each for each in table.LOWERINGS if each not in comparing.agreed))
    for failures in comparing.failures.values():
        print(f"FAIL {len(failures)} times, as in {failures[0]}")
    print(f"{comparing.agreed.total()} calls of {len(comparing.agreed)} ATen operators agree")
    return bool(comparing.failures) or not comparing.agreed


sys.exit(main())
