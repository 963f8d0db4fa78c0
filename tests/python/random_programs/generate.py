"""Makes a program from a seed. Each line is tried in eager mode, for every call, as it is drawn."""

import math
import random

import rushlight

from . import rules
from .blanks import DTYPES, Blanks, Unfit
from .program import NUMBERS, SIZES, Noise, Program, Step
from .ways import BUG, namespace, storage_of

CALL_COUNT = 3
SMALL_SIZES = (0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 7, 9, 17)
# These reach threads, blocked sums and kernels that run piece by piece.
LARGE_SIZES = (1, 3, 16, 33, 70, 130, 300)
MOST_RANK = 5
# Relative to the largest number met. Each allows some tens of roundings, or a few in the half types.
ROUNDING = {"float64": 1e-13, "float32": 1e-5, "float16": 8e-3, "bfloat16": 6e-2}
LARGEST_INEXACT = 1000


class Variable:
    """A name, and the tensor that it has in each call."""

    def __init__(self, name, builder):
        self.name, self.builder = name, builder
        tensor = self.tensors[0]
        self.rank, self.dtype = tensor.dim(), str(tensor.dtype).split(".")[-1]
        self.is_floating = tensor.is_floating_point()

    def __str__(self):
        return self.name

    @property
    def tensors(self):
        return [scope[self.name] for scope in self.builder.scopes]

    @property
    def shapes(self):
        return [tensor.shape for tensor in self.tensors]

    @property
    def requires_grad(self):
        return self.builder.scopes[0][self.name].requires_grad

    @property
    def is_leaf(self):
        return self.builder.scopes[0][self.name].is_leaf

    @property
    def noise(self):
        total = Noise()
        for tensor in self.tensors if self.builder.noise and self.is_floating else ():
            total |= self.builder.noise.get(self.builder.memory_of(tensor), Noise())
        return total

    @property
    def is_exact(self):
        return not self.noise.tolerance

    def elements(self):
        return {number for tensor in self.tensors for number in tensor.detach().flatten().tolist()}


class Builder:
    def __init__(self, seed, is_portable):
        self.rng = rng = random.Random(seed)
        self.is_portable = is_portable
        self.is_large = rng.random() < 0.01
        self.most_elements = 60_000 if self.is_large else 1500
        self.error_rate = rng.choice((0, 0.03, 0.03, 1))
        self.has_gradients = rng.random() < 0.35
        self.dtypes = rng.choice([DTYPES, DTYPES, ("float32",), ("float32", "float64", "int64")])
        self.calls = self.draw_calls()
        self.scopes = [self.scope_of(*call) for call in self.calls]  # Of the calls that have not raised.
        self.steps, self.variables, self.visible = [], {}, []
        self.noise = {}  # By storage.
        self.former_noise = {}  # By name. A call that fails leaves a tensor with the data that it had then.
        self.lenders = {}  # By storage. A tensor from NumPy may start in the middle of another's.
        self.kept = []  # So that no storage's address comes twice.

    def draw_calls(self):
        rng = self.rng
        kinds = (
            ["{}"] * 6 + ["np.float32({})", "np.float64({})"],
            ["{}"] * 6 + ["np.int64({})", "np.int32({})"],
        )
        forms = [rng.choice(kinds[name in "jk"]) for name in NUMBERS]
        choices = [(0.5, 1.5, -2.0, 0.25, 0.0, 1.0, 3.0)] * 2 + [(0, 1, 1, 2), (-2, -1, 0, 1, 2, 3)]
        calls = []
        while len(calls) < CALL_COUNT:
            sizes = tuple(rng.choice(LARGE_SIZES if self.is_large else SMALL_SIZES) for _ in SIZES)
            if math.prod(sizes) <= self.most_elements // 2:
                calls.append((sizes, tuple(form.format(rng.choice(c)) for form, c in zip(forms, choices))))
        return tuple(calls)

    def scope_of(self, sizes, numbers):
        scope = {**namespace(rushlight), **dict(zip(SIZES, sizes))}
        scope.update((name, eval(number, scope)) for name, number in zip(NUMBERS, numbers))
        return scope

    def pick(self, suits):
        """One of the tensors that suit, more likely a recent one."""
        candidates = list(self.visible)
        while candidates:
            candidate = candidates.pop(-1 - int(self.rng.random() ** 2 * len(candidates)))
            if suits(candidate):
                return candidate
        raise Unfit

    def add_line(self, code, rule=rules.VIEWS[0], written=None):
        """Runs a line and keeps it, or raises Unfit. Gives the variable that it made or wrote to."""
        step = Step(None if written else f"t{len(self.variables)}", code)
        operands = [self.variables[name] for name in dict.fromkeys(step.uses)]
        inherited = Noise()
        for operand in operands:
            inherited |= operand.noise
        is_inexact = inherited.tolerance or rule.rounds or rule.blends
        numbers = set()
        if is_inexact or rule.sums:
            numbers = numbers.union(*(operand.elements() for operand in operands))
        finite = [abs(number) for number in numbers if math.isfinite(number)]
        is_coarse = all(number <= 16 and number * 8 % 1 == 0 for number in finite)
        is_reordered = rule.blends or (rule.sums and (inherited.tolerance > 0 or not is_coarse))
        if inherited.tolerance and (rule.jumps or len(finite) < len(numbers)):
            raise Unfit
        if is_inexact or is_reordered:
            if written and not written.is_floating:
                raise Unfit
            if max(finite, default=0) > LARGEST_INEXACT:
                raise Unfit

        if written:
            self.remember_noise([written])
        self.run(step)
        result = written or Variable(step.target, self)
        if "from_numpy" in code and operands:
            for borrower, lender in zip(result.tensors, operands[0].tensors):
                self.kept.append(borrower)
                self.lenders[storage_of(borrower)] = self.memory_of(lender)
        if not written and not self.is_usable(result, inherited):
            raise Unfit
        if result.is_floating and (is_inexact or is_reordered):
            # A gradient may have passed through any tensor.
            passed = self.variables.values() if rule in rules.GRADIENTS else operands
            rounding = max(ROUNDING.get(variable.dtype, 0) for variable in (result, *passed))
            largest = max([1, *finite, *filter(math.isfinite, map(abs, result.elements()))])
            self.add_noise(result, inherited | Noise(rounding * largest, is_reordered))
        self.steps.append(step)
        if not written:
            self.variables[result.name] = result
            self.visible.append(result)
        return result

    def is_usable(self, result, inherited):
        return (result.is_floating or not inherited.tolerance) and all(
            tensor.dim() == result.rank <= MOST_RANK and tensor.numel() <= self.most_elements
            for tensor in result.tensors
        )

    def memory_of(self, tensor):
        storage = storage_of(tensor)
        return self.lenders.get(storage, storage)

    def remember_noise(self, variables):
        for variable in variables:
            self.former_noise[variable.name] = self.former_noise.get(variable.name, Noise()) | variable.noise

    def add_noise(self, variable, noise):
        for tensor in variable.tensors:
            self.kept.append(tensor)
            if storage := self.memory_of(tensor):
                self.noise[storage] = self.noise.get(storage, noise) | noise

    def run(self, step):
        """A line that raises is mostly dropped. If it stays, the calls that it ends are left behind."""
        code, survivors = compile(str(step), "<line>", "exec"), []
        may_raise = self.may_raise and self.rng.random() < self.error_rate
        for scope in self.scopes:
            try:
                exec(code, scope)
                survivors.append(scope)
            except Exception as error:
                is_fault = BUG in str(error)
                # Of the many lines that every call refuses, those refused for their data teach most.
                is_dull = not isinstance(error, IndexError) and "zero" not in str(error).lower()
                may_raise &= not is_dull or self.rng.random() < 0.2
                # What has been written cannot be taken back.
                if not (may_raise or is_fault or (survivors and not step.target)):
                    raise Unfit from None
        if not survivors:
            self.steps.append(step)
            raise StopIteration
        if len(survivors) < len(self.scopes):
            self.remember_noise(self.variables.values())
        self.scopes = survivors

    def add_input(self):
        rng = self.rng
        shape = [
            rng.choice((*SIZES, *SIZES, *SIZES, "1", "2")) for _ in range(rng.choice((0, 1, 2, 2, 3, 4)))
        ]
        if rng.random() < 0.6:
            shape = list(SIZES[rng.randrange(3) :])
        dtype = rng.choice(self.dtypes)
        if self.has_gradients and not self.variables:
            dtype = rng.choice(("float32", "float64"))
        sizes = "".join(f"{size}, " for size in shape).strip()
        code = f"values({rng.randrange(99)}, ({sizes}), torch.{dtype}, {rng.random() < 0.15})"
        if self.has_gradients and "float" in dtype and (not self.variables or rng.random() < 0.5):
            code = rng.choice(
                ("{}.requires_grad_()", "{}.requires_grad_()", "torch.nn.Parameter({})")
            ).format(code)
        elif dtype != "bfloat16" and rng.random() < 0.04:
            code = f"torch.from_numpy({code}.numpy().copy())"
        self.add_line(code)

    def add_rule(self, family, takes_numbers=True):
        rule = self.rng.choice(family)
        if self.is_portable and not rule.is_portable:
            raise Unfit
        blanks = Blanks(self, rule)
        code = rule.template.format_map(blanks)
        if not takes_numbers and set(NUMBERS) & set(compile(code, "<line>", "exec").co_names):
            raise Unfit
        self.add_line(code, rule, blanks["x"] if rule.writes else None)

    def attempts(self, count, add):
        """The lines that `count` calls of `add` give. It gets a few tries for each."""
        self.steps, tries = [], 4 * count
        while count and tries:
            tries -= 1
            try:
                add()
                count -= 1
            except Unfit:
                pass
            except StopIteration:
                self.has_ended = True
                break
        return tuple(self.steps)

    def build(self):
        rng = self.rng
        self.may_raise = self.has_ended = False
        setup = self.attempts(rng.randint(1, 3), self.add_input)
        aliases = [rule for rule in rules.VIEWS if "{y}" not in rule.template]
        setup += self.attempts(rng.randrange(3), lambda: self.add_rule(aliases, takes_numbers=False))
        inputs = list(self.visible)

        self.may_raise = True
        families = [
            rules.VIEWS,
            rules.ELEMENTWISE,
            rules.REDUCTIONS,
            rules.MOVES,
            rules.WRITES,
            rules.GRADIENTS,
        ]
        weights = [weight * rng.random() ** 2 for weight in (4, 4, 2, 2, 4, 2 * self.has_gradients)]
        count = rng.choice((3, 5, 7, 9, 12)) if rng.random() < 0.93 else 50
        body = self.attempts(count, lambda: self.add_rule(rng.choices(families, weights)[0]))
        made = self.visible[len(inputs) :]
        # What no line uses would be dead code, so it is mostly an output.
        used = {name for step in body for name in step.uses}
        outputs = [x for x in made if rng.random() < (0.2 if x.name in used else 0.85)]

        self.visible, self.may_raise = inputs + outputs, False
        count = 2 if self.has_gradients and not self.has_ended else 0
        after = self.attempts(count, lambda: self.add_rule(rules.GRADIENTS))
        noise = {name: x.noise | self.former_noise.get(name, Noise()) for name, x in self.variables.items()}
        return Program(setup, body, tuple(x.name for x in outputs), after, self.calls, noise)


def generate(seed, is_portable=False):
    """The program of this seed. A portable one keeps to what PyTorch defines."""
    rushlight.manual_seed(0)
    return Builder(seed, is_portable).build()
