"""`jit`: one trace serves many calls, and each gives what the Python would."""

import collections
import copy
import dataclasses
import gc
import threading
import warnings
import weakref

import pytest
from counted import Counted, assert_same
from interpreter import fails_on_pypy

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.compiler.RecompileWarning")


def test_one_trace_serves_every_size_offset_and_number():
    fast = Counted(lambda x, start, scale: (x[:, start:] * scale).tanh().sum(1) / (x.shape[0] + 1))
    for rows, columns, start in ((3, 5, 1), (1, 1, 0), (0, 4, 2), (7, 300, 299), (2, 6, 9)):
        fast.check(torch.rand(rows + 1, columns)[1:], start, 0.5 + rows)
    assert fast.traces == 1


@pytest.mark.parametrize("first", [0, 1, 4])
def test_the_first_size_is_not_special(first):
    model = nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 2))
    fast = Counted(lambda x: (model(x) - x.sum(1, keepdim=True)).softmax(-1))
    with torch.no_grad():
        for rows in (first, 0, 1, 2, 4, 33):
            fast.check(torch.randn(rows, 4))
    assert fast.traces == 1


def test_attention_with_a_cache_is_traced_once():
    qkv, keys, values = nn.Linear(8, 24), torch.zeros(1, 2, 16, 4), torch.zeros(1, 2, 16, 4)

    def decode(x, position):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, 2, 4).transpose(1, 2) for part in qkv(x).split(width, dim=2))
        keys[:, :, position : position + length], values[:, :, position : position + length] = k, v
        seen = position + length
        attended = F.scaled_dot_product_attention(q, keys[:, :, :seen], values[:, :, :seen])
        return attended.transpose(1, 2).reshape(batch, length, width)

    fast = Counted(decode)
    with torch.no_grad():
        for position, length in ((0, 3), (3, 1), (4, 1), (5, 2), (7, 1)):
            fast.check(torch.randn(1, length, 8), position)
    assert fast.traces == 1


def test_a_branch_on_a_size_is_a_guard_with_its_line():
    def by_size(x):
        if x.shape[0] > 4:
            return x + 1
        return x - 1

    fast = Counted(by_size)
    for size in (2, 3, 9, 4, 5, 0):
        fast.check(torch.rand(size))
    assert fast.traces == 2
    last = torch.compiler.recompiles()[-1]
    assert "x.shape[0] <= 4" in last.reason
    assert last.source.line == by_size.__code__.co_firstlineno + 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.rand(3, 4).double(),
        lambda: torch.rand(4, 3).t(),
        lambda: torch.rand(3, 8)[:, ::2],
        lambda: torch.rand(4).expand(3, 4),
        lambda: torch.rand(2, 3, 4),
        lambda: torch.rand(3, 4, requires_grad=True),
    ],
)
def test_dtype_rank_and_layout_are_guards(make):
    fast = Counted(lambda x: (x * 2).reshape(-1)[1:] + x.flatten()[:-1])
    for x in (torch.rand(3, 4), make(), make(), torch.rand(2, 5)):
        fast.check(x)
    assert fast.traces == 2


def test_channels_last_results_keep_their_layout():
    conv = nn.Conv2d(3, 5, 3, padding=1)
    fast = Counted(lambda x: conv(x).relu())
    with torch.no_grad():
        for batch, side in ((2, 6), (3, 9), (1, 4)):
            x = torch.rand(batch, 3, side, side).contiguous(memory_format=torch.channels_last)
            assert fast.check(x).is_contiguous(memory_format=torch.channels_last)
    assert fast.traces == 1


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Batch:
    pixels: torch.Tensor
    weight: float


def test_nested_arguments_and_results():
    def nested(pair, batch, *, options):
        total = pair.left + pair.right[0] * batch.pixels * batch.weight
        return {
            "pair": Pair(total, [total.shape, options["name"]]),
            "max": total.max(0),
            "n": total.numel() / 2,
        }

    fast = Counted(nested)
    for size, name in ((2, "a"), (5, "a"), (3, "b"), (4, "a")):
        x = torch.rand(size)
        arguments = Pair(x, [x + 1]), Batch(x * 2, size / 4)
        got, want = fast(*arguments, options={"name": name}), nested(*arguments, options={"name": name})
        assert_same(got["pair"].left, want["pair"].left)
        assert got["pair"].right == want["pair"].right
        assert got["max"].indices == want["max"].indices
        assert (got["n"], type(got["n"])) == (want["n"], float)
    assert fast.traces == 2


def test_numpy_scalars_are_run_time_inputs():
    numpy = pytest.importorskip("numpy")
    fast = Counted(lambda x, count, scale: x[:count] * scale)
    for count in range(4):
        fast.check(torch.rand(5), numpy.int64(count), numpy.float32(count / 2))
    assert fast.traces == 1
    with pytest.raises(TypeError, match="x is a NumPy array"):
        fast(numpy.ones(2), 1, 1.0)


def test_captured_tensors_are_read_live():
    weight = torch.ones(3)
    fast = Counted(lambda x: x * weight.detach())
    fast.check(torch.rand(3))
    weight.add_(1)
    fast.check(torch.rand(3))
    weight.data = torch.rand(3)
    fast.check(torch.rand(3))
    assert fast.traces == 1
    weight.data = torch.rand(2, 3).double()
    fast.check(torch.rand(3))


def test_an_argument_is_not_confused_with_a_captured_tensor():
    weight = torch.rand(3)
    fast = Counted(lambda x: x * 2 + weight)
    for x in (weight, torch.rand(3), weight):
        fast.check(x)


def test_writes_respect_aliasing_among_inputs():
    def update(a, b):
        a.add_(1)
        return a * b

    fast = Counted(update)
    for pick in (
        lambda x: (x[:3], x[3:]),
        lambda x: (x[:3], x[1:4]),
        lambda x: (x, x),
        lambda x: (x, x + 0),
    ) * 2:
        ours, theirs = torch.arange(6.0), torch.arange(6.0)
        assert_same((fast(*pick(ours)), ours), (update(*pick(theirs)), theirs))
    assert fast.traces == 3


def test_results_alias_as_in_eager_mode():
    fast = Counted(lambda x: (x, x[1:], (y := x * 2), y, y.t()[0], torch.tensor([1.0, 2.0])))
    for rows in (2, 3, 4):
        x = torch.rand(rows, 2)
        same, view, doubled, again, column, constant = fast.check(x)
        assert same is x
        assert doubled is again
        for tensor in (view, column, constant):
            tensor.zero_()
        assert not x[1:].any()
        assert not doubled[:, 0].any()
    assert fast.traces == 1


def test_creation_takes_symbolic_sizes_and_numbers():
    def made(x, value):
        n = x.shape[0]
        filled = torch.empty(n, 2)
        filled[:] = value
        like = torch.full_like(x, value), torch.tensor([n, 7]), torch.tensor([value, x.sum()])
        return (
            torch.arange(n),
            torch.arange(1, 2 * n + 1, 2),
            torch.eye(n),
            torch.ones(n, n).tril(),
            filled,
            like,
        )

    fast = Counted(made)
    for size in (3, 5, 2, 1):
        fast.check(torch.rand(size), size * 1.5)
    assert fast.traces == 1


def test_random_numbers_follow_the_eager_stream():
    generator = torch.Generator()

    def noisy(x):
        drawn = torch.randn_like(x) + torch.rand(x.shape[0], generator=generator)
        return (
            F.dropout(x, 0.5) + drawn,
            torch.randperm(x.shape[0]),
            torch.randint(0, x.shape[0], (2,)),
            torch.multinomial(x, 3, True),
            x.bernoulli(0.5),
        )

    fast = Counted(noisy)

    def run(function):
        torch.manual_seed(1)
        generator.manual_seed(2)
        return [function(torch.ones(size)) for size in (20, 20, 3, 40)], torch.rand(1)

    assert_same(run(fast), run(noisy))
    assert fast.traces == 1


def test_seeding_inside_is_replayed():
    def seeded(seed):
        torch.manual_seed(3)
        return torch.rand(2) + seed

    fast = Counted(seeded)
    for seed in range(3):
        fast.check(seed)
    assert fast.traces == 1


def test_modules_are_live():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    twin, fast, x = copy.deepcopy(model), torch.jit(model), torch.rand(4, 3)
    for change in (
        lambda m: None,
        lambda m: None,
        lambda m: m.eval(),
        lambda m: m.train(),
        lambda m: setattr(m[0], "bias", nn.Parameter(torch.ones(3))),
        lambda m: m[0].register_forward_hook(lambda module, args, result: result.exp()),
        lambda m: m.eval(),
    ):
        change(model)
        change(twin)
        assert_same((fast(x), dict(model.state_dict())), (twin(x), dict(twin.state_dict())))
    assert_same(copy.deepcopy(fast)(x), twin(x))


def test_a_mode_set_inside_is_replayed():
    model = nn.Dropout(1.0)

    def evaluate(x):
        model.eval()
        return model(x)

    fast = torch.jit(evaluate)
    for _ in range(3):
        model.train()
        assert fast(torch.ones(2)).tolist() == [1, 1]
        assert not model.training


def test_a_bad_index_raises_and_skips_later_writes():
    table, total = torch.rand(4), torch.zeros(())
    fast = torch.jit(lambda index: total.add_(table[index].sum()))
    fast(torch.tensor([0, 1]))
    before = total.clone()
    with pytest.raises(IndexError, match="7"):
        fast(torch.tensor([7]))
    assert total == before


def test_a_shape_error_is_raised_as_in_eager_mode():
    fast = Counted(lambda a, b: a + b)
    fast.check(torch.rand(3), torch.rand(3))
    with pytest.raises(RuntimeError, match="do not broadcast"):
        fast(torch.rand(3), torch.rand(4))
    fast.check(torch.rand(3), torch.rand(1))


def test_state_made_by_the_first_call_is_traced_again():
    cache = {}

    def cached(x):
        if "table" not in cache:
            cache["table"] = torch.arange(3.0) * 2
        return x + cache["table"]

    fast = Counted(cached)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(5):
            fast.check(torch.rand(3))
    assert fast.traces == 2


def test_state_made_by_every_call_stays_right_and_warns():
    holder = {"total": torch.zeros(2)}

    @torch.jit
    def accumulate_in_a_dict(x):
        holder["total"] = holder["total"] + x

    with pytest.warns(torch.compiler.RecompileWarning, match="kept a tensor"):
        for _ in range(12):
            accumulate_in_a_dict(torch.ones(2))
    assert holder["total"].tolist() == [12, 12]


def test_what_cannot_be_replayed_is_refused():
    with pytest.raises(RuntimeError, match=r"numpy\(\).*test_replay.py"):
        torch.jit(lambda x: (x + 1).data_ptr())(torch.ones(2))
    with pytest.raises(NotImplementedError, match="changes its argument items"):
        torch.jit(lambda items: items.append(1))([torch.ones(1)])
    nested = []
    nested.append(nested)
    with pytest.raises(ValueError, match="nested"):
        torch.jit(lambda items: 1)(nested)
    with pytest.raises(TypeError, match="expected a function"):
        torch.jit(3)
    assert (torch.ones(2) + 1).tolist() == [2, 2]
    assert "training" not in vars(nn.Module)


def test_static_sizes():
    fast = Counted(lambda x, n: x * n, dynamic=False)
    for size, n in ((2, 1), (2, 1), (3, 1), (3, 2)):
        fast.check(torch.rand(size), n)
    assert fast.traces == 3


def test_jit_compile_and_transforms_nest():
    inner = torch.jit(lambda x: x.sin() * x)
    x = torch.rand(4)
    want = torch.func.vmap(torch.func.grad(torch.func.grad(lambda x: x.sin() * x)))(x)
    assert_same(torch.func.vmap(torch.func.grad(torch.func.grad(inner)))(x), want)
    outer = Counted(torch.func.vmap(torch.func.grad(torch.compile(inner))))
    for size in (3, 5, 1):
        outer.check(torch.rand(size))
    assert outer.traces == 1
    assert_same(torch.compile(lambda x: inner(x) + 1)(x), inner(x) + 1)


def test_complex_tensors_pass_in_and_out():
    fast = Counted(lambda z, angle: z * torch.polar(torch.ones_like(angle), angle))
    for size in (2, 5):
        fast.check(torch.randn(size, dtype=torch.complex64), torch.rand(size))
    assert fast.traces == 1


def test_autocast_is_a_guard():
    fast, x = Counted(lambda a: a @ a), torch.rand(3, 3)
    fast.check(x)
    with torch.autocast("cpu"):
        assert fast.check(x).dtype == torch.bfloat16


def test_a_long_call_is_replayed_in_parts():
    def long(x):
        for _ in range(9000):
            x = x[:].neg() + 1
        return x

    fast = Counted(long)
    for size in (2, 3):
        assert fast(torch.zeros(size)).tolist() == [0] * size
    assert fast.traces == 1


def test_threads_trace_and_replay_together(monkeypatch):
    monkeypatch.setattr("rushlight._jit.function._LONGEST_WAIT_SECONDS", 300)  # However slow the others are.
    weight, failures = torch.rand(4), []

    def work(seed):
        fast = Counted(lambda x: sum((x * weight + step).sum(1) for step in range(150)))
        try:
            for rows in range(1, 6):
                fast.check(torch.full((rows, 4), float(seed)))
            assert fast.traces == 1
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_a_trace_may_wait_for_a_thread_that_needs_one(monkeypatch):
    monkeypatch.setattr("rushlight._jit.function._LONGEST_WAIT_SECONDS", 0.01)
    inner, found = torch.jit(lambda x: x + 1), []

    def outer(x):
        thread = threading.Thread(target=lambda: found.append(inner(torch.ones(1)).item()))
        doubled = x * 2
        thread.start()
        thread.join()
        return doubled + 1

    assert (torch.jit(outer)(torch.ones(1)).item(), found) == (3, [2])


@fails_on_pypy("PyPy collects no cycle that passes through an extension")
def test_a_module_that_holds_its_own_trace_is_freed():
    model = nn.Linear(2, 2)
    model.fast = torch.jit(model.forward)
    model.again = torch.jit(lambda x, model=model: model(x))
    model.fast(torch.ones(2)), model.again(torch.ones(2))
    gone = weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


class Settings:
    scale = 2.0


def test_checking_catches_frozen_state():
    settings, total = Settings(), torch.zeros(2)
    settings.scale = 2.0
    scaled = torch.jit(lambda x: x * settings.scale + torch.rand(2), check=True)
    added = torch.jit(lambda x: (total.add_(x * settings.scale), None)[1], check=True)
    for _ in range(3):
        scaled(torch.ones(2)), added(torch.ones(2))
    assert total.tolist() == [6, 6]
    settings.scale = 3.0
    with pytest.raises(torch.StaleTraceError, match=r"the result holds.*settings\.scale from 2\.0 to 3\.0"):
        scaled(torch.ones(2))
    with pytest.raises(torch.StaleTraceError, match=r"that the call changes holds 9\.0"):
        added(torch.ones(2))


def test_explain_shows_a_trace():
    def doubled_if_long(x):
        return x * 2 if x.shape[0] > 2 else x

    text = str(torch.explain(torch.jit(doubled_if_long))(torch.rand(3)))
    assert "x.shape[0] >= 3" in text
    assert "mul" in text


@pytest.mark.parametrize("first", [(1, 2, 3), (2, 1, 3), (2, 3, 1), (1, 1, 4), (0, 2, 3)])
@pytest.mark.parametrize("view", [lambda x: x.permute(2, 0, 1), lambda x: x[..., 1:].transpose(0, 1)])
def test_a_small_first_size_does_not_decide_the_layout_at_others(first, view):
    def function(x):
        result = view(x) * 2
        result.reshape(-1).add_(1)  # This reaches the result only if it is contiguous.
        return result, view(x).clone()

    jitted, x = torch.jit(function), torch.arange(24.0).view(2, 3, 4)
    jitted(torch.ones(first))
    torch.testing.assert_close(jitted(x), function(x), check_stride=True)
