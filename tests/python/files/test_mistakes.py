"""Common mistakes get PyTorch's class and a message that names the cause, in eager and compiled code."""

import ast
import pickle
import resource
from pathlib import Path

import pytest

import rushlight as torch

ROWS = [line.split("\t") for line in Path(__file__).with_name("mistakes.tsv").read_text().splitlines()[1:]]
MODES = pytest.mark.parametrize("mode", [lambda function: function, torch.compile], ids=["eager", "compiled"])


def run(program):
    """The value of the last statement."""
    body, names = ast.parse(program), {"torch": torch}
    last = body.body.pop().value if isinstance(body.body[-1], ast.Expr) else None
    exec(compile(body, "<mistake>", "exec"), names)
    return last and eval(compile(ast.Expression(last), "<mistake>", "eval"), names)


@pytest.fixture
def confined(tmp_path, monkeypatch):
    """An empty folder, and no room for terabytes even where the system would promise them."""
    monkeypatch.chdir(tmp_path)
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (2**40, hard))
    yield
    resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


@MODES
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("program", "_", "outcome", "words"), ROWS, ids=[row[0][-60:] for row in ROWS])
def test_mistake(confined, mode, program, _, outcome, words):
    if outcome == "value":
        assert repr(mode(run)(program)) == words
        return
    kind = eval(outcome, {"pickle": pickle})
    with (pytest.warns if kind is UserWarning else pytest.raises)(kind) as caught:
        mode(run)(program)
    message = str(caught[0].message if kind is UserWarning else caught.value)
    assert all(part in message for part in words.split("|")), message
    assert torch.ones(3).sum().item() == 3


TENSORS = """
x = torch.arange(9.0); m = x.view(3, 3); b = m > 2; i = torch.tensor([2, 0, 1])
g = torch.ones(4, requires_grad=True) * 2
"""
# PyTorch 2.14 refuses each of the first list, and takes each of the second.
REFUSED = """
x[1:] = x[:-1]; x[1:] += x[:-1]; x[1:].copy_(x[:-1]); x.add_(x[0]); m.copy_(m[0]); m.sub_(m[:1]); m[:] = m.t()
torch.add(x[:-1], 1, out=x[1:]); torch.neg(m.t(), out=m); torch.where(b, m.t(), m, out=m); m.eq_(m.t())
m.addcmul_(m.t(), m); m.lerp_(m.t(), 0.5); m.pow_(m[0]); b.masked_fill_(b.t(), True); b[b.t()] = False
x[i] = x[:3]; i[i] = 0; x[x > 4] = x[:4]; x.index_put_((i,), x[:3]); x.index_add_(0, i, x[:3])
x.scatter_(0, i, x); x.scatter_reduce_(0, i, x[:3], "sum"); torch.cumsum(x[1:], 0, out=x[:-1])
g.split(4)[0].mul_(2); g.chunk(2)[1].zero_(); g.unbind()[0].mul_(2); g.split(2)[0][0] = 1
g.split(2)[0].view(2, 1).mul_(2); [row.mul_(2) for row in g]
"""
TAKEN = """
x[:] = x[0]; x.add_(x); x.add_(x[0].expand(9)); m[:] = m[0]; m[1:] = m[1]; m.sub_(m[:, :1]); m.t().add_(m.t())
x[:1] = x[0]; m[:, 1:].add_(m[:, :-1]); x[::2].add_(x[:5]); m[0] += m[1]; m.addmm_(m.t(), m); m.fill_(m[0, 1])
m.masked_fill_(m > 2, m[0, 1]); b[b] = False; x[x > 4] = x[0]; x.index_fill_(0, i, x[0])
torch.sum(m, 0, out=m[0]); torch.mm(m, m.t(), out=m); x.split(3)[0].mul_(2); g.tensor_split(2)[0].mul_(2)
g.unsafe_chunk(2)[0].mul_(2); g.split(2)[0].detach().mul_(2); g.split(2)[0].data.mul_(2); g[:2].mul_(2)
g.view(2, 2).t().split(2)[0].reshape(4)[1:].mul_(2); (g.split(2)[0] * 1)[:1].mul_(2)
x.masked_scatter_(x > 4, x)
"""


def statements(text):
    return text.strip().replace("\n", "; ").split("; ")


@MODES
@pytest.mark.parametrize("write", statements(REFUSED))
def test_writes_that_pytorch_refuses(mode, write):
    with pytest.raises(RuntimeError, match=r"clone\(\)|several views"):
        mode(run)(TENSORS + write)


@pytest.mark.parametrize("write", statements(TAKEN))
def test_writes_that_pytorch_takes(write):
    program = f"{TENSORS}{write}\n[x, b, g]"
    assert [each.tolist() for each in run(program)] == [each.tolist() for each in torch.compile(run)(program)]
