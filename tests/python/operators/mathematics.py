"""Evaluates the expressions of mathematics.txt in float64, with gradients.

To record PyTorch's answers, run this file with its interpreter; with `--check` it only compares them.
"""

import contextlib
import json
import math
import sys
import warnings
from pathlib import Path

from operator_samples import expanded, flattened
from recorded_answers import checksum

TABLE = Path(__file__).with_name("mathematics.txt")
ANSWERS = Path(__file__).with_name("mathematics_answers.txt")


def load():
    lines = [line for line in TABLE.read_text().splitlines() if line and line[0] != "#"]
    return [text for line in lines for text in expanded(line)]


def facts(distribution):
    """All that a distribution can tell. Gradients through gamma draws are tested elsewhere."""
    draws = distribution.sample((4,))
    wider = distribution.expand((2, *distribution.batch_shape))
    questions = (
        "d.mean d.variance d.stddev d.mode d.entropy() d.cdf(x) d.icdf(d.cdf(x)) d.enumerate_support()"
    )
    found = [draws, distribution.log_prob(draws), wider.log_prob(wider.sample())]
    for question in questions.split():
        with contextlib.suppress(NotImplementedError, TypeError):
            answer = eval(question, {"d": distribution, "x": draws})
            is_safe = answer.isfinite().all() and "cdf" not in question
            found.append(answer if is_safe else answer.detach())
    if type(distribution).__name__ in ("Normal", "Laplace", "Gumbel", "Uniform", "MultivariateNormal"):
        found.append(distribution.rsample((2,)))
    return found


def evaluate(torch, text):
    """The results, and the inputs that were made for them."""
    inputs = []

    def leaf(x):
        inputs.append(x.requires_grad_())
        return x

    def positive_definite(make):
        def matrix(*shape):
            x = make(*shape, shape[-1])
            return x @ x.mH + torch.eye(shape[-1])

        return matrix

    def t(data):
        return leaf(torch.tensor(data, dtype=torch.float64)).detach()

    names = {
        "r": lambda *shape: leaf(torch.randn(shape)),
        "p": lambda *shape: leaf(torch.rand(shape) * 2 + 0.2),
        "u": lambda *shape: leaf(torch.rand(shape) * 0.9 + 0.05),
        "c": lambda *shape: leaf(torch.randn(shape, dtype=torch.complex128)),
        "t": lambda data: leaf(t(data)) if ".requires_grad_" in text else t(data),
    }
    names.update(spd=positive_definite(names["r"]), hpd=positive_definite(names["c"]), facts=facts)
    names.update(L=torch.linalg, S=torch.special, D=torch.distributions, F=torch.nn.functional, fft=torch.fft)
    torch.manual_seed(len(text))
    return flattened(eval(text, {"torch": torch, "inf": math.inf, "nan": math.nan, **names})), inputs


def real_parts(torch, x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def weighted_sum(torch, tensors):
    parts = [real_parts(torch, x).flatten() for x in tensors]
    return sum((x * torch.arange(1, len(x) + 1).sin()).sum() for x in parts)


def with_gradients(torch, text):
    results, inputs = evaluate(torch, text)
    varying = [x for x in results if getattr(x, "requires_grad", False)]
    if not varying:
        return results
    gradients = torch.autograd.grad(weighted_sum(torch, varying), inputs, allow_unused=True)
    return results + [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, gradients)]


def digest(torch, value):
    """What must be exact, then a weighted sum of the finite elements."""
    if not isinstance(value, torch.Tensor):
        return [str(value), 0]
    elements = real_parts(torch, value.detach()).flatten().tolist()
    odd = [(place, str(x)) for place, x in enumerate(elements) if not math.isfinite(x)]
    terms = [math.cos(place) * math.asinh(x) for place, x in enumerate(elements) if math.isfinite(x)]
    return [checksum((str(value.dtype), list(value.shape), odd)), round(math.fsum(terms), 10)]


@contextlib.contextmanager
def in_float64(torch):
    torch.set_default_dtype(torch.float64)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def outcome(torch, text, wrap=lambda function: function):
    """Each result's digest and then each gradient's, or the kind of error."""
    kinds = (torch.linalg.LinAlgError, RuntimeError, IndexError, ValueError, TypeError)
    try:
        with in_float64(torch):
            return [digest(torch, value) for value in wrap(with_gradients)(torch, text)]
    except kinds as error:
        return [[next(kind.__name__ for kind in kinds if isinstance(error, kind)), 0]]


def recorded():
    return {key: answer for key, *answer in map(json.loads, ANSWERS.read_text().splitlines())}


def differences(actual, expected):
    if len(actual) != len(expected):
        return [f"{actual[:2]} of {len(actual)}, not {expected[:2]} of {len(expected)}"]
    return [
        f"result {place} is {ours}, not {theirs}"
        for place, (ours, theirs) in enumerate(zip(actual, expected))
        if ours[0] != theirs[0] or abs(ours[1] - theirs[1]) > 1e-7
    ]


def main():
    import torch

    answers = {text: outcome(torch, text) for text in load()}
    if "--check" in sys.argv:
        known = recorded()
        stale = [text for text, answer in answers.items() if differences(answer, known[checksum(text)])]
        print(
            *stale, f"{len(answers) - len(stale)} recorded answers are PyTorch's, {len(stale)} not", sep="\n"
        )
        sys.exit(bool(stale))
    rows = (json.dumps([checksum(text), *answer], separators=(",", ":")) for text, answer in answers.items())
    ANSWERS.write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
