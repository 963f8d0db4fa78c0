"""Symbolic numbers against Python's own, over random formulas and a grid of values."""

import itertools
import math
import operator
import random
import sys

import pytest
from counted import Counted
from rushlight.fx.experimental import symbolic_shapes

import rushlight as torch

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.compiler.RecompileWarning")

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
BINARY = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.truediv]
BINARY += [torch.sym_min, torch.sym_max, lambda a, b: torch.sym_ite(a > b, a + b, b - a)]
UNARY = [abs, operator.neg, torch.sym_int, torch.sym_float, math.floor, math.ceil, round, lambda a: a**2]


def random_formula(chance, depth, constants):
    if depth == 0 or chance.random() < 0.15:
        constant, which = chance.choice(constants), chance.randrange(4)
        return lambda values: values[which] if which < len(values) else constant
    a, b = (random_formula(chance, depth - 1, constants) for _ in range(2))
    kind, unary, binary, compare = chance.random(), *map(chance.choice, (UNARY, BINARY, COMPARISONS))
    if kind < 0.2:
        return lambda values: unary(a(values))
    if kind < 0.3:
        return lambda values: compare(a(values), b(values)) + 0
    if kind < 0.45:
        return lambda values: a(values) if compare(a(values), b(values)) else b(values) + 1
    return lambda values: binary(a(values), b(values))


def outcome(function, values):
    try:
        return repr(function(values))
    except (ArithmeticError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize(
    ("grid", "constants"),
    [
        (list(itertools.product(range(-3, 4), (-2, 0, 1, 5), (-1, 3))), [-3, -1, 0, 1, 2, 4]),
        (
            list(
                itertools.product(
                    (-2.5, -0.0, 0.1, 3.0, 1e308, math.inf, math.nan), (-0.3, 0.0, 2.0), (-2, 3)
                )
            ),
            [2, 0.1, -1.5],
        ),
    ],
    ids=["ints", "floats"],
)
def test_formulas_and_guards_equal_python(grid, constants):
    chance = random.Random(0)
    for number in range(120):
        formula = random_formula(chance, 3, constants)
        fast = torch.jit(formula)
        for values in chance.sample(grid, len(grid)):
            assert outcome(fast, values) == outcome(formula, values), (number, values)


def test_every_proof_holds():
    chance, proved = random.Random(1), 0
    for _ in range(150):
        fact, claim = (
            (
                chance.choice(COMPARISONS),
                random_formula(chance, 1, [1, 2, -2]),
                random_formula(chance, 1, [0, 1, 3]),
            )
            for _ in range(2)
        )

        def holds(relation, values):
            return relation[0](relation[1](values), relation[2](values))

        def reason(values, fact=fact, claim=claim):
            return bool(holds(fact, values)), symbolic_shapes.statically_known_true(holds(claim, values))

        fast = torch.jit(reason)
        for values in itertools.product(range(-2, 4), repeat=3):
            if outcome(reason, values) is not ZeroDivisionError and fast(values)[1]:
                proved += 1
                assert holds(claim, values)
    assert proved > 1000


def test_integers_stay_integers():
    def kinds(x):
        n = x.shape[0]
        results = (
            n // 2,
            n % 3,
            n**2,
            n << 3,
            round(n),
            math.ceil(n / 2),
            torch.sym_max(n, 1),
            -n,
            n * 2**55 + 1,
        )
        assert all(type(result) is torch.SymInt and isinstance(result, int) for result in results)
        assert (type(n / 2), type(n > 2)) == (torch.SymFloat, torch.SymBool)
        return results, n < sys.maxsize

    fast = Counted(kinds)
    assert fast(torch.ones(3)) == ((1, 0, 9, 24, 3, 2, 3, -3, 3 * 2**55 + 1), True)
    assert fast(torch.ones(8)) == ((4, 2, 64, 64, 8, 4, 8, -8, 8 * 2**55 + 1), True)
    assert fast.traces == 1


def test_ints_beyond_int64_are_exact():
    fast = Counted(lambda n: n * n * n + 2**70)
    for n in (2, 2**40, 2**80, 2):
        fast.check(n)


def test_a_guard_on_a_float_keeps_every_bit():
    fixed, compared = Counted(lambda x: math.copysign(float(x), x)), Counted(lambda x: 1 if x > 0.1 else 0)
    values = [0.1, 0.1 + 2**-56, 0.0, -0.0, math.nan, 5e-324]
    for x in values * 2:
        fixed.check(x)
        compared.check(x)
    assert (fixed.traces, compared.traces) == (len(values), 2)


def test_functions_take_plain_and_numpy_numbers():
    numpy = pytest.importorskip("numpy")
    for got, want in (
        (torch.sym_min(numpy.int32(3), 2), 2),
        (torch.sym_max(numpy.float32(1.5), 2), 2.0),
        (torch.sym_int(numpy.float64(-2.7)), -2),
        (torch.sym_float(numpy.int8(2)), 2.0),
        (torch.sym_not(numpy.True_), False),
        (torch.sym_ite(numpy.False_, 1, 2), 2),
        (torch.sym_sum([numpy.int64(1), 2]), 3),
        (torch.sym_sqrt(numpy.int64(4)), 2.0),
    ):
        assert (got, type(got)) == (want, type(want))
    fast = Counted(lambda n: (torch.sym_min(n, numpy.int64(4)), 0 + torch.sym_int(numpy.int64(2) * n)))
    for n in (1, 9):
        fast.check(n)
    assert fast.traces == 1
    with pytest.raises(TypeError, match="sym_max: expected a number, not str"):
        torch.sym_max("1", 2)


def test_a_symbol_kept_past_its_trace_is_its_value():
    kept = []
    torch.jit(lambda x, rate: kept.extend([x.shape[0], rate, x.shape[0] > 1]))(torch.ones(3), 0.5)
    size, rate, is_long = kept
    assert (size + 1, rate * 2, bool(is_long), str(size), torch.ones(size).shape) == (4, 1.0, True, "3", (3,))
