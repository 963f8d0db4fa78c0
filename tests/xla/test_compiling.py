"""What compiles, what does not, and where it is kept."""

import json
import runpy
from pathlib import Path

import pytest

import rushlight as torch

CACHE_TESTS = runpy.run_path(str(Path(__file__).parents[1] / "gpu" / "test_caches.py"))
BOTH = pytest.mark.parametrize("wrap", [torch.compile, torch.jit], ids=["compile", "jit"])

PROGRAM = """
import rushlight as torch
torch.manual_seed(0)
model = torch.nn.Linear(3, 2).to("xla")
loss_of, optimizer = torch.jit(lambda x: model(x).square().sum()), torch.optim.SGD(model.parameters(), 0.1)
for rows in 4, 5, 4:
    optimizer.zero_grad()
    (loss := loss_of(torch.ones(rows, 3).to("xla"))).backward()
    optimizer.step()
print(loss.item(), torch.xla.stats()["compiled"])
"""


def counts():
    return torch.compiler.stats()["compiles"], torch.xla.stats()["compiled"]


@BOTH
def test_numbers_offsets_and_step_counters_compile_nothing(wrap):
    def losses_on(device):
        torch.manual_seed(0)
        model, data = torch.nn.Linear(4, 1).to(device), torch.randn(40, 4).to(device)
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)

        @wrap
        def step(batch, number, weight):
            optimizer.zero_grad()
            places = torch.arange(number, number + 3, device=device)
            loss = (model(batch + data[number : number + 3] + data[number]) - places).square().mean() * weight
            loss.backward()
            optimizer.step()
            return loss.detach()

        losses = []
        for number in range(1, 12):
            before = counts()
            losses.append(step(data[number * 3 : number * 3 + 3], number, 1 / number).item())
            schedule.step()
            # The first step makes the optimizer's state.
            assert number <= 2 or counts() == before
        return losses

    assert losses_on("xla") == pytest.approx(losses_on("cpu"), rel=1e-5)


@BOTH
def test_a_new_size_compiles_once_and_says_why(wrap):
    function, added = wrap(lambda x: x.cos().sum(1) + (wrap is torch.jit and x[:, 0])), []
    for rows in 3, 5, 3, 5, 8:
        before = counts()
        assert function(torch.zeros(rows, 2).to("xla")).tolist() == [2] * rows
        added.append(tuple(now - then for now, then in zip(counts(), before)))
    assert added == [(1, 1), (1, 1), (0, 0), (0, 0), (1, 1)]
    last = torch.compiler.recompiles()[-1]
    assert last.reason == "the guard x.size(0) == 5 failed: x.size(0) is 8"
    assert last.source.file == __file__ and last.seconds > 0


def test_a_second_process_compiles_nothing(python, tmp_path):
    def run(folder, **variables):
        loss, compiled = python(
            "-c", PROGRAM, RUSHLIGHT_CACHE_DIR=tmp_path / folder, **variables
        ).stdout.split()
        return loss, int(compiled)

    port = CACHE_TESTS["free_port"]()
    server = f"redis://:p%40ss@127.0.0.1:{port}"
    with CACHE_TESTS["redis"](port, tmp_path):
        loss, compiled = run("first", RUSHLIGHT_REMOTE_CACHE=server, RUSHLIGHT_TRACE=tmp_path / "logs")
        assert compiled > 0
        assert run("second", RUSHLIGHT_REMOTE_CACHE=server) == (loss, 0)
    assert run("first") == (loss, 0)
    assert run("first", XLA_FLAGS="--xla_backend_optimization_level=0")[1] == compiled

    (log,) = (tmp_path / "logs").iterdir()
    events = map(json.loads, log.read_text().splitlines())
    reasons = [event["reason"] for event in events if event["event"] == "recompile"]
    assert reasons == ["the guard x.size(0) == 4 failed: x.size(0) is 5"]


def test_info_shows_the_device_or_what_to_install(python, tmp_path):
    assert "xla: available\n  xla:0: cpu" in python("-m", "rushlight.info").stdout
    (tmp_path / "jax.py").write_text("raise ImportError('no jax here')")
    assert (
        "xla: unavailable\n  It needs jaxlib (no jax here): pip install"
        in python("-m", "rushlight.info").stdout
    )
    script = "import rushlight as t; print(t.xla.stablehlo(t.neg, t.ones(2)).text); t.ones(1, device='xla')"
    result = python("-c", script, may_fail=True)
    assert "stablehlo.negate" in result.stdout and "pip install 'rushlight[xla]'" in result.stderr
