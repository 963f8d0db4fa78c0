"""What the backend promises besides numbers: memory, layouts, threads, reports and errors."""

import contextlib
import copy
import io
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch.nn.functional as F
from checking import assert_agree, backend_stats, run_cases
from torch import nn
from torch.utils.checkpoint import checkpoint

import rushlight

CASES = {}


def case(function):
    CASES[function.__name__] = function


def compiled(function, **settings):
    return torch.compile(function, backend="rushlight", fullgraph=True, **settings)


def outcome(function, inputs):
    """The results, the inputs afterwards, and their gradients."""
    inputs = copy.deepcopy(inputs)
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    if losses := [each.float().sin().sum() for each in results if each.requires_grad]:
        sum(losses).backward()
    return results, inputs, [getattr(each, "grad", None) for each in inputs]


def check(function, *calls, leaves=(), **settings):
    """`leaves` names the operators that must be reported, and no others may be."""
    ours, before = compiled(function, **settings), backend_stats()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for inputs in calls:
            got, want = outcome(ours, inputs), outcome(function, inputs)
            assert_agree(got, want)
            assert [each.stride() for each in got[0]] == [each.stride() for each in want[0]]
    after = backend_stats()
    assert after["operators"] > before["operators"]
    assert set(after["fallbacks"]) - set(before["fallbacks"]) == set(leaves), after
    assert all(sum(name in str(each.message) for each in caught) == 1 for name in leaves)


def leaf(*size, **options):
    return torch.randn(size, requires_grad=True, **options)


@contextlib.contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


@case
def copies_no_input_or_result():
    x = torch.randn(512, 1024)
    for function, result_bytes in (lambda x: x.t()[::2].exp().sum(), 0), (lambda x: x.t() * 2, x.nbytes):
        run = compiled(function)
        run(x)
        before = rushlight._C.memory_stats()
        result = run(x)
        after = rushlight._C.memory_stats()
        assert result_bytes <= after["in_use"] - before["in_use"] < result_bytes + x.nbytes // 4
        assert after["total_allocated"] - before["total_allocated"] < result_bytes + x.nbytes // 4
        assert_agree(result, function(x))
        del result
        assert rushlight._C.memory_stats()["in_use"] == before["in_use"]


@case
def keeps_aliases_and_layouts():
    def views(x):
        y = x.cos()
        return x[1], y, y.t()[1:], y.clone(), (x + 1).expand(2, -1, -1)

    x = torch.randn(4, 6)
    of_input, y, of_result, separate, _ = compiled(views)(x)
    assert of_input.data_ptr() == x[1].data_ptr() and of_result.data_ptr() == y.t()[1:].data_ptr()
    assert separate.data_ptr() != y.data_ptr()
    check(views, [leaf(4, 6)], [torch.randn(6, 4).t()])
    image = torch.randn(2, 3, 5, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    check(lambda x, w: F.max_pool2d(F.conv2d(x, w).relu(), 2), [image, leaf(4, 3, 2, 2)])


@case
def writes_to_inputs():
    def swap_and_shift(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        a[1:, 1:] += a[:-1, :-1] * 2
        b[0] = 7
        return old, a.sum(0)

    check(swap_and_shift, [torch.randn(4, 5), torch.randn(4, 5)], [torch.randn(3, 8), torch.randn(8, 3).t()])

    def interleave(even, odd):
        even.add_(odd)
        return odd.mul_(2).sum()

    # It is traced on separate tensors, so only we can notice that these share their memory.
    run, x = compiled(interleave), torch.arange(8.0)
    run(torch.zeros(8)[::2], torch.zeros(8)[1::2])
    assert run(x[::2], x[1::2]) == 32 and x.tolist() == [1, 2, 5, 6, 9, 10, 13, 14]

    saved = torch.ones(3)
    loss = (leaf(3) * saved).sum()
    compiled(lambda x: x.add_(1))(saved)
    with raises(RuntimeError, "modified by an inplace operation"):
        loss.backward()


@case
def reads_memory_that_is_not_aligned():
    x = torch.frombuffer(bytearray(41), dtype=torch.float32, offset=1)
    assert compiled(lambda x: x.add_(2).sum())(x) == 20 and x.tolist() == [2] * 10


@case
def serves_every_size_with_one_plan():
    def attend(x, weight):
        batch, length, _ = x.shape
        heads = (x @ weight).view(batch, length, 2, 4).transpose(1, 2)
        y = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return y.transpose(1, 2).reshape(batch * length, 8)[length // 2 :] / length**0.5

    run, plans = compiled(attend, dynamic=True), []
    for size in (3, 5), (6, 9), (7, 30):
        inputs = [leaf(*size, 8), leaf(8, 8)]
        assert_agree(outcome(run, inputs), outcome(attend, inputs))
        plans.append(rushlight.compiler.stats()["compiles"])
    assert len(set(plans)) == 1, plans


@torch.library.custom_op("checks::halve", mutates_args=["x"])
def halve(x: torch.Tensor) -> None:
    x.div_(2)


@case
def leaves_what_it_lacks_to_pytorch():
    def inverse(x):
        return torch.linalg.matrix_exp(x.tanh().t() / 4).cos() + x.size(0)

    check(inverse, [leaf(3, 3)], [leaf(5, 5)], leaves=["aten.linalg_matrix_exp.default"])
    check(
        lambda x: torch.fft.rfft(x.exp()).abs() * 2,
        [torch.randn(3, 8)],
        leaves=["aten._fft_r2c.default", "aten.abs.default"],
    )
    assert "complex64" in backend_stats()["fallbacks"]["aten.abs.default"]
    check(
        lambda x: (x.t() + 1)[1:].as_strided((2, 2), (1, 3), 1).sin(),
        [torch.randn(4, 5)],
        leaves=["aten.as_strided.default"],
    )

    def custom(x):
        before = x + 1
        halve(x)
        return before * x

    check(custom, [torch.randn(4)], leaves=["auto_functionalized_v2"])
    check(
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1,
        [torch.rand(3)],
        [-torch.rand(3)],
        leaves=["cond"],
    )


@case
@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def follows_sizes_that_depend_on_data():
    def survivors(x):
        kept = x[(x > 0).nonzero()[:, 0]]
        return torch.cat([kept, kept]).exp() * x.max().item()

    check(survivors, [torch.randn(9)], [-torch.rand(9)], [torch.rand(9)], leaves=["aten.nonzero.default"])


@case
def trains_layers_in_each_dtype():
    model = nn.Sequential(
        nn.Conv2d(4, 6, 3, groups=2, bias=False), nn.BatchNorm2d(6), nn.SiLU(),
        nn.ConvTranspose2d(6, 4, 2, 2), nn.GroupNorm(2, 4), nn.Tanh(),
        nn.Upsample(scale_factor=2), nn.AvgPool2d(3), nn.Flatten(2), nn.LayerNorm(16),
    )  # fmt: skip
    names, values = zip(*model.double().state_dict(keep_vars=True).items())
    check(
        lambda x, *state: torch.func.functional_call(model, dict(zip(names, state)), x).square(),
        [leaf(3, 4, 5, 5, dtype=torch.float64), *values],
    )

    def mixed(x, weight):
        with torch.autocast("cpu"):
            return F.gelu(F.linear(x, weight)).softmax(-1)

    inputs = [leaf(5, 8), leaf(6, 8)]
    got, want = outcome(compiled(mixed), inputs), outcome(mixed, inputs)
    assert got[0][0].dtype == torch.bfloat16
    assert_agree(
        [got[0], [each.bfloat16() for each in got[2]]], [want[0], [each.bfloat16() for each in want[2]]]
    )


@case
def steps_an_optimizer():
    before = backend_stats()
    for foreach in (False, True):
        models = [nn.Linear(4, 3)]
        models.append(copy.deepcopy(models[0]))
        ours, theirs = (torch.optim.AdamW(model.parameters(), 0.1, foreach=foreach) for model in models)
        steps = torch.compile(ours.step, backend="rushlight"), theirs.step
        for x in torch.randn(3, 5, 4):
            for model, step in zip(models, steps):
                model(x).square().sum().backward()
                step()
        assert_agree(*(list(model.parameters()) for model in models))
    assert backend_stats()["operators"] > before["operators"]
    assert backend_stats()["fallbacks"] == before["fallbacks"], backend_stats()


@case
def draws_from_pytorchs_generator():
    def dropped(x):
        return F.dropout(x, 0.25), F.dropout(x, 0.25)

    run, x = compiled(dropped), torch.ones(200, 100, requires_grad=True)
    torch.manual_seed(1)
    first, second = run(x)
    assert abs((first == 0).float().mean() - 0.25) < 0.02 and abs(first.mean() - 1) < 0.03
    assert not first.equal(second) and not first.equal(run(x)[0])
    assert_agree(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(1)
    assert first.equal(run(x)[0])

    again = compiled(lambda x: checkpoint(lambda x: F.dropout(x).square(), x, use_reentrant=False))(x)
    assert_agree(torch.autograd.grad(again.sum(), x)[0], 2 * again)

    def noisy(x):
        return torch.rand_like(x) * F.dropout(x.exp(), 0.25) + torch.randn(100)

    results = []
    for function in (compiled(noisy, options={"fallback_random": True}), noisy):
        torch.manual_seed(2)
        results.append(function(x))
    assert_agree(*results)


@case
def runs_on_pytorchs_threads():
    def thread_names():
        return [(task / "comm").read_text().strip() for task in Path("/proc/self/task").iterdir()]

    run, x = compiled(lambda x: (x @ x).sin()), torch.randn(512, 512) / 16
    threads = torch.get_num_threads()
    rushlight.set_num_threads(3)  # So our own pool would start workers, if it were used.
    try:
        torch.set_num_threads(3)
        want = (x @ x).sin()
        assert_agree(run(x), want)
        assert "rushlight" not in thread_names()
        with ThreadPoolExecutor(3) as pool:
            assert_agree(list(pool.map(run, [x] * 12)), [want] * 12)
    finally:
        torch.set_num_threads(threads)


@case
def raises_clear_errors():
    run, table = compiled(lambda ids, table: F.embedding(ids, table) * 2), torch.randn(5, 3)
    for _ in range(2):  # Traced, and then replayed.
        with raises(IndexError, "index 7 is out of range"):
            run(torch.tensor([1, 7]), table)
        assert_agree(run(torch.tensor([1, 4]), table), table[[1, 4]] * 2)
    x = leaf(3, 2)
    for result in compiled(lambda x: ((y := (x + 1).reciprocal()), y[0]))(x):
        with raises(NotImplementedError, "refuses create_graph=True"):
            torch.autograd.grad(result.sum(), x, create_graph=True)
    with raises(RuntimeError, "has one option, 'fallback_random', and not ['max_autotune']"):
        compiled(torch.sin, options={"max_autotune": True})(table)


@case
def runs_the_manuals_examples():
    page = (Path(__file__).parents[2] / "docs" / "pytorch-backend.md").read_text()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {})
    assert re.findall(r"^# {(.*)}$", page, re.MULTILINE)[0] in printed.getvalue()


warnings.filterwarnings("ignore", "the rushlight backend leaves")
run_cases(CASES)
