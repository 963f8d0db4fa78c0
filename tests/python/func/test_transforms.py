"""The transforms of rushlight.func, alone and composed."""

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.func import (
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    linearize,
    stack_module_state,
    vjp,
    vmap,
)
from rushlight.nn import functional as F


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def same(actual, expected):
    assert actual.shape == expected.shape
    assert torch.allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_grad_nests_and_leaves_no_history():
    x = torch.tensor(0.5)
    third = grad(grad(grad(torch.sin)))(x)
    same(third, -x.cos())
    assert not third.requires_grad and not x.requires_grad
    # The inner derivative must not see the outer one's dependence on the same tensor.
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(x).item() == 1


def test_grad_takes_trees_argnums_and_aux():
    def f(scale, tree):
        return (tree["a"] * tree["b"][0]).sum() * scale, {"kept": tree["a"] + 1}

    tree = {"a": torch.tensor([1.0, 2.0]), "b": [torch.tensor(3.0), torch.ones(2)]}
    (by_scale, by_tree), (value, aux) = grad_and_value(f, (0, 1), has_aux=True)(torch.tensor(2.0), tree)
    assert (by_scale.item(), value.item(), by_tree["a"].tolist()) == (9, 18, [6, 6])
    assert by_tree["b"][1].tolist() == [0, 0]
    assert aux["kept"].tolist() == [2, 3] and not aux["kept"].requires_grad and not value.requires_grad


def test_backward_goes_through_transforms():
    weight, x = torch.tensor([1.0, 2.0], requires_grad=True), torch.tensor([[1.0, 1.0], [2.0, 3.0]])
    vmap(grad(lambda row: (weight * row**2).sum()))(x).sum().backward()
    assert weight.grad.tolist() == [6, 8]
    with torch.no_grad():
        assert not grad(lambda w: (w**2).sum())(weight).requires_grad


def test_vjp_jvp_and_linearize_agree_with_the_jacobian():
    weight, x, t, c = torch.randn(3, 4), torch.randn(4), torch.randn(4), torch.randn(3)

    def f(x):
        return (weight @ x).tanh()

    jacobian = (1 - f(x) ** 2)[:, None] * weight
    same(vjp(f, x)[1](c)[0], c @ jacobian)
    same(jvp(f, (x,), (t,))[1], jacobian @ t)
    same(linearize(f, x)[1](t), jacobian @ t)
    for result in jacrev(f)(x), jacfwd(f)(x), jacrev(f, chunk_size=2)(x), torch.compile(jacfwd(f))(x):
        same(result, jacobian)
        assert not result.requires_grad


@pytest.mark.parametrize("outer", [jacrev, jacfwd])
@pytest.mark.parametrize("inner", [jacrev, jacfwd, grad])
def test_second_derivatives_in_every_order(outer, inner):
    x = torch.randn(5, 3)
    p = x.softmax(1)
    expected = p[:, :, None] * (torch.eye(3) - p[:, None, :])
    result = vmap(outer(inner(lambda row: row.logsumexp(0))))(x)
    same(result, expected)
    assert not result.requires_grad
    same(torch.compile(vmap(hessian(lambda row: row.logsumexp(0))), fullgraph=True)(x), expected)


def test_jacobians_of_several_inputs_and_outputs():
    a, b = torch.tensor([1.0, 2.0]), torch.tensor(3.0)
    for jacobian in jacrev, jacfwd:
        found = jacobian(lambda a, b: {"p": a * b, "s": a.sum()}, argnums=(0, 1))(a, b)
        assert [[block.tolist() for block in found[key]] for key in "ps"] == [
            [[[3, 0], [0, 3]], [1, 2]],
            [[1, 1], 0],
        ]


def test_vmap_dims_trees_nesting_and_chunks():
    x, y = torch.randn(4, 3), torch.randn(3, 5)
    same(vmap(vmap(torch.dot, (None, 1)), (0, None))(x, y), x @ y)
    same(vmap(lambda d, k: d["x"] * k, ({"x": 1}, None), out_dims=1)({"x": x}, 2), x * 2)
    same(vmap(torch.sin, chunk_size=3)(x), x.sin())
    constant, top = vmap(lambda row: (y, row.max(0)))(x)
    assert constant.shape == (4, 3, 5) and top.indices.tolist() == x.argmax(1).tolist()
    assert vmap(lambda row: row @ y)(x[:0]).shape == (0, 5)


def test_vmap_is_one_call_with_one_plan_for_any_batch():
    calls, weight = [], torch.randn(3, 3)

    @torch.compile
    @vmap
    def f(row):
        calls.append(row.shape)
        return (weight @ row).relu().sum()

    f(torch.randn(20, 3))
    before, x = torch.compiler.stats()["compiles"], torch.randn(7, 3)
    same(f(x), (x @ weight.T).relu().sum(1))
    assert calls == [(3,), (3,)] and torch.compiler.stats()["compiles"] == before


def test_vmap_writes_views_and_indexing():
    def f(row, index):
        out = torch.zeros_like(row)
        out[1:] = row[:-1]
        out.view(2, 2).diagonal().mul_(row[index])
        out[index] += 1
        return out + row.new_ones(1).add_(row[0])

    x, indices = torch.randn(3, 4, requires_grad=True), torch.tensor([0, 3, 2])
    expected = torch.stack([f(*pair) for pair in zip(x, indices)])
    same(vmap(f)(x, indices), expected)
    of_loop = torch.autograd.grad(expected.sum(), x)[0]
    same(vmap(grad(lambda *pair: f(*pair).sum()))(x, indices), of_loop)
    same(torch.autograd.grad(vmap(f)(x, indices).sum(), x)[0], of_loop)
    same(vmap(lambda row: torch.ones(2, 4).select_scatter(row, 0, 1))(x)[:, 1], x)
    target = torch.zeros(2, 3)
    vmap(lambda column, value: column.add_(value), (1, 0))(target, torch.arange(3.0))
    assert target.tolist() == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.sum().item(), RuntimeError, "vmap: a tensor has another value"),
        (lambda x: x if x.sum() > 0 else -x, RuntimeError, "control flow"),
        (lambda x: x[x > 0], RuntimeError, "vmap"),
        (lambda x: torch.zeros(3).add_(x), RuntimeError, "all samples share"),
        (lambda x: x + torch.randn(3), RuntimeError, "randomness"),
        (F.dropout, RuntimeError, "randomness"),
        (lambda x: 3, ValueError, "must return tensors"),
        (lambda x: x + torch.ones(4), RuntimeError, r"\[3\]"),
        (lambda x: x[x.long() + 5], IndexError, "6"),
        (lambda x: x.as_strided((6,), (1,)), RuntimeError, "does not fit"),
    ],
)
def test_vmap_refuses(function, error, message):
    with pytest.raises(error, match=message):
        vmap(function)(torch.ones(2, 3))


def test_bad_arguments_are_named():
    x = torch.ones(2, 3)
    with pytest.raises(ValueError, match=r"same size, but have \[2, 3\]"):
        vmap(torch.add)(x, x.T)
    with pytest.raises(ValueError, match="dimension 2"):
        vmap(torch.sin, 2)(x)
    with pytest.raises(RuntimeError, match="scalar"):
        grad(torch.sin)(x)
    with pytest.raises(RuntimeError, match="tangent 0"):
        jvp(torch.sin, (x,), (x.T,))


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: torch.randn(64),
        torch.rand_like,
        lambda x: torch.rand_like(torch.ones(64)),
        lambda x: x.clone().normal_(),
        F.dropout,
        lambda x: torch.randperm(64),
        lambda x: torch.randint(9, (64,)),
        lambda x: torch.bernoulli(x / 2),
        lambda x: torch.multinomial(x, 9),
        lambda x: torch.normal(x, x),
        lambda x: torch.poisson(torch.full((64,), 9.0)),
    ],
)
def test_randomness(draw):
    x = torch.ones(3, 64)
    shared, own = vmap(draw, randomness="same", chunk_size=2)(x), vmap(draw, randomness="different")(x)
    assert shared[0].equal(shared[1]) and shared[0].equal(shared[2])
    assert not own[0].equal(own[1])


def test_complex_samples_stay_complex():
    z = torch.complex(torch.randn(3, 2), torch.randn(3, 2))
    result = vmap(lambda row: torch.zeros_like(row).add_(row * row).sum())(z)
    same(torch.view_as_real(result), torch.view_as_real((z * z).sum(1)))
    with pytest.raises(RuntimeError, match="view_as_real"):
        jacrev(torch.exp)(z)


def small_cnn():
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Conv2d(4, 4, 3, groups=2), nn.Flatten(), nn.Linear(4, 3))


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile])
def test_per_sample_gradients(wrap):
    model, x, y = small_cnn(), torch.randn(5, 2, 6, 6), torch.tensor([0, 1, 2, 1, 0])
    parameters = {name: p.detach() for name, p in model.named_parameters()}

    def loss(parameters, image, label):
        return F.cross_entropy(functional_call(model, parameters, image[None]), label[None])

    found = wrap(vmap(grad(loss), (None, 0, 0)))(parameters, x, y)
    for n in range(5):
        expected = torch.autograd.grad(
            F.cross_entropy(model(x[n : n + 1]), y[n : n + 1]), list(model.parameters())
        )
        for name, gradient in zip(parameters, expected):
            same(found[name][n], gradient)
    assert not any(each.requires_grad for each in found.values())


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    layer, x = kind(3, 4, bidirectional=True), torch.randn(2, 5, 3)

    def total(sequence):
        return layer(sequence)[0].sin().sum()

    same(vmap(grad(total))(x), torch.stack([grad(total)(each) for each in x]))
    same(jacfwd(total)(x[0]), grad(total)(x[0]))
    losses = vmap(total)(x).sum(), total(x[0]) + total(x[1])
    same(*(torch.autograd.grad(loss, layer.weight_hh_l0)[0] for loss in losses))


def test_an_ensemble_trains_as_its_members_do():
    models, x = [small_cnn() for _ in range(3)], torch.randn(2, 2, 6, 6)
    parameters, buffers = stack_module_state(models)
    results = vmap(lambda p, b: functional_call(models[0], (p, b), x))(parameters, buffers)
    results.square().sum().backward()
    for n, model in enumerate(models):
        same(results[n], model(x))
        model(x).square().sum().backward()
        for name, parameter in model.named_parameters():
            same(parameters[name].grad[n], parameter.grad)


def test_functional_call_ties_checks_and_restores():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    original = model[1].weight = model[0].weight
    x, given = torch.ones(1), {"0.weight": torch.full((1, 1), 3.0)}
    assert functional_call(model, given, x, strict=True).item() == 9
    same(functional_call(model, given, x, tie_weights=False), 3 * original[0])
    with pytest.raises(RuntimeError, match=r"Missing key.*1\.weight"):
        functional_call(model, given, x, tie_weights=False, strict=True)
    with pytest.raises(RuntimeError):
        functional_call(model, given, torch.ones(2))
    assert model[0].weight is original and list(given) == ["0.weight"]


class Scale(torch.autograd.Function):
    """Its derivatives are wrong on purpose, each in its own way, so that a test sees which was used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x, weight):
        return x * weight

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        return 2 * gradient * weight, 2 * gradient * x

    @staticmethod
    def jvp(ctx, x_tangent, weight_tangent):
        return x_tangent * ctx.saved_tensors[0]


class ScaleThroughLists(Scale):
    @staticmethod
    def vmap(info, in_dims, x, weight):
        assert info.batch_size == len(x) and in_dims == (0, None) and x.tolist()
        return Scale.apply(x.T, weight[:, None]), 1


@pytest.mark.parametrize("function", [Scale, ScaleThroughLists])
def test_a_custom_function_keeps_its_derivatives(function):
    x, weight = torch.randn(4, 3), torch.randn(3)

    def total(weight, x):
        return function.apply(x, weight).sum()

    same(vmap(grad(total), (None, 0))(weight, x), 2 * x)
    by_weight, by_x = grad(lambda *both: vmap(total, (None, 0))(*both).sum(), (0, 1))(weight, x)
    same(by_weight, 2 * x.sum(0))
    same(by_x, 2 * weight.expand(4, 3))
    same(jacrev(lambda w: vmap(total, (None, 0))(w, x))(weight), 2 * x)
    same(jvp(lambda row: function.apply(row, weight), (x[0],), (x[1],))[1], x[1] * x[0] * weight)
