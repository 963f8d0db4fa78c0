"""`explain` and the reasons for recompiles."""

import copy
import pickle
import threading
import warnings

import pytest

import rushlight as torch
from rushlight import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, width)

    def forward(self, x, shift):
        hidden = self.layer(x)
        return (hidden + shift).tanh() * 3


def branching(x):
    y = x.sin() + 1
    if y.sum().item() > 0:
        y = y.cos()
    return y * 2


def names(operators):
    return [operator.name for operator in operators]


def test_plans_breaks_and_lines():
    x = torch.ones(3)
    found = torch.explain(branching)(x)
    assert torch.allclose(found.result, branching(x))
    assert [names(plan.operators) for plan in found.plans] == [["sin", "add", "sum"], ["cos", "mul"]]
    (stop,) = found.breaks
    assert "item()" in stop.reason and stop.source.text == "if y.sum().item() > 0:"
    assert stop.source.file == __file__
    (kernel,) = found.plans[1].launches
    assert [operator.source.text for operator in kernel.operators] == ["y = y.cos()", "return y * 2"]
    assert (found.graph_count, found.graph_break_count, found.op_count) == (2, 1, 5)
    assert kernel.seconds > 0 and found.seconds > found.launch_seconds > 0
    for words in ("2 plans, 1 break", "fuses 2 operators", "y = y.cos()", "Python and recording"):
        assert words in str(found)


def test_a_cached_plan_has_this_calls_sizes_and_lines():
    torch.compile(lambda a: a.exp().neg().abs())(torch.ones(2))

    def other(x):
        first = x.exp()
        return first.neg().abs()

    before = torch.compiler.stats()["compiles"]
    (plan,) = torch.explain(other)(torch.ones(7)).plans
    assert plan.was_cached and torch.compiler.stats()["compiles"] == before
    assert plan.operators[0].text == "t1 = exp(x): float32[7]"
    assert plan.operators[0].source.text == "first = x.exp()"


@pytest.mark.parametrize("wrap", [lambda module: module, torch.compile])
def test_modules_are_told_in_their_own_names(wrap):
    found = torch.explain(wrap(Block(5)))(torch.ones(2, 5), shift=torch.ones(1, 5))
    assert found.function == "Block"
    assert "linear(x, layer.weight, layer.bias)" in found.plans[0].operators[0].text
    guards = {guard.text: guard for guard in found.guards}
    assert guards["x.size(1) == 5"].source.text == "hidden = self.layer(x)"
    assert guards["shift.size(0) == 1"].operator == "add"
    routine, kernel = found.plans[0].launches
    assert (routine.kind, routine.code, names(routine.operators)) == ("routine", "matmul", ["linear"])
    assert names(kernel.operators)[-3:] == ["add", "tanh", "mul"]


def test_a_training_step_runs_once():
    model = Block(3)
    twin = copy.deepcopy(model)

    def step(net):
        net(torch.ones(2, 3), 1).sum().backward()
        torch.optim.SGD(net.parameters(), lr=0.1).step()

    found = torch.explain(step)(model)
    step(twin)
    assert torch.allclose(model.layer.weight, twin.layer.weight)
    assert "tanh (backward)" in names(found.plans[0].operators)


def test_a_break_in_a_loop_is_counted():
    def loop(x):
        for _ in range(50):
            x = x + 1
            x.tolist()

    found = torch.explain(loop)(torch.ones(2))
    assert [plan.runs for plan in found.plans] == [50] and [one.count for one in found.breaks] == [50]


def test_shared_memory_is_named_as_a_cause():
    numpy = pytest.importorskip("numpy", reason="it shares the memory")
    (stop,) = torch.explain(lambda x: (x + 1) * 2)(torch.from_numpy(numpy.ones(2))).breaks
    assert "NumPy" in stop.reason


def test_other_threads_are_left_out():
    def starts_thread(x):
        thread = threading.Thread(target=torch.compile(branching), args=(torch.ones(2),))
        thread.start()
        thread.join()
        return x.floor()

    found = torch.explain(starts_thread)(torch.ones(2))
    assert [names(plan.operators) for plan in found.plans] == [["floor"]] and not found.breaks


def test_mistakes():
    assert torch._dynamo.explain is torch.explain
    with pytest.raises(TypeError, match="a function or a module"):
        torch.explain(3)
    with pytest.raises(RuntimeError, match="from outside"):
        torch.compile(torch.explain(abs))(1)
    with pytest.raises(ZeroDivisionError):
        torch.explain(lambda x: (x + 1, 1 / 0))(torch.ones(1))
    assert len(torch.explain(branching)(torch.ones(1)).plans) == 2
    assert "0 plans" in str(torch.explain(abs)(-1))


def varied(x, y, depth, dim=0, kept=None, bends=False):
    for _ in range(depth):  # A depth of its own keeps each test's plans out of the others' way.
        x = x.atan()
    total = x + y
    if kept is not None:
        kept.append(total)
    if bends:
        total = total.sin()
    return total.sum(dim)


ONES = torch.ones(3, 4)
CHANGES = [
    (
        {"y": torch.ones(1, 4)},
        "guard",
        "x.size(0) == y.size(0) of add failed: x.size(0) is 3, y.size(0) is 1",
        "total =",
    ),
    ({"bends": True}, "operator", "sin is called, where sum at test_explain.py:", "total = total.sin()"),
    ({"dim": 1}, "argument", "sum takes dim=1, where it took dim=0", "return total"),
    ({"y": ONES.double()}, "dtype", "y has dtype float64, and had float32", "total ="),
    ({"y": torch.ones(4)}, "rank", "y has shape [4], and had [3, 4]", "total ="),
    ({"x": torch.ones(4, 3).t()}, "layout", "x is not contiguous", "x = x.atan()"),
    ({"kept": []}, "liveness", "<result of add> is kept afterwards", "total ="),
    ({"y": ONES}, "operands", "x), where it took", "total ="),
    ({"y": 2}, "argument", "add takes other=<int>", "total ="),
]


@pytest.mark.parametrize(
    "index", range(len(CHANGES)), ids=[f"{row[1]}-{next(iter(row[0]))}" for row in CHANGES]
)
def test_a_recompile_has_a_reason_and_a_line(index):
    change, kind, reason, line = CHANGES[index]
    compiled, arguments = torch.compile(varied), {"x": ONES, "y": torch.ones(3, 4), "depth": index + 1}
    if kind == "liveness":  # On PyPy only a large record leaves any result out.
        arguments.update(x=torch.ones(3, 1 << 16), y=torch.ones(3, 1 << 16))
    before = torch.compiler.recompiles()
    for _ in range(20):
        compiled(**arguments)
    assert torch.compiler.recompiles() == before
    compiled(**{**arguments, **change})
    found = torch.compiler.recompiles()[-1]
    assert (found.function, found.kind) == ("varied", kind)
    assert reason in found.reason and found.source.text.startswith(line)


def test_fixed_sizes_and_new_breaks_are_reasons():
    fixed = torch.compile(lambda x: x.asin() - 1, dynamic=False)
    fixed(torch.zeros(3))
    (found,) = torch.explain(fixed)(torch.zeros(4)).recompiles
    assert found.reason.startswith("x.size(0) is 4, and was 3 before; dynamic=False")

    @torch.compile
    def longer(x, goes_on):
        x.acos().tolist()
        return x.tan().tan().tan() if goes_on else None

    longer(torch.zeros(1), False)
    longer(torch.zeros(1), True)
    assert torch.compiler.recompiles()[-1].kind == "break"


def test_repeated_recompiles_warn_once():
    @torch.compile
    def growing(x, count):
        for _ in range(count):
            x = x.sinh()
        return x

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for count in range(1, 30):
            growing(torch.zeros(1), count)
    (warning,) = caught
    assert warning.category is torch.compiler.RecompileWarning and warning.filename == __file__
    assert "growing" in str(warning.message) and "sinh is called" in str(warning.message)


def test_a_call_split_by_a_thread_does_not_warn():
    @torch.compile
    def split(x, place):
        for index in range(12):
            x = x.cosh() if index % 2 else x.erf()
            if index == place:
                thread = threading.Thread(target=torch.ones, args=(1,))
                thread.start()
                thread.join()
        return x

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for place in range(-1, 10):
            split(torch.zeros(1), place)
    assert torch.compiler.recompiles()[-1].kind == "thread"


def test_retraces_are_recompiles_too():
    @torch.jit
    def unrolled(x):
        return sum(x[index] for index in range(x.shape[0]))

    with pytest.warns(torch.compiler.RecompileWarning, match="traced again") as caught:
        for size in range(2, 12):
            unrolled(torch.ones(size))
    found = torch.compiler.recompiles()[-10:]
    assert len(caught) == 1 and [one.function for one in found].count("unrolled") == 9
    assert found[-1].kind == "trace" and "range(x.shape[0])" in found[-1].source.text


def test_a_traced_function_is_explained_when_traced_and_when_replayed():
    @torch.jit
    def halved(x, y):
        if x.shape[0] > 2:
            x = x / 2
        return (x - y).square()

    for rows in (3, 8):
        found = torch.explain(halved)(torch.ones(rows, 2), torch.ones(2))
        assert found.function == "halved" and found.result.shape == (rows, 2) and not found.breaks
        assert "if x.shape[0] > 2:" in [guard.source.text for guard in found.guards]
        (plan,) = found.plans
        assert plan.operators[1].text.endswith(f", y): float32[{rows}, 2]")
        assert plan.operators[0].source.text == "x = x / 2" and plan.launches[0].seconds > 0
    assert torch.explain(torch.jit(Block(2)))(torch.ones(1, 2), 1).function == "Block"


def test_sizes_that_depend_on_data_are_the_real_ones():
    for count in (3, 5):
        (plan,) = torch.explain(lambda x: x[x > 0].exp())(torch.arange(count + 1.0)).plans
        assert plan.operators[-1].text.endswith(f"float32[{count}]")
        assert "read" in [launch.kind for launch in plan.launches]


def test_a_compiled_module_still_copies():
    compiled = torch.compile(Block(2))
    expected = compiled(torch.ones(1, 2), 1)
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert torch.equal(twin(torch.ones(1, 2), 1), expected)
