"""Sizes that depend on data flow through `compile` and `jit` with no new plan, trace or break."""

import re

import pytest
from counted import Counted, assert_same

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn

CONV = nn.Conv2d(2, 3, 3, padding=1).requires_grad_(False)


def masked_gradient(x, cut):
    x = x.detach().requires_grad_()
    keep = x[:, 0] > cut
    loss = (x[keep].square() * x[keep].t()[0].unsqueeze(1)).sum()
    return torch.autograd.grad(loss, x)[0]


def masked_write(x, cut):
    y, keep = x.clone(), x > cut
    y[keep] = x[keep] * 2
    return y


def images(x, cut):
    batch = x.view(6, 2, 1, 2).expand(6, 2, 3, 2).contiguous(memory_format=torch.channels_last)
    kept = batch[x[:, 0] > cut].contiguous(memory_format=torch.channels_last)
    return CONV(kept).relu(), kept.flatten(1)


PROGRAMS = {
    "mask": lambda x, cut: (x[x > cut] * 2, x[x > cut].sum()),
    "rows": lambda x, cut: (x[x[:, 0] > cut] @ x.t()).softmax(1),
    "keepdim": lambda x, cut: (kept := x[x[:, 0] > cut]) / kept.sum(0, keepdim=True),
    "nonzero": lambda x, cut: ((x > cut).nonzero(), torch.where(x > cut)),
    "views": lambda x, cut: (
        kept := x[x[:, 0] > cut],
        kept.t(),
        kept.view(-1, 2),
        kept[1:],
        kept[:, None, ::2],
    ),
    "twice": lambda x, cut: (kept := x[x > cut])[kept < cut + 9],
    "joined": lambda x, cut: torch.cat([x[x > cut], x[0], x[x < cut]]).cumsum(0),
    "pairs": lambda x, cut: (kept := x[x > cut])[:, None] - kept,
    "select": lambda x, cut: x.masked_select(x > cut).sort(descending=True).values,
    "unique": lambda x, cut: (x // (cut.abs() + 1)).unique(return_counts=True),
    "repeats": lambda x, cut: x.repeat_interleave((x[:, 0] > cut).long() * 2, dim=0),
    "loss": lambda x, cut: F.cross_entropy(x[(keep := x[:, 0] > cut)], x.argmin(1)[keep], reduction="sum"),
    "gradient": masked_gradient,
    "write": masked_write,
    "images": images,
}
CUTS = {"several": 9.5, "one": 19.5 + 3, "one row": 19.5, "none": 99.0, "all": -1.0}


def calls(first):
    x = torch.arange(24.0).view(6, 4)
    return [(x, torch.tensor(cut)) for cut in (CUTS[first], *CUTS.values())]


@pytest.mark.parametrize("name", PROGRAMS)
def test_compile_builds_one_plan(name):
    fast, before = torch.compile(PROGRAMS[name], fullgraph=True), torch.compiler.stats()
    for arguments in calls("one"):
        got, want = fast(*arguments), PROGRAMS[name](*arguments)
        assert_same(got, want)
        if name == "images":
            assert got[0].is_contiguous(memory_format=torch.channels_last)
    after = torch.compiler.stats()
    assert (after["compiles"] - before["compiles"], after["breaks"] - before["breaks"]) == (1, 0)


@pytest.mark.parametrize("first", CUTS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_jit_traces_once(name, first):
    fast = Counted(PROGRAMS[name])
    for arguments in calls(first):
        fast.check(*arguments)
    assert fast.traces == 1


def test_compile_waits_where_it_must():
    def awkward(x, y):
        a, b = x[x > 0], y[y > 0]
        total = a + b
        return total, total.max(), len(total), F.mse_loss(a, b.expand_as(a)), a.unbind()

    for x, y in (([1.0, -1, 2], [3.0, 4, 0]), ([1.0, 5, 2], [0.0, 4, 0])):
        x, y = torch.tensor(x), torch.tensor(y)
        assert_same(torch.compile(awkward)(x, y), awkward(x, y))
    with pytest.raises(RuntimeError, match=r"\[3\] and \[2\] do not broadcast"):
        torch.compile(awkward)(torch.ones(3), torch.tensor([1.0, 1, 0]))
    with pytest.raises(RuntimeError, match="reading a size that depends on data"):
        torch.compile(lambda x: len(x[x > 0]), fullgraph=True)(torch.ones(2))


def test_compile_with_many_masks_writes_and_a_later_backward():
    def many(x, total):
        parts = []
        for cut in range(60):
            parts.append(x[x > cut].sum())
            if cut == 40:
                total += 1
        return torch.stack(parts), x[x > 30].square()

    found = []
    for function in (torch.compile(many), many):
        x, total = torch.arange(50.0, requires_grad=True), torch.zeros(())
        sums, kept = function(x, total)
        (sums.sum() + kept.sum()).backward()
        found.append((sums, kept, total, x.grad))
    assert_same(*found)


def test_a_failure_before_a_size_is_read_poisons_it():
    kept = []
    with pytest.raises(IndexError):
        torch.compile(lambda x, index: kept.append(x[x[index + 0] > 0]))(torch.ones(2), torch.tensor([0, 5]))
    with pytest.raises(IndexError, match="never computed"):
        kept[0].tolist()


def test_item_picks_slices_and_scales():
    def pick(table, where, scale):
        index = where.item()
        rows = torch.sym_max(index, 0)
        return table[index] * scale.item() + table[:index].sum(0), table[where], torch.ones(rows), index + 0.5

    fast, table = Counted(pick), torch.arange(18.0).view(6, 3)
    for index in (3, 0, 1, 5, -2, -6):
        fast.check(table, torch.tensor(index), torch.tensor(index / 4))
    assert fast.traces == 1
    with pytest.raises(RuntimeError, match="traced for data where"):
        fast(table, torch.tensor(6), torch.tensor(1.0))


def test_tolist_splits():
    fast = Counted(lambda x, lengths: [part.sum() for part in x.split(lengths.tolist())])
    for lengths in ([1, 2, 3], [0, 6, 0], [4, 4, 1]):
        fast.check(torch.rand(sum(lengths)), torch.tensor(lengths))
    assert fast.traces == 1
    with pytest.raises(RuntimeError, match="traced for data where"):
        fast(torch.rand(3), torch.tensor([1, 1, 2]))


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (
            lambda x: x * 2 if x[x > 0].shape[0] > 1 else x,
            r"branches on `u0 >= 2`.*torch\._check.*torch\.cond",
        ),
        (lambda x: x * 2 if x.sum() > 0 else x, r"branches on.*torch\.cond"),
        (lambda x: list(range(x.long().sum().item())), r"needs the value of `u0`.*while_loop"),
        (lambda x: len(x.nonzero()), r"x\.size\(0\) in place of len"),
        (lambda x: float(x.sum()), "sym_float"),
    ],
)
def test_needing_data_names_the_line_and_the_mend(use, words):
    with pytest.raises(torch.GuardOnDataDependentSymNode, match=f"(?s){words}") as caught:
        torch.jit(use)(torch.ones(3))
    assert re.search(rf"test_data_sizes.py:{use.__code__.co_firstlineno}\n +\(?lambda x:", str(caught.value))


def test_check_settles_a_branch_and_is_checked_in_each_call():
    def first_two(x):
        kept = x[x > 0]
        torch._check((kept.shape[0] >= 2) & (kept.shape[0] < x.shape[0]), lambda: "two or more, not all")
        return kept[1] if kept.shape[0] > 0 and kept.shape[0] <= x.shape[0] else kept

    fast = Counted(first_two)
    fast.check(torch.tensor([1.0, 2, 0]))
    fast.check(torch.tensor([0.0, 3, 4, 5]))
    for function in (fast, first_two):
        with pytest.raises(RuntimeError, match="two or more, not all"):
            function(torch.tensor([1.0, 0]))
    assert fast.traces == 1


def test_marks():
    def marked(mark, size, **options):
        x = torch.rand(size, 2)
        mark(x, 0, **options)
        return x

    ranged = Counted(lambda x: x + 1 if x.shape[0] >= 2 else x, dynamic=False)
    for size in (2, 8, 5):
        ranged.check(marked(torch._dynamo.mark_dynamic, size, min=2, max=8))
    assert ranged.traces == 1
    ranged.check(torch.rand(1, 2))
    with pytest.raises(RuntimeError, match="size 9, outside min=2 and max=8"):
        marked(torch.mark_dynamic, 9, min=2, max=8)

    static = Counted(lambda x: (x * 2, type(x.shape[0]) is int, type(x.shape[1]) is torch.SymInt))
    assert [static(marked(torch._dynamo.mark_static, size))[1:] for size in (2, 3, 2)] == [(True, True)] * 3
    assert static.traces == 2
    before = torch.compiler.stats()["compiles"]
    for size in (2, 3, 2):
        torch.compile(lambda x: x.cosh().sum(0))(marked(torch.mark_static, size))
    assert torch.compiler.stats()["compiles"] - before == 2

    unbacked = Counted(lambda x: x * x.sum(0))
    for size in (1, 0, 3):
        unbacked.check(marked(torch._dynamo.decorators.mark_unbacked, size))
    assert unbacked.traces == 1
    with pytest.raises(torch.GuardOnDataDependentSymNode, match="mark_unbacked"):
        torch.jit(lambda x: x if x.shape[0] == 1 else -x)(marked(torch.mark_unbacked, 3))


def test_thousands_of_symbols():
    def totals(lengths):
        sizes = lengths.tolist()
        for size in sizes:
            torch._check(size >= 0)
        longest = 0
        for size in sizes:
            longest = torch.sym_max(longest, size)
        return torch.zeros(sum(sizes)), longest

    fast = Counted(totals)
    for _ in range(2):
        fast.check(torch.randint(0, 9, (10_000,)))
    assert fast.traces == 1
