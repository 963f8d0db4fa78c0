"""Evaluates the lines of cases.txt on PyTorch or Rushlight: results, gradients, keys, reprs and errors.

Run this file with real PyTorch to record digests of its answers; with `--full`, it prints the answers whole.
"""

import copy
import importlib
import json
import math
import sys
import warnings
import zlib
from pathlib import Path

FOLDER = Path(__file__).parent
CASES = [line for line in (FOLDER / "cases.txt").read_text().splitlines() if not line.startswith("#")]
ANSWERS = FOLDER / "answers.json"


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (list, tuple)) else [value]


class Vocabulary:
    """Its public attributes are the names that a case may use."""

    def __init__(self, torch):
        self.torch, self.nn, self.F, self.optim = torch, torch.nn, torch.nn.functional, torch.optim
        self.rnn, self.parametrize = torch.nn.utils.rnn, torch.nn.utils.parametrize
        self.schedules, self.math, self.copy = torch.optim.lr_scheduler, math, copy
        self.prune = importlib.import_module(f"{torch.__name__}.nn.utils.prune")
        self.variables = []

    def r(self, *sizes):
        self.variables.append((self.torch.rand(sizes) * 4 - 2).requires_grad_())
        return self.variables[-1]

    def ints(self, high, *sizes):
        return self.torch.randint(high, sizes)

    def signs(self, count):
        return self.ints(2, count) * 2.0 - 1

    def padding(self, batch, length):
        return self.torch.arange(length) >= length - self.torch.arange(batch)[:, None]

    def layer(self, module, *args, **kwargs):
        output = module(*args, **kwargs)
        self.variables += [each for each in module.parameters() if each.requires_grad]
        return output, repr(module), module.state_dict()

    def second_order(self, module, input):
        self.variables += module.parameters()
        loss = module(input)[0].square().sum()
        return self.torch.autograd.grad(loss, [input, *module.parameters()], create_graph=True)

    def descend(self, kind, *args, **kwargs):
        """Takes steps, and halfway moves the state to a new optimizer."""
        model, input = self.nn.Linear(3, 2), self.torch.rand(4, 3)
        saved = None
        for _ in range(2):
            optimizer = kind(model.parameters(), *args, **kwargs)
            if saved:
                optimizer.load_state_dict(saved)
            for _ in range(4):
                optimizer.zero_grad()
                (model(input) - 1).square().sum().backward()
                optimizer.step()
            saved = optimizer.state_dict()
        return model.state_dict(), saved

    def descend_complex(self, kind, **options):
        point = self.torch.tensor([1 + 2j, -1j], requires_grad=True)
        optimizer = kind([point], **options)

        def closure():
            optimizer.zero_grad()
            loss = (point - 1j).abs().pow(3).sum()
            loss.backward()
            return loss

        for _ in range(2):
            optimizer.step(closure)
        return self.torch.view_as_real(point.detach())

    def minimize(self, *args, **kwargs):
        point = self.torch.tensor([-1.2, 1.0, 0.5], dtype=self.torch.float64, requires_grad=True)
        optimizer, losses = self.optim.LBFGS([point], *args, **kwargs), []

        def rosenbrock():
            optimizer.zero_grad()
            loss = (100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2).sum()
            loss.backward()
            losses.append(loss.item())
            return loss

        return (
            [optimizer.step(rosenbrock).detach() for _ in range(3)],
            self.torch.tensor(losses),
            point.detach(),
        )

    def rates(self, kind, *args, epochs=(None,) * 12, **kwargs):
        optimizer = self.optim.SGD([self.torch.zeros(1)], 0.1, 0.5)
        schedule, group, seen = kind(optimizer, *args, **kwargs), optimizer.param_groups[0], []
        for epoch in epochs:
            schedule.step(epoch)
            seen.append([group["lr"], group["momentum"]])
        return self.torch.tensor(seen) * 100

    def average(self, **options):
        model = self.nn.Sequential(self.nn.Linear(2, 2), self.nn.BatchNorm1d(2))
        averaged = self.optim.swa_utils.AveragedModel(model, **options)
        for _ in range(3):
            model[0].reset_parameters()
            averaged.update_parameters(model)
        self.optim.swa_utils.update_bn([self.torch.rand(3, 2) for _ in range(3)], averaged)
        return averaged.state_dict()


def weights(count):
    return [math.cos(1 + 2.4 * index) for index in range(count)]


def answer(case, torch, wrap=lambda function: function):
    """The case's results, then the gradients of a weighted sum of them. Or the class of its error."""
    vocabulary = Vocabulary(torch)
    names = {name: getattr(vocabulary, name) for name in dir(vocabulary) if name[0] != "_"}
    torch.manual_seed(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = leaves(wrap(lambda: eval(case, names))())
    except (AssertionError, IndexError, RuntimeError, ValueError) as error:
        return [next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")]
    outputs = [each for each in results if getattr(each, "requires_grad", False)]
    if outputs and vocabulary.variables:
        seeds = [each.new_tensor(weights(each.numel())).view(each.shape) for each in outputs]
        results += torch.autograd.grad(outputs, vocabulary.variables, seeds, allow_unused=True)
    return [
        [f"{each.dtype}{list(each.shape)}", *map(float, each.flatten().tolist())]
        if torch.is_tensor(each)
        else str(each)
        for each in results
    ]


def digest(results):
    """A hash of all the text, and for each tensor a weighted sum and the scale of its rounding error."""
    numbers = []
    for _, *values in (each for each in results if isinstance(each, list)):
        total = sum(value * weight for value, weight in zip(values, weights(len(values))))
        numbers.append([float(f"{total:.7g}"), float(f"{math.hypot(*values):.2g}")])
    return [
        zlib.crc32(" ".join(each[0] if isinstance(each, list) else each for each in results).encode()),
        numbers,
    ]


if __name__ == "__main__":
    import torch

    answers = [answer(case, torch) for case in CASES]
    if "--full" in sys.argv:
        print(json.dumps(answers))
    else:
        rows = (json.dumps(digest(each), separators=(",", ":")) for each in answers)
        ANSWERS.write_text("[" + ",\n".join(rows) + "]\n")
