"""What fills the blanks of a rule. Each is drawn once for a line, and may add lines of its own before it."""

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")


class Unfit(Exception):
    """The line cannot be made from the tensors at hand."""


def stretches(shape, to):
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1]))


def broadcast(first, second):
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1]))


def overlaps_itself(tensor):
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += max(size - 1, 0) * stride
    return False


class Blanks(dict):
    """For `str.format_map`: the blank `name` is what the method `name` gives."""

    def __init__(self, builder, rule):
        self.builder, self.rule, self.rng = builder, rule, builder.rng

    def __missing__(self, name):
        return self.setdefault(name, getattr(self, name)())

    def add(self, template):
        return self.builder.add_line(template.format_map(self))

    def related(self, relation):
        x = self["x"]
        return self.builder.pick(lambda other: all(map(relation, other.shapes, x.shapes)))

    # Tensors.

    def x(self):
        may_overlap = self.rule.fills or not self.rule.writes
        return self.builder.pick(lambda x: may_overlap or not any(map(overlaps_itself, x.tensors)))

    def y(self):
        """It broadcasts with `x`."""
        return self.related(broadcast) if self.rng.random() < 0.7 else self.cut_to_fit()

    z = y

    def cut_to_fit(self):
        """Part of any tensor, which broadcasts to `x`."""
        x = self["x"]
        other = self.builder.pick(lambda other: other.rank <= x.rank)
        cuts = [
            f":{x}.size({dim})" if all(a[dim] >= b[dim] for a, b in zip(other.shapes, x.shapes)) else "-1:"
            for dim in range(-other.rank, 0)
        ]
        return self.add(f"{other}[{', '.join(cuts)}]") if cuts else other

    def source(self):
        """It broadcasts to `x`, and may overlap it."""
        source = self.related(stretches) if self.rng.random() < 0.7 else self.cut_to_fit()
        return f"{source}.clone()" if self.builder.is_portable else source

    def like(self):
        """It has the shape and dtype of `x`."""
        return self.add("{source}.to({x}.dtype).expand_as({x})")

    def rows(self):
        """As many slices of `like` as `index` names."""
        return self.add("{like}.flip({d}).index_select({d}, {index})")

    def right(self):
        """A matrix that `x` can be multiplied by."""
        x = self["x"]
        if x.rank == 0:
            raise Unfit
        other = self.builder.pick(
            lambda other: other.rank >= 2 and all(a[-1] == b[-1] for a, b in zip(other.shapes, x.shapes))
        )
        return self.add(f"{other}.flatten(0, -2).t().to({x}.dtype)")

    def one(self):
        """A tensor of no dimensions."""
        return self.add(f"{self.builder.pick(lambda other: other.is_exact)}.gt(0).sum().to({{x}}.dtype)")

    def leaf(self):
        return self.builder.pick(lambda other: other.requires_grad and other.is_leaf)

    def result(self):
        return self.builder.pick(lambda other: other.requires_grad and not other.is_leaf)

    # Masks and indices.

    def mask(self):
        return self.add(f"{{source}} > {self.rng.choice(('0', '1', '-9', '99'))}")

    def leading_mask(self):
        return self.add("{mask}.expand_as({x})" + self.rng.choice(("", ".any(-1)")))

    def line_mask(self):
        return self.add("torch.arange({size}) % 3 != {step}")

    def positions(self, size):
        """They may be negative, repeat, or now and then lie out of range."""
        if self.rng.random() < 0.5:
            return self.add(f"torch.arange(min({size}, 5)) * {{step}} % max({size}, 1)")
        numbers = self.builder.pick(lambda other: other.is_exact and not other.is_floating)
        fold = self.rng.choice(
            [f" % max({size}, 1)"] * 3 + [f" % max({size}, 1) - 1", f" % ({size} + 1)", ""]
        )
        return self.add(f"{numbers}.flatten()[:min({size}, 6)].long(){fold}")

    def index(self):
        return self.positions(self["size"])

    def first_index(self):
        return self.positions(f"{self['x']}.size(0)")

    def indices(self):
        """Positions along `d`, in the shape of `x`."""
        return self.add("torch.arange({x}.numel()).reshape({x}.shape) * 7 // {step} % max({size}, 1)")

    # Dimensions and numbers.

    def d(self):
        if self["x"].rank == 0:
            raise Unfit
        return self.rng.randrange(self["x"].rank)

    def e(self):
        """Another dimension than `d`."""
        others = [dim for dim in range(self["x"].rank) if dim != self["d"]]
        if not others:
            raise Unfit
        return self.rng.choice(others)

    def at(self):
        return ":, " * self["d"]

    def size(self):
        return f"{self['x']}.size({self['d']})"

    def order(self):
        return tuple(self.rng.sample(range(self["x"].rank), self["x"].rank))

    def slice(self):
        return self.rng.choice(
            ("1:", ":-1", "::2", "1::2", "1:-1", ":1", "j:", ":k", "j:j + 2", "k::3", "-2:")
        )

    def position(self):
        return self.rng.choice(("0", "-1", "1", "j"))

    def n(self):
        return self.rng.choice(("p", "p", "q", "j", "k", "2", "0.5", "(-1)", "(-1.5)", "0", "1", "3", "True"))

    def shift(self):
        return self.rng.choice(("0", "1", "-1", "k"))

    def count(self):
        return self.rng.choice(("1", "2", "3", "j"))

    def step(self):
        return self.rng.randint(1, 3)

    def flag(self):
        return self.rng.random() < 0.5

    def dtype(self):
        return f"torch.{self.rng.choice(DTYPES)}"
