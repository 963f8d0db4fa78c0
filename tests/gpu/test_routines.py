"""Each way of sharing work among threads, on sizes that reach it, against the CPU."""

import pytest

import rushlight as torch

F = torch.nn.functional


def check(device, function, *shapes, tolerance=2e-5):
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, requires_grad=True) if isinstance(shape, tuple) else shape for shape in shapes
    ]
    moved = [x.detach().to(device).requires_grad_(x.requires_grad) for x in inputs]
    expected, got = function(*inputs), function(*moved)
    assert got.device == device
    pairs = [(got, expected)]
    if expected.requires_grad:
        seed = torch.randn_like(expected)
        wanted = [[x for x in side if x.requires_grad] for side in (moved, inputs)]
        pairs += zip(
            torch.autograd.grad(got, wanted[0], seed.to(device)),
            torch.autograd.grad(expected, wanted[1], seed),
        )
    for ours, theirs in pairs:
        scale = max(theirs.abs().max().item(), 1) if theirs.numel() and theirs.is_floating_point() else 0
        torch.testing.assert_close(ours.cpu(), theirs, atol=tolerance * scale, rtol=0)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((70, 33), (33, 90)),
        ((20, 3000), (3000, 17)),
        ((1, 700), (700, 50)),
        ((2, 1, 3, 1, 9, 8), (4, 1, 2, 8, 7)),
        ((9, 0), (0, 8)),
    ],
)
def test_products(device, a, b):
    check(device, torch.matmul, a, b)


def test_products_with_a_bias_and_in_other_dtypes(device):
    check(device, F.linear, (3, 20, 40), (30, 40), (30,))
    for dtype, tolerance in (torch.float64, 1e-13), (torch.bfloat16, 1e-2), (torch.float16, 1e-3):
        check(
            device,
            F.linear,
            torch.randn(20, 40).to(dtype),
            torch.randn(30, 40).to(dtype),
            tolerance=tolerance,
        )


def test_large_tiles(device):
    check(device, torch.matmul, torch.randn(140, 130, 20), torch.randn(140, 20, 128))


@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        ((2, 8, 9, 11), (12, 8, 3, 2), {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}),
        ((2, 16, 7, 7), (16, 8, 3, 3), {"groups": 2}),
        ((3, 6, 20, 20), (6, 1, 3, 3), {"groups": 6, "stride": 2, "padding": 1}),
    ],
)
def test_convolutions(device, x, weight, options):
    check(device, lambda *operands: F.conv2d(*operands, **options), x, weight, weight[:1])


@pytest.mark.parametrize(
    ("queries", "keys", "is_causal"), [(70, 70, True), (9, 150, False), (130, 40, True), (2, 50, True)]
)
def test_attention(device, queries, keys, is_causal):
    mask = torch.rand(queries, keys) < 0.8
    mask[1] = False

    def attend(query, key, value, mask):
        return F.scaled_dot_product_attention(
            query, key, value, None if is_causal else mask, is_causal=is_causal
        )

    check(device, attend, (2, 2, queries, 24), (2, 2, keys, 24), (2, 2, keys, 20), mask)


def test_attention_of_wide_heads_stores_no_scores(device, gpu):
    check(device, F.scaled_dot_product_attention, *(torch.randn(1, 1, 70, 150) for _ in range(3)))
    x = torch.randn(1, 1, 1024, 8).to(device).requires_grad_()
    gpu.reset_peak_memory_stats()
    F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    assert gpu.max_memory_allocated() - gpu.memory_allocated() < 1024 * 1024


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_layers(device, kind):
    layer = kind(5, 9)
    names = [name for name, _ in layer.named_parameters()]

    def run(x, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights)), (x,))[0]

    check(device, run, (6, 3, 5), *layer.parameters())


@pytest.mark.parametrize("length", [1, 64, 65, 5000])
def test_scans_and_sorts(device, length):
    check(device, lambda x: x.cumsum(1), (2, length, 3))
    ties = torch.randint(-5, 5, (3, length)).float()
    ties[0, 0], ties[1, -1] = torch.nan, -0.0
    for descending in (False, True):
        check(device, lambda x, descending=descending: x.argsort(descending=descending, stable=True), ties)


@pytest.mark.parametrize("count", [20, 3000])
def test_scatters(device, count):
    index, values = torch.randint(7, (count,)), torch.randint(9, (count, 3))
    for dtype in torch.float32, torch.int64, torch.int8:
        check(device, lambda i, x: x.new_zeros(7, 3).index_add_(0, i, x), index, values.to(dtype))
    check(device, lambda i, x: x.new_zeros(7, 3).index_put_((i,), x), index, values)


LOOPS = """
import sys, torch
torch.manual_seed(0)
for shape, dim in [((3, 5), 1), ((40, 300), 1), ((300, 40), 0), ((2, 70000), 1), ((9000, 3), 0),
                   ((7, 50, 9), (0, 2)), ((0, 20), 0)]:
    x = torch.randn(shape)
    total = x.to(sys.argv[1]).sum(dim).cpu()
    torch.testing.assert_close(total, x.double().sum(dim).float(), atol=1e-4, rtol=1e-5)
    print(total.tolist())
x = torch.randn(30, 200)
torch.testing.assert_close(x.to(sys.argv[1]).log_softmax(1).cpu(), x.log_softmax(1))
print(x.to(sys.argv[1]).log_softmax(1).tolist())
"""


def test_the_interpreter_gives_the_bits_of_generated_code(python, device):
    outputs = {
        python("-m", "rushlight", "-c", LOOPS, device, RUSHLIGHT_GPU_LOOPS=way).stdout
        for way in ("generated", "interpreted")
    }
    assert len(outputs) == 1


def test_positions_past_32_bits(device):
    def tail(x):
        return (torch.arange(2**31 + 5, device=x.device)[-3:] + x).sum()

    check(device, torch.compile(tail), torch.tensor([1, 2, 3]))
