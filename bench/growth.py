"""Shows how Rushlight's time and memory grow with a job, and how it uses threads.

Each measurement has a process of its own. The arguments name some of the parts; by default, all run.
"""

from __future__ import annotations

import contextlib
import json
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable

from frameworks import Framework, rushlight
from turns import Contender

Step = Callable[[], Any]


def training(family: str, batch: int, length: int, depth: int) -> Step:
    import torch
    from models import Transformer

    if family == "transformer":
        model, x = Transformer(65, length, 128, 4, depth), torch.randint(65, (batch, length))
    elif family == "lstm":
        model, x = torch.nn.LSTM(128, 128, depth), torch.randn(length, batch, 128)
    else:
        layers = [
            part for _ in range(depth) for part in (torch.nn.Conv1d(64, 64, 5, padding=2), torch.nn.ReLU())
        ]
        model, x = torch.nn.Sequential(*layers), torch.randn(batch, 64, length)
    loss_of = torch.compile(lambda: (model(x)[0] if family == "lstm" else model(x)).square().mean())
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        loss_of().backward()
        optimizer.step()

    return step


def attention(length: int) -> Step:
    import torch

    q, k, v = (torch.randn(1, 2, length, 64, requires_grad=True) for _ in range(3))
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()


def large(kind: str) -> Step:
    import torch

    x = torch.randn(1536, 1536)
    return (
        (lambda: x @ x)
        if kind == "product"
        else torch.compile(lambda: (x.sin().exp() + x.cos()).tanh().sum())
    )


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def serve(job: str, arguments: str) -> None:
    """Answers each number of steps with the time for one, and the memory that the job has added."""
    sys.path.insert(0, str(Path(__file__).with_name("workloads")))
    import torch

    before = peak_mb()
    step = {"training": training, "attention": attention, "large": large}[job](*json.loads(arguments))
    step(), step()
    print(json.dumps(1000 * torch.compiler.stats()["compile_seconds"]), flush=True)
    for line in sys.stdin:
        began = time.perf_counter()
        for _ in range(int(line)):
            step()
        print(json.dumps([1000 * (time.perf_counter() - began) / int(line), peak_mb() - before]), flush=True)


def contender(job: str, *arguments: object, threads: int = 0) -> Contender:
    framework = Framework(rushlight().command, {"OMP_NUM_THREADS": str(threads)} if threads else {})
    return Contender(framework, "growth.py", "--serve", job, json.dumps(arguments))


def compare(title: str, first: Contender, second: Contender, turns: int = 5, steps: int = 1) -> None:
    with first, second:
        rounds = [(first.ask(str(steps)), second.ask(str(steps))) for _ in range(turns)]
    ratio = statistics.median(b[0] / a[0] for a, b in rounds)
    (_, small), (_, great) = rounds[-1]
    print(
        f"{title}: {ratio:.2f} times the time; {small} and {great} MB; "
        f"compiling {first.greeting:.0f} and {second.greeting:.0f} ms"
    )


def sizes() -> None:
    for family in ("transformer", "lstm", "convolutions"):
        base = {"batch": 8, "length": 64, "depth": 2}
        for name, size in base.items():
            grown = {**base, name: 10 * size}
            jobs = (contender("training", family, *shape.values()) for shape in (base, grown))
            compare(f"{family}, 10 times the {name}", *jobs)
    compare(
        "attention, 16,384 tokens against 4,096",
        contender("attention", 4096),
        contender("attention", 16384),
        1,
    )


def steps() -> None:
    with contender("training", "transformer", 2, 16, 2) as job:
        print("MB after each 2,500 of 10,000 training steps:", [job.ask("2500")[1] for _ in range(4)])


def threads() -> None:
    for job in (("large", "product"), ("large", "loop"), ("training", "transformer", 32, 128, 2)):
        compare(
            f"{job[1]}, one thread against two", contender(*job, threads=2), contender(*job, threads=1), 15, 2
        )


def sharing() -> None:
    """Two processes at once, each with a thread for every core, should take twice as long as one."""
    with contextlib.ExitStack() as stack:
        pair = [stack.enter_context(contender("training", "transformer", 8, 64, 2)) for _ in range(2)]
        ratios = []
        for _ in range(7):
            alone = pair[0].ask("30")[0]
            for job in pair:
                job.tell("30")
            ratios.append(max(job.answer()[0] for job in pair) / alone)
    print(f"two processes at once: {statistics.median(ratios):.2f} times the time of one")


def main() -> None:
    parts = {part.__name__: part for part in (sizes, steps, threads, sharing)}
    if sys.argv[1:2] == ["--serve"]:
        return serve(*sys.argv[2:])
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(parts)}")
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
