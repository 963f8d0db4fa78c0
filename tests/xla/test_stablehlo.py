"""`xla.stablehlo` gives text that XLA itself compiles, at the traced sizes and at others."""

import copy
import re

import jax
import numpy
import operator_samples
import pytest
from jax.extend import mlir

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight._xla.client import Client

# These draw, use bfloat16, which NumPy lacks, or change their inputs.
LEFT_OUT = re.compile(r"rand|dropout|rrelu|gumbel|bfloat16|out=|batch_norm")
SAMPLES = [text for text in operator_samples.load() if not LEFT_OUT.search(text)]


def type_of(array):
    element = "i1" if array.dtype == bool else array.dtype.kind.replace("u", "ui") + str(8 * array.itemsize)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def at_sizes(text, arrays):
    """A caller with fixed sizes, from which XLA's own pass works out all the others."""
    parameters, results = re.search(r"@main\((.*?)\) -> \((.*?)\) \{", text, re.DOTALL).groups()
    types = re.findall(r"tensor<.*?>", parameters)
    casts = "".join(
        f"%b{n} = stablehlo.convert %a{n} : ({type_of(array)}) -> {types[n]}\n"
        for n, array in enumerate(arrays)
    )
    outputs = ", ".join(f"%r{n}" for n in range(results.count("tensor")))
    caller = f"""func.func public @main({", ".join(f"%a{n}: {type_of(a)}" for n, a in enumerate(arrays))})
        -> ({results}) {{ {casts}
        {outputs} = call @traced({", ".join(f"%b{n}" for n in range(len(types)))})
            : ({", ".join(types)}) -> ({results})
        return {outputs} : {results} }}"""
    whole = text.replace("func.func public @main", f"{caller}\nfunc.func private @traced")
    return mlir.refine_polymorphic_shapes(
        whole.encode(), validate_static_shapes=True, enable_shape_assertions=True
    )


def run(module, tensors=None, **numbers):
    """Nothing of the device `xla` takes part."""
    given = module.tensors if tensors is None else [*tensors, *module.tensors[len(tensors) :]]
    arrays = [each.detach().numpy() for each in given]
    arrays += [numpy.asarray(numbers.get(name, value)) for name, value in module.numbers]
    text = at_sizes(module.text, arrays) if "?" in module.text else module.text
    with jax.enable_x64():
        results = Client(0).compile(text).execute([jax.device_put(each) for each in arrays])
    *values, is_valid = (torch.from_numpy(numpy.array(each)) for each in results)
    return values, bool(is_valid)


def with_gradients(layer):
    def step(x):
        x = x.detach().requires_grad_()
        y = layer(x)
        y = y[0] if isinstance(y, tuple) else y
        return y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])

    return step


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def written_through_views(x):
    y = x * 2
    y[1:, ::2] += 1
    y.t()[0] = x[:, 1]
    return y


FUNCTIONS = {
    "attention": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", batch_first=True),
        (3, 5, 8),
        (2, 7, 8),
    ),
    "convolution": (
        lambda: nn.Sequential(nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2)),
        (3, 4, 17, 19),
        (2, 4, 22, 14),
    ),
    "lstm": (lambda: nn.LSTM(3, 4, bidirectional=True), (5, 2, 3), (7, 6, 3)),
    "gru": (lambda: nn.GRU(3, 4), (5, 2, 3), (7, 6, 3)),
    "lines": (lambda: Function(lambda x: x.cumsum(1).sort(0).values.flip(1)), (3, 5), (4, 11)),
    "views": (lambda: Function(written_through_views), (3, 5), (6, 8)),
    "strides": (lambda: Function(lambda x: x.diagonal().sum() * x.unfold(1, 2, 1)), (3, 5), (4, 7)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_symbolic_sizes_serve_other_shapes_forward_and_backward(name):
    make, traced_shape, other_shape = FUNCTIONS[name]
    torch.manual_seed(0)
    step, x = with_gradients(make()), torch.randn(traced_shape)
    if traced_shape[-1] == other_shape[-1]:
        torch.mark_static(x, -1)
    module = torch.xla.stablehlo(step, x, dynamic=True)
    assert "?x" in module.text
    other = torch.randn(other_shape)
    results, is_valid = run(module, [other])
    assert is_valid
    torch.testing.assert_close(results, list(step(other)), rtol=1e-4, atol=1e-4)


def gives_tensors(text):
    outcome = operator_samples.outcome(torch, text)
    return not isinstance(outcome, str) and all(
        name not in ("int", "float", "bool") or shape for name, shape, _ in outcome
    )


@pytest.mark.parametrize("text", list(filter(gives_tensors, SAMPLES[::130])))
def test_operator_samples_with_symbolic_sizes(text):
    expected = operator_samples.outcome(torch, text)
    sample = operator_samples.Sample(torch, text, torch.float32)
    sample.evaluate()

    def results_and_gradients(*inputs):
        sample.inputs = list(inputs)
        results = sample.evaluate()
        return results + sample.gradients(results)

    try:
        module = torch.xla.stablehlo(results_and_gradients, *sample.inputs, dynamic=True)
    except NotImplementedError as error:
        pytest.skip(str(error))
    results, is_valid = run(module)
    got = [operator_samples.described(torch, each) for each in results]
    assert is_valid
    assert operator_samples.difference(got, expected, operator_samples.tolerance_of(text, "float32")) is None


def test_a_training_step_gives_the_new_weights_and_optimizer_state():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(9, 6), nn.LayerNorm(6), nn.Linear(6, 9))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)

    def step(ids, targets):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids), targets)
        loss.backward()
        optimizer.step()
        return loss

    step(torch.arange(4), torch.arange(4))
    module = torch.xla.stablehlo(step, torch.arange(5), torch.arange(5), dynamic=True)
    state = [each[name] for each in optimizer.state.values() for name in ("exp_avg", "exp_avg_sq")]
    assert {id(module.tensors[place]) for place in module.updated} == set(
        map(id, [*model.parameters(), *state])
    )

    # The third step, at another size and rate.
    batch, optimizer.param_groups[0]["lr"] = [torch.randint(9, (7,)), torch.randint(9, (7,))], 0.03
    assert [value for name, value in module.numbers if name == "step"] == [1] * 5
    numbers = {"step": 2, "lr": 0.03}
    (loss, *updated), is_valid = run(module, batch, **numbers)
    assert is_valid
    torch.testing.assert_close(loss, step(*batch))
    torch.testing.assert_close(updated, [module.tensors[place].detach() for place in module.updated])

    before = copy.deepcopy([module.tensors[place].detach() for place in module.updated])
    (_, *updated), is_valid = run(module, [batch[0] + 9, batch[1]], **numbers)
    assert not is_valid
    torch.testing.assert_close(updated, before, rtol=0, atol=0)


def test_sizes_are_fixed_by_default():
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)
    module = torch.xla.stablehlo(layer, x)
    assert "?" not in module.text and module.numbers == module.updated == []
    assert list(map(id, module.tensors)) == [id(x), id(layer.weight), id(layer.bias)]
    torch.testing.assert_close(run(module), ([layer(x).detach()], True))


def test_numbers_are_parameters_and_guards_are_reported():
    def pick(x, row, scale):
        return x[row] * (scale**2 // 0.5) if x.size(0) > 2 else x

    module = torch.xla.stablehlo(pick, torch.randn(4, 3), 1, 0.5, dynamic=True)
    assert module.numbers == [("row", 1), ("scale", 0.5)]
    x = torch.randn(6, 2)
    torch.testing.assert_close(run(module, [x], row=5, scale=1.5), ([x[5] * 4], True))
    assert not run(module, [x], row=6)[1]
    assert not run(module, [x[:2]])[1]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x * x.sum().item(), NotImplementedError, "does not run as one graph"),
        (torch.linalg.inv, NotImplementedError, "StableHLO has no form of"),
        (lambda x: "text", TypeError, "must return tensors, not str"),
        (lambda x: x @ x[:1], RuntimeError, "cannot multiply"),
        (3, TypeError, "expected a function"),
    ],
)
def test_refusals(function, error, message):
    with pytest.raises(error, match=message):
        torch.xla.stablehlo(function, torch.eye(2))
    assert "stablehlo.negate" in torch.xla.stablehlo(torch.neg, torch.eye(2)).text


def test_arguments_must_not_share_memory():
    x = torch.ones(4)
    with pytest.raises(ValueError, match="share memory"):
        torch.xla.stablehlo(torch.add, x[:2], x[2:])
