"""What `testing` and `futures` do, under either library. PyTorch printed recorded/helper_answers.json."""

import json
import threading
import warnings

import numpy
import torch
from torch.futures import Future, collect_all, wait_all
from torch.testing import assert_allclose, assert_close, make_tensor

T, ONE, NAN, INF = torch.tensor, torch.ones(2), float("nan"), float("inf")


def made(*shape, **options):
    torch.manual_seed(0)
    tensor = make_tensor(*shape, device="cpu", **options)
    return [tensor.stride(), tensor.requires_grad, tensor.double().mul(1000).round().tolist()]


def later(value):
    future = Future()
    threading.Thread(
        target=future.set_exception if isinstance(value, Exception) else future.set_result, args=[value]
    ).start()
    return future


CASES = [
    lambda: assert_close(ONE, ONE + 1e-5 / 2),
    lambda: assert_close(ONE, ONE + 1e-4),
    lambda: assert_close(ONE.bfloat16(), ONE.bfloat16() * 1.01),
    lambda: assert_close(ONE.double(), ONE.double() + 1e-6),
    lambda: assert_close(ONE, ONE.double()),
    lambda: assert_close(ONE, ONE.double() + 1e-6, check_dtype=False),
    lambda: assert_close(ONE, ONE[:1]),
    lambda: assert_close(ONE, ONE[:1].expand(2), check_stride=True),
    lambda: assert_close(ONE, ONE.to("meta")),
    lambda: assert_close(ONE, ONE * 2, rtol=0.5, atol=0),
    lambda: assert_close(ONE * 2, ONE, rtol=0.5, atol=0),
    lambda: assert_close(ONE, ONE, rtol=0.5),
    lambda: assert_close(T([2**60]), T([2**60 + 1])),
    lambda: assert_close(T([1], dtype=torch.uint8), T([2], dtype=torch.uint8), rtol=0, atol=1),
    lambda: assert_close(T([True]), T([False])),
    lambda: assert_close(T(NAN), T(NAN)),
    lambda: assert_close(T([NAN, INF]), T([NAN, INF]), equal_nan=True),
    lambda: assert_close(T([1.0]), T([INF])),
    lambda: assert_close(torch.empty(0, 2), torch.empty(0, 2)),
    lambda: assert_close(torch.nn.Parameter(ONE), ONE),
    lambda: assert_close(torch.nn.Parameter(ONE), ONE, allow_subclasses=False),
    lambda: assert_close(ONE, ONE.numpy()),
    lambda: assert_close(numpy.ones(2), numpy.ones(2) + 1e-8),
    lambda: assert_close(T(1.0), 1.0),
    lambda: assert_close(1.0, 1.0 + 1e-8),
    lambda: assert_close(1.0, 1),
    lambda: assert_close(1.0, INF),
    lambda: assert_close(numpy.float32(1), 1.0),
    lambda: assert_close(True, False),
    lambda: assert_close("a", "a"),
    lambda: assert_close([ONE, None, {"a": 1}], (ONE, None, {"a": 1})),
    lambda: assert_close([ONE], [ONE, ONE]),
    lambda: assert_close({"a": 1}, {"b": 1}),
    lambda: assert_close(None, ONE),
    lambda: assert_allclose(ONE, [1.0, 1.00005]),
    lambda: assert_allclose(ONE, [1.0, 1.001]),
    lambda: assert_allclose(NAN, NAN),
    lambda: made(3, dtype=torch.float32, requires_grad=True),
    lambda: made((2, 2), dtype=torch.float64, low=1, high=2, noncontiguous=True),
    lambda: made(9, dtype=torch.int64),
    lambda: made(9, dtype=torch.uint8),
    lambda: made(9, dtype=torch.bool),
    lambda: made(9, dtype=torch.int8, low=-1.5, high=1.5, exclude_zero=True),
    lambda: made(1, 2, 2, 1, dtype=torch.int32, memory_format=torch.channels_last),
    lambda: made(1, dtype=torch.int64, requires_grad=True),
    lambda: made(1, dtype=torch.float32, low=2, high=1),
    lambda: wait_all([later(1), later(2).then(lambda done: done.value() * 5)]),
    lambda: [future.value() for future in collect_all([later(1), later(2)]).wait()],
    lambda: wait_all([]),
    lambda: wait_all([later(1), later(KeyError("key"))]),
    lambda: later(1).then(lambda _: 1 / 0).wait(),
    lambda: collect_all([later(ValueError("value"))]).wait() and None,
    lambda: (future := later(1)).wait() and future.set_result(2),
]


def answer(case):
    try:
        return case()
    except Exception as error:
        return type(error).__name__


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("[\n" + ",\n".join(json.dumps([number, answer(case)]) for number, case in enumerate(CASES)) + "\n]")
