"""What `export` promises: the module's results at every size in range, and a clear refusal of the rest."""

import collections
import copy
import dataclasses
import io
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import export_samples
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim, InputError
from rushlight.testing import assert_close

BATCH, LENGTH = Dim("batch", min=1, max=64), Dim("length", min=1, max=40)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


def exported(function, *args, shapes=None, **kwargs):
    return reloaded(torch.export.export(function, args, kwargs, dynamic_shapes=shapes)).module()


def raises(kind, words):
    return pytest.raises(kind, match=re.escape(words))


def trace_count(program):
    return len(re.findall("^trace", str(program), re.MULTILINE))


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(8, 6, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.layer(x)


class Convolutional(nn.Sequential):
    def __init__(self):
        layers = nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))

    def forward(self, x):
        return super().forward(x[:, None])


MODELS = {
    "mlp": lambda: nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Dropout(), nn.LayerNorm(16)),
    "transformer": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2),
    "convolutional": Convolutional,
    "lstm": lambda: Recurrent(nn.LSTM),
    "gru": lambda: Recurrent(nn.GRU),
}


@pytest.mark.parametrize("example", [(1, 1), (3, 3), (8, 5)])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_one_file_serves_every_size_in_range(make, example):
    model = make().eval()
    module = exported(model, torch.randn(*example, 8), shapes=[{0: BATCH, 1: LENGTH}])
    for size in [(1, 1), (1, 7), (5, 1), (2, 2), (8, 8), (64, 3), (3, 40)]:
        x = torch.randn(*size, 8)
        assert_close(module(x), model(x))


def test_python_runs_once_and_other_sizes_build_no_plan():
    calls = []

    def function(x):
        calls.append(torch.compiler.is_exporting())
        return (x * x.size(0)).softmax(1)

    module = exported(function, torch.ones(4, 3), shapes=[{0: Dim("rows", min=2)}])
    module(torch.ones(4, 3))
    before = torch.compiler.stats()["compiles"]
    assert [len(module(torch.ones(rows, 3))) for rows in (2, 9, 1000)] == [2, 9, 1000]
    assert torch.compiler.stats()["compiles"] == before
    assert calls == [True] and not torch.compiler.is_exporting()


@pytest.mark.parametrize("example", [3, 9])
def test_each_side_of_a_branch_on_a_size_is_traced(example):
    def function(x):
        return x + 1 if x.size(0) > 5 else x - 1

    program = torch.export(function, (torch.ones(example),), dynamic_shapes=[(Dim("n", min=1),)])
    assert trace_count(program) == 2
    assert [program.module()(torch.ones(n))[0].item() for n in (1, 5, 6, 500)] == [0, 0, 2, 2]


def test_a_path_that_cannot_be_exported_is_reported_and_refused():
    with pytest.warns(UserWarning, match="will refuse batch = 1: .* of output depends on the sizes"):
        module = exported(lambda x: x if x.size(0) > 1 else x[0], torch.ones(3), shapes=[[BATCH]])
    with raises(InputError, "requires x.shape[0] >= 2 (test_export.py:"):
        module(torch.ones(1))


def test_an_example_of_size_1_does_not_decide_the_layout_at_other_sizes():
    def function(x):
        return x.t().clone().as_strided((2,), (1,))

    x = torch.arange(6.0).view(3, 2)
    assert exported(function, x[:1], shapes=[{0: BATCH}])(x).tolist() == function(x).tolist() == [0, 1]


def test_empty_inputs_are_served_if_the_range_has_them():
    model = nn.Linear(3, 2)
    assert exported(model, torch.ones(4, 3), shapes=[{0: Dim("rows")}])(torch.ones(0, 3)).shape == (0, 2)


def test_derived_and_shared_sizes():
    half = Dim("half", min=1, max=8)
    module = exported(
        lambda a, b, c: a.view(-1, 2).sum(1) + b[1:] + c,
        *(torch.ones(size) for size in (6, 4, 3)),
        shapes={"a": [2 * half], "b": {0: half + 1}, "c": {-1: half}},
    )
    assert module(torch.ones(2), torch.ones(2), torch.ones(1)).tolist() == [4]
    with raises(InputError, "a.shape[0] is 5, but must be 2*half, where half is from 1 to 8"):
        module(torch.ones(5), torch.ones(4), torch.ones(3))
    with raises(
        InputError, "b.shape[0] is 5, but must be half + 1, and a.shape[0] makes half = 3 (it is from 1 to 8)"
    ):
        module(torch.ones(6), torch.ones(5), torch.ones(3))


@pytest.mark.parametrize("hint", [Dim.AUTO, Dim.DYNAMIC])
def test_sizes_with_no_name_follow_the_code(hint):
    model = nn.Bilinear(3, 3, 2)
    spec = (hint, Dim.AUTO)
    module = exported(model, torch.ones(4, 3), torch.ones(4, 3), shapes=[spec, spec])
    for rows in (1, 2, 7):
        assert_close(module(x := torch.randn(rows, 3), x), model(x, x))
    with raises(InputError, "does not serve input1.shape[0] = 2"):
        module(torch.ones(2, 3), torch.ones(5, 3))


def test_a_shapes_collection():
    shapes, x = torch.export.ShapesCollection(), torch.ones(2)
    shapes[x] = {0: BATCH}
    assert (
        exported(lambda items: items[0] * items[1], [x, torch.ones(())], shapes=shapes)(
            [torch.ones(5), x[0]]
        ).sum()
        == 5
    )


REFUSED_INPUTS = [
    (lambda: (torch.ones(65, 3),), "input.shape[0] is 65, but must be batch, which is from 1 to 64"),
    (lambda: (torch.ones(0, 3),), "input.shape[0] is 0, but must be batch, which is from 1 to 64"),
    (lambda: (torch.ones(2, 4),), "input.shape[1] is 4, but must be 3; to let it vary"),
    (lambda: (torch.ones(3),), "input has shape [3], but must have 2 dimensions"),
    (lambda: (torch.ones(2, 3).double(),), "input is float64, but must be float32"),
    (lambda: ([1.0, 2.0],), "input is a list of 2, but was a tensor"),
    (lambda: (), "exactly the arguments ['input']"),
    (lambda: (torch.ones(2, 3), 1), "exactly the arguments ['input']"),
]


@pytest.mark.parametrize(("make", "words"), REFUSED_INPUTS, ids=[words for _, words in REFUSED_INPUTS])
def test_a_broken_guard_is_named(make, words):
    module = exported(nn.Linear(3, 2), torch.ones(2, 3), shapes=[{0: BATCH}])
    with raises(InputError, words):
        module(*make())
    assert module(torch.ones(1, 3)).shape == (1, 2)


def rows(function, dim=BATCH, example=4):
    return lambda: torch.export(function, (torch.ones(example, 2),), dynamic_shapes=[{0: dim}])


def shaped(shapes):
    return lambda: torch.export(lambda x, y=2: x * y, (torch.ones(4, 2), 3), dynamic_shapes=shapes)


def with_gradient(x):
    with torch.enable_grad():
        y = x.clone().requires_grad_()
        return torch.autograd.grad(y.sin().sum(), y)


def into_numpy(x):
    import numpy as np

    return torch.from_numpy(np.zeros(2, np.float32)).add_(x[0])


TABLE, KEPT = torch.ones(50, 2), []
MISTAKES = [
    (rows(lambda x: x * len(x)), RuntimeError, "batch is to be from 1 to 64, but cannot be 5"),
    (rows(lambda x: x * len(x), example=64), RuntimeError, "x.shape[0] == 64 (test_export.py:"),
    (rows(lambda x: x + TABLE[: x.size(0)]), RuntimeError, "Give it max=50"),
    (rows(lambda x: x.view(2, 2, -1)), RuntimeError, "derive it as in 2 * n"),
    (rows(lambda x: x + TABLE[:4], Dim.DYNAMIC), RuntimeError, "Use Dim.AUTO"),
    (rows(lambda x: x, example=65), RuntimeError, "makes batch = 65, but it must be from 1 to 64"),
    (rows(lambda x: x, 2 * BATCH, 5), RuntimeError, "which 2*batch cannot be"),
    (rows(lambda x: x if x.sum() > 0 else -x), torch.GuardOnDataDependentSymNode, "torch.cond"),
    (rows(lambda x: KEPT.append(x + 1)), NotImplementedError, "the module kept a tensor"),
    (rows(lambda x: object()), NotImplementedError, "output is a object that a file cannot hold"),
    (rows(lambda x: x * 1j), NotImplementedError, "output is complex"),
    (rows(torch.poisson), NotImplementedError, "poisson"),
    (rows(with_gradient), NotImplementedError, "backward pass"),
    (rows(into_numpy), NotImplementedError, "NumPy"),
    (shaped({"z": None}), RuntimeError, "must follow the arguments ['x', 'y']"),
    (shaped([{2: BATCH}, None]), RuntimeError, "x has 2 dimensions"),
    (shaped([(BATCH, BATCH), None]), RuntimeError, "makes batch = 2, but an earlier dimension makes it 4"),
    (shaped([None, Dim.DYNAMIC]), NotImplementedError, "y is no tensor"),
    (lambda: torch.export(nn.ReLU(), torch.ones(1)), TypeError, "as in (x,)"),
    (lambda: torch.export(nn.ReLU(), ()), TypeError, "do not suit the module"),
    (lambda: torch.export(nn.ReLU(), (torch.ones(1, device="meta"),)), NotImplementedError, "real values"),
    (rows(nn.LazyLinear(2)), RuntimeError, "call the lazy module once"),
    (lambda: torch.compile(rows(abs))(), RuntimeError, "inside compile"),
    (lambda: rows(torch.abs)()(1), RuntimeError, "module()"),
    (lambda: rows(torch.abs)().graph, NotImplementedError, "ExportedProgram.graph"),
    (lambda: Dim("a", min=3, max=2), ValueError, "min=3 and max=2"),
    (lambda: BATCH - 2, ValueError, "may be negative"),
    (lambda: BATCH * LENGTH, NotImplementedError, "positive int"),
]


@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES, ids=[words for *_, words in MISTAKES])
def test_what_cannot_be_exported_is_explained(mistake, kind, words):
    with raises(kind, words):
        mistake()
    assert exported(lambda x: x + 1, torch.ones(1))(torch.ones(1)) == 2


def test_a_collective_is_refused_by_name(python):
    done = python(
        "-c",
        "import rushlight as r, rushlight.distributed as dist\n"
        "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)\n"
        "r.export(lambda x: (dist.all_reduce(x), x)[1], (r.ones(2),))",
    )
    assert "calls _start_collective, which cannot be exported: it is a collective" in done.stderr


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Batch:
    values: torch.Tensor
    label: str


torch.export.register_dataclass(Batch)


def test_containers_numbers_and_keywords():
    def function(batch, *more, scale, table, **rest):
        total = batch.values * scale + more[0] + table["a"][1] + rest["last"]
        return {
            "pair": Pair(total, None),
            "rows": total.size(0),
            3: [total.sum().item(), Batch(total, "out")],
        }

    def call(function, size, scale=2.5):
        x, one = torch.arange(size * 1.0), torch.ones(())
        return function(Batch(x, "in"), x, last=one, table={"b": torch.int8, "a": (None, one)}, scale=scale)

    program = call(
        lambda *args, **kwargs: torch.export(
            function, args, kwargs, dynamic_shapes={"batch": {"values": [BATCH]}, "more": ([BATCH],)}
        ),
        3,
    )
    assert program.input_names == ("batch.values", "more[0]", "table.a[1]", "last")
    assert program.output_names == ("pair.left", "rows", "output[3][0]", "output[3][1].values")
    assert repr(call(reloaded(program).module(), 5)) == repr(call(function, 5))
    with raises(InputError, "scale is 3, but was 2.5 when it was exported"):
        call(program.module(), 5, scale=3)


def test_a_class_that_is_not_known_comes_back_as_a_dict(tmp_path, python):
    torch.export.save(torch.export(lambda x: Batch(x + 1, "out"), (torch.ones(1),)), tmp_path / "file")
    done = python("-c", "import rushlight as r; print(r.export.load('file').module()(r.ones(1)))")
    assert done.stdout == "{'values': tensor([2.]), 'label': 'out'}\n", done.stderr


def test_inputs_may_have_any_layout_and_outputs_are_their_own():
    module = exported(lambda x: (x, x, x.t()), torch.ones(3, 2).t())
    for x in (torch.randn(3, 2).t(), torch.randn(4, 6)[1::2, ::2], torch.randn(1, 3).expand(2, 3)):
        first, second, third = module(x)
        first += 1
        assert torch.equal(second, x) and torch.equal(third, x.t()) and torch.equal(first, x + 1)


def test_writes_to_an_input_reach_the_caller():
    example = torch.zeros(3)
    module = exported(lambda x, y: x.add_(y).sum() + y, example, torch.ones(3))
    grid = torch.zeros(3, 2)
    assert module(grid[:, 1], torch.ones(3)).tolist() == [4, 4, 4]
    assert grid.tolist() == [[0, 1]] * 3 and example.tolist() == [0, 0, 0]
    with raises(InputError, "shares memory"):
        module(example, example)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.previous = nn.BatchNorm1d(2), torch.zeros(2)
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x):
        self.steps = self.steps + 1
        result, self.previous = self.norm(x) + self.previous * self.steps, x.mean(0)
        return result


def test_state_carries_over_and_exporting_leaves_it_alone():
    model = Stateful()
    before = copy.deepcopy(model.state_dict())
    module = exported(model, torch.randn(4, 2), shapes=[{0: BATCH}])
    assert_close(model.state_dict(), before)
    for size in (3, 5, 2):
        assert_close(module(x := torch.randn(size, 2)), model(x))
    assert_close(dict(module.state_dict()), dict(model.state_dict()))
    with raises(
        InputError, "does not serve batch = 1 (it is from 1 to 64): the code that was traced requires"
    ):
        module(torch.ones(1, 2))


def test_other_assignments_are_dropped_with_a_warning():
    class Remembering(nn.Module):
        def forward(self, x):
            self.latest = x.relu()
            return self.latest

    model = Remembering()
    with pytest.warns(UserWarning, match="assigns latest"):
        assert exported(model, torch.ones(1))(-torch.ones(1)) == 0
    assert not hasattr(model, "latest")


def test_weights_are_read_in_each_call():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    program = torch.export(model, (torch.ones(2),))
    module, loaded = program.module(), reloaded(program).module()
    assert list(program.state_dict) == ["0.weight", "1.weight"] and len(list(loaded.parameters())) == 1
    nn.init.ones_(model[0].weight)
    assert module(torch.ones(2)).tolist() == [4, 4] != loaded(torch.ones(2)).tolist()
    twin = copy.deepcopy(loaded)
    loaded.load_state_dict(model.state_dict())
    assert loaded.to("cpu")(torch.ones(2)).tolist() == [4, 4] != twin(torch.ones(2)).tolist()
    loaded.get_submodule("1").weight = nn.Parameter(torch.ones(2, 2))
    with raises(InputError, "1.weight no longer lies in memory as it did"):
        loaded(torch.ones(2))
    with raises(NotImplementedError, "cannot change its dtypes"):
        module.half()
    with raises(NotImplementedError, "call eval() before export"):
        module.eval()


def test_gradients_are_refused_not_lost():
    module = exported(nn.Linear(2, 1), torch.ones(2))
    with raises(NotImplementedError, "gradients through an exported program"):
        module(torch.ones(2)).backward()
    with torch.no_grad():
        assert not module(torch.ones(2)).requires_grad


def test_inside_compile_and_jit():
    module = exported(lambda x: x.mul_(2) + 1, torch.ones(2))
    x = torch.ones(2)
    assert [y.tolist() for y in torch.compile(lambda: (x + 5, module(x), module(x + 1) * 2))()] == [
        [6, 6],
        [3, 3],
        [14, 14],
    ]
    with raises(NotImplementedError, "cannot trace an exported program"):
        torch.jit(module)(x)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [torch.compile, torch.jit])
def test_a_compiled_module_exports(wrap):
    layer = nn.Linear(2, 2)
    assert_close(exported(wrap(layer), x := torch.ones(2))(x), layer(x))


def test_checks_on_data_are_kept():
    module = exported(nn.Embedding(4, 2), torch.tensor([1]))
    with raises(IndexError, "9"):
        module(torch.tensor([9]))
    assert module(torch.tensor([3])).shape == (1, 2)


def test_random_numbers_follow_the_seed():
    module = exported(lambda x: (nn.functional.dropout(x), torch.randn_like(x)), torch.ones(4000))
    draws = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        draws.append(torch.stack(module(torch.ones(4000))))
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])
    assert_close(
        torch.stack([draws[0].mean(1), draws[0].std(1)]), torch.tensor([[1.0, 0], [1, 1]]), atol=0.07, rtol=0
    )


def test_autocast_is_kept():
    model = nn.Linear(8, 4)
    with torch.autocast("cpu"):
        module, expected = exported(model, x := torch.randn(3, 8)), model(x)
    assert_close(module(x), expected)


def test_threads_share_a_module_while_others_train():
    model = export_samples.encoder(torch)
    module = torch.export.load(export_samples.RECORDED / "encoder-1.rush").module()
    inputs = [export_samples.token_ids(torch, 1 + n % 5, 2 + 2 * (n % 7)) for n in range(35)]
    expected = [model(ids) for ids in inputs]
    layer = nn.Linear(4, 4)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(module, inputs * 8)
        for size in range(1, 50):
            torch.compile(layer)(torch.ones(size, 4)).sum().backward()
        assert_close(list(results), expected * 8)


def test_a_call_lets_other_threads_run():
    """The loop ends only when another thread, running Python meanwhile, sets the flag."""
    module = exported(
        lambda flags: torch.while_loop(
            lambda n: flags.copy_(flags | FIRST).sum() < 2, lambda n: (n + 1,), (torch.tensor(0),)
        ),
        torch.ones(2, dtype=torch.bool),
    )
    flags = torch.zeros(2, dtype=torch.bool)
    shared = flags.numpy()
    thread = threading.Thread(target=module, args=(flags,))
    thread.start()
    while thread.is_alive():
        shared[1] = shared[0]
    assert shared.all()


FIRST = torch.tensor([True, False])


def test_python_may_exit_while_a_daemon_thread_is_in_a_call(python):
    done = python(
        "-c",
        "import threading, rushlight as r\n"
        "module, has_run = r.export(r.relu, (x := r.ones(9),)).module(), threading.Event()\n"
        "def serve():\n"
        "    while True: module(x), has_run.set()\n"
        "for _ in range(4): threading.Thread(target=serve, daemon=True).start()\n"
        "has_run.wait()",
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_calls_with_state_take_turns():
    module = torch.export.load(export_samples.RECORDED / "counter-1.rush").module()
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda _: module(torch.tensor([1, 0]))[0].item(), range(200)))
    assert sorted(totals) == list(range(101, 301))
