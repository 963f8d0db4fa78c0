"""Random programs give the same in eager mode, compiled, and on the evaluator."""

import pytest

pytest.importorskip("numpy", reason="the programs take NumPy numbers, and NumPy is optional")

from interpreter import seeds
from random_programs.compare import difference
from random_programs.generate import generate
from random_programs.search import failures
from random_programs.shrink import shrink
from random_programs.ways import EXCUSED, WRAPPERS, Way, Worker

import rushlight as torch


@pytest.mark.filterwarnings("ignore::rushlight.compiler.RecompileWarning")
@pytest.mark.parametrize(
    ("wrapper", "tried"), [("compile", seeds(0, 250)), ("static", seeds(250, 300)), ("jit", seeds(400, 550))]
)
def test_equals_eager(wrapper, tried):
    assert "\n".join(failures(tried, {wrapper: Way(WRAPPERS[wrapper], EXCUSED.get(wrapper, ()))})) == ""


@pytest.mark.parametrize("cpu", ["evaluator", "avx2"])
def test_other_processors_agree(cpu):
    with Worker("compile", cpu=cpu) as worker:
        assert "\n".join(failures(seeds(300, 380), {cpu: worker})) == ""


def test_a_program_prints_as_a_script(python):
    run = python("-m", "rushlight", "-c", generate(1))
    lines = run.stdout.splitlines()
    assert run.returncode == 0, run.stderr
    assert lines and lines[: len(lines) // 2] == lines[len(lines) // 2 :]


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    def with_broken_flip(_, body):
        def run(*arguments):
            with monkeypatch.context() as patch:
                patch.setattr(torch.Tensor, "flip", lambda x, dim: x.clone())
                return body(*arguments)

        return run

    def find_problem(program):
        return difference(program, Way(with_broken_flip))

    programs = map(generate, range(1000))
    failing = next(p for p in programs if len(p.body) > 12 and "elements" in (find_problem(p) or ""))
    small = shrink(failing, find_problem)
    assert find_problem(small).startswith("elements")
    assert len(small.setup) == len(small.calls) == 1
    assert len(small.body) <= 2 and ".flip(" in str(small)


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("place", lambda inputs, outputs: [x.clone() for x in outputs]),
        ("strides", lambda inputs, outputs: [x.contiguous() for x in outputs]),
        ("elements", lambda inputs, outputs: (inputs[0].data.zero_(), outputs)[1]),
        ("error", lambda inputs, outputs: outputs[99]),
    ],
)
def test_each_kind_of_difference_is_seen(kind, spoil):
    way = Way(lambda _, body: lambda *inputs: spoil(inputs, body(*inputs)))
    assert any((difference(generate(seed), way) or "").startswith(kind) for seed in range(100))
