"""Float32 runs of steps take the CPU's routines, and float64 ones take the operators' definitions."""

import copy

import pytest

import rushlight as torch


def results(layer, x, state, weights):
    x, *state = (part.to(weights.dtype).requires_grad_() for part in (x, *state))
    output, last = layer(x, tuple(state) if len(state) == 2 else state[0])
    last = last if isinstance(last, tuple) else (last,)
    loss = (output * weights).sum() + sum(part.sum() for part in last)
    return [output, *last, *torch.autograd.grad(loss, [x, *state, *layer.parameters()])]


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("batch", "hidden", "options"),
    [
        (1, 1, {}),
        (0, 5, {}),
        (3, 17, {"bidirectional": True}),
        (26, 70, {"bias": False}),
        (5, 203, {}),
        (101, 190, {}),
        (2, 410, {}),
    ],
)
def test_runs_equal_their_definition(kind, wrap, batch, hidden, options):
    torch.manual_seed(hidden)
    layer, directions = kind(6, hidden, batch_first=True, **options), 1 + ("bidirectional" in options)
    x, weights = torch.randn(batch, 5, 6), torch.randn(batch, 5, hidden * directions)
    state = [torch.randn(directions, hidden, batch).mT for _ in range(1 + (kind is torch.nn.LSTM))]
    expected = results(copy.deepcopy(layer).double(), x, state, weights.double())
    for ours, exact in zip(wrap(results)(layer, x, state, weights), expected):
        scale = max(exact.abs().flatten().tolist(), default=0)
        torch.testing.assert_close(ours.double(), exact, rtol=0, atol=3e-6 * scale)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_gates_take_tiny_huge_and_missing_values(kind):
    torch.manual_seed(0)
    layer = kind(1, 9, bias=False)
    x = torch.tensor([0, 1e-12, -1e-4, 300, -1e30, float("inf"), float("nan")]).expand(4, 7).unsqueeze(2)
    state = None
    for step, output in zip(x.split(1), layer(x)[0].split(1)):
        expected, state = layer(step, state)  # One step runs as its definition.
        torch.testing.assert_close(output, expected, rtol=1e-4, atol=1e-30, equal_nan=True)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_second_derivatives_pass_through_a_run(kind):
    def penalty_gradient(layer, x):
        (slope,) = torch.autograd.grad(layer(x.requires_grad_())[0].square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), layer.weight_hh_l0)[0]

    torch.manual_seed(0)
    layer, x = kind(3, 4), torch.randn(5, 2, 3)
    exact = penalty_gradient(copy.deepcopy(layer).double(), x.double())
    torch.testing.assert_close(penalty_gradient(layer, x), exact.float())


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_one_plan_serves_every_length(kind):
    torch.manual_seed(0)
    layer = kind(3, 4)

    def slope(layer, x):
        return torch.autograd.grad(layer(x)[0].square().sum(), layer.weight_hh_l0)[0]

    fast = torch.compile(slope)
    fast(layer, torch.randn(9, 2, 3))
    plans = torch.compiler.stats()["compiles"]
    for length in (2, 3, 4, 77, 256):
        x = torch.randn(length, 2, 3)
        torch.testing.assert_close(fast(layer, x), slope(copy.deepcopy(layer).double(), x.double()).float())
    assert torch.compiler.stats()["compiles"] == plans


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_transforms_pass_through_a_run(kind):
    def transformed(layer, x):
        def outputs(x):
            return layer(x)[0]

        func = torch.func
        return func.vmap(outputs)(x), func.jacrev(outputs)(x[0]), func.jvp(outputs, (x[0],), (x[1],))[1]

    torch.manual_seed(0)
    layer, x = kind(3, 4), torch.randn(2, 5, 2, 3)
    for ours, exact in zip(transformed(layer, x), transformed(copy.deepcopy(layer).double(), x.double())):
        torch.testing.assert_close(ours, exact.float())


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_an_output_may_be_written_in_place(kind):
    torch.manual_seed(0)
    layer, x = kind(3, 4), torch.randn(5, 2, 3, requires_grad=True)
    written, plain = (
        torch.autograd.grad(relu(layer(x)[0]).sum(), x)[0] for relu in (torch.relu_, torch.relu)
    )
    assert torch.equal(written, plain)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_one_plan_serves_all_packed_lengths(kind):
    def packed_results(layer, x, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        output, last = layer(packed)
        parts = [output.data, *(last if isinstance(last, tuple) else [last])]
        return [
            *parts,
            *torch.autograd.grad(sum(part.sin().sum() for part in parts), [x, *layer.parameters()]),
        ]

    torch.manual_seed(0)
    layer, x = kind(3, 5, bidirectional=True), torch.randn(9, 4, 3, requires_grad=True)
    fast, plans = torch.compile(packed_results), []
    for lengths in ([9, 2, 5, 1], [3, 3, 7, 4], [6, 6, 6, 6], [1, 8, 2, 8]):
        torch.testing.assert_close(fast(layer, x, lengths), packed_results(layer, x, lengths))
        plans.append(torch.compiler.stats()["compiles"])
    assert plans[1] == plans[-1]
