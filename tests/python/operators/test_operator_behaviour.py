"""What the table cannot say: random draws, messages, what is saved, and how many plans a function needs."""

import pytest

import rushlight as torch
import rushlight.nn.functional as F


def test_dropout_zeroes_its_share_and_scales_the_rest():
    torch.manual_seed(0)
    y = F.dropout(torch.ones(400, 500), 0.25)
    kept = (y != 0).float()
    assert torch.allclose(y, kept / 0.75)
    assert kept.mean().item() == pytest.approx(0.75, abs=0.005)
    assert (kept.mean(0) - 0.75).abs().max() < 0.1
    assert (kept.mean(1) - 0.75).abs().max() < 0.1
    for neighbours in (kept[1:] * kept[:-1], kept[:, 1:] * kept[:, :-1]):
        assert neighbours.mean().item() == pytest.approx(0.75**2, abs=0.005)


def philox2x32(first, second, key):
    for _ in range(10):
        high, low = divmod(first * 0xD256D193, 2**32)
        first, second, key = high ^ key ^ second, low, (key + 0x9E3779B9) % 2**32
    return first


def test_dropout_draws_from_philox():
    assert philox2x32(0, 0, 0) == 0xFF1DAE59
    high, low = 0x01234567, 0x89ABCDEF
    y = torch._C.operators["_dropout"](torch.ones(3, 40), 0.5, high << 32 | low)
    draws = [[philox2x32(column, row + high, low) % 2**30 for column in range(40)] for row in range(3)]
    assert y.tolist() == [[2.0 * (draw >= 2**29) for draw in row] for row in draws]


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile])
def test_dropout_follows_the_seed_and_its_gradient_follows_the_mask(wrap):
    x = torch.ones(8, 33, requires_grad=True)
    torch.manual_seed(1)
    expected = F.dropout(x)
    torch.manual_seed(1)
    first, second = wrap(lambda: (F.dropout(x), F.dropout(x)))()
    assert torch.equal(first, expected)
    assert not torch.equal(first, second)
    first.sum().backward()
    assert torch.equal(x.grad, first)


def test_channel_dropout_treats_a_plane_as_one():
    torch.manual_seed(2)
    planes = F.dropout2d(torch.ones(6, 7, 3, 4)).flatten(2)
    assert torch.equal(planes.amax(2), planes.amin(2))
    assert set(planes.flatten().tolist()) == {0.0, 2.0}


def test_attention_dropout_acts_on_the_weights():
    torch.manual_seed(3)
    query = torch.zeros(2, 3, 16, 16)
    value = torch.eye(16).expand(2, 3, 16, 16).clone().requires_grad_()
    weights = F.scaled_dot_product_attention(query, query, value, dropout_p=0.5)
    assert set(weights.flatten().tolist()) == {0.0, 2 / 16}
    weights.sum().backward()
    assert torch.allclose(value.grad[..., 0], weights.sum(2))


@pytest.mark.parametrize(
    "function",
    [
        torch.relu,
        torch.sigmoid,
        torch.rsqrt,
        torch.reciprocal,
        lambda x: x.softmax(0),
        lambda x: x.log_softmax(0),
    ],
)
def test_only_the_result_is_saved(function):
    leaf = torch.tensor([0.5, 2.0], requires_grad=True)
    (expected,) = torch.autograd.grad(function(leaf)[0], leaf)
    x = leaf.clone()
    y = function(x)
    x.zero_()
    assert torch.equal(torch.autograd.grad(y[0], leaf)[0], expected)


@pytest.mark.parametrize(
    "function",
    [
        F.gelu,
        F.silu,
        F.dropout,
        lambda x: F.layer_norm(x, [4]),
        lambda x: F.batch_norm(x, None, None, training=True),
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.conv2d(x, x),
        lambda x: F.linear(x, x[0, 0]),
        lambda x: F.cross_entropy(x, torch.zeros(2, 4, 4, dtype=torch.long), reduction="none"),
        lambda x: x.max(1).values,
        lambda x: x.sort(1).values,
    ],
)
def test_the_result_may_be_overwritten(function):
    leaf = torch.randn(2, 3, 4, 4, requires_grad=True)
    function(leaf).relu_().sum().backward()
    assert leaf.grad.isfinite().all()


def ones(*shape):
    return torch.ones(*shape)


def labels(count):
    return torch.zeros(count, dtype=torch.long)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: F.linear(ones(n, n + 1, 4), ones(3, 4), ones(3)),
        lambda n: ones(n, 2, n) @ ones(n, n, 3),
        lambda n: F.conv2d(ones(n, 2, n + 3, 5), ones(3, 2, 3, 3), stride=2, padding=1),
        lambda n: F.max_pool2d(ones(n, 2, n + 3, 5), 3, 2, 1, ceil_mode=True),
        lambda n: F.adaptive_avg_pool2d(ones(n, 2, n + 1, 5), 2),
        lambda n: F.layer_norm(ones(n, 4), [4]),
        lambda n: F.scaled_dot_product_attention(
            ones(n, 2, n, 4), ones(n, 2, n + 1, 4), ones(n, 2, n + 1, 4)
        ),
        lambda n: F.cross_entropy(ones(n, 5), labels(n)),
        lambda n: F.embedding(labels(n), ones(5, 3)),
        lambda n: F.pad(ones(2, 3), (n, 2 * n)),
        lambda n: F.dropout(ones(n, n), 0.1 + n / 20),
        lambda n: torch.cat([ones(2, n), ones(2, 3)], 1).roll(n, 1),
        lambda n: ones(n, 2).repeat(n, 2).tril(n - 2),
        lambda n: ones(9).topk(n),
        lambda n: ones(n, 3).std(0) + ones(n, 3).softmax(0).sum(0),
    ],
)
def test_one_plan_serves_every_size(function):
    compiled = torch.compile(function)
    compiled(7)
    plans = torch.compiler.stats()["compiles"]
    for size in (0, 1, 2, 5):
        compiled(size)
    assert torch.compiler.stats()["compiles"] == plans


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.linear(ones(3, 5), ones(2, 4)), r"linear.*\[3, 5\].*\[2, 4\].*in_features=5"),
        (lambda: F.conv2d(ones(1, 8, 8, 3), ones(4, 3, 3, 3)), r"conv2d.*8 channels.*permute"),
        (lambda: F.embedding(labels(1) + 12, ones(10, 4)), r"embedding.*12.*10 rows"),
        (lambda: F.cross_entropy(ones(2, 3), labels(2) + 7), r"cross_entropy.*7.*3 classes"),
        (lambda: F.cross_entropy(ones(2, 5, 7), labels(10).view(2, 5)), r"classes in dimension 1.*flatten"),
        (lambda: torch.cat([ones(2, 3), ones(2, 4)]), r"cat.*tensor 1.*\[2, 4\].*\[2, 3\]"),
        (lambda: ones(3).topk(5), r"topk.*5 of the 3"),
        (lambda: ones(0).max(), r"max.*no elements"),
    ],
)
def test_errors_give_the_values(call, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        call()


def test_a_regression_loss_warns_when_it_broadcasts():
    with pytest.warns(UserWarning, match=r"\[4, 1\].*\[4\]"):
        F.mse_loss(ones(4, 1), ones(4))


@pytest.mark.parametrize("mode", ["trunc", "floor"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_only_the_lowest_integer_divided_by_minus_one_overflows(mode, dtype):
    lowest = torch.tensor([torch.iinfo(dtype).min], dtype=dtype)
    assert torch.equal(torch.div(lowest, 1, rounding_mode=mode), lowest)
    assert torch.div(lowest + 1, -1, rounding_mode=mode).item() == torch.iinfo(dtype).max
    with pytest.raises(RuntimeError, match="overflows"):
        torch.div(lowest, -1, rounding_mode=mode)
