"""Views, indexing and the tape, with values that PyTorch gives."""

import gc
import weakref

import pytest
from interpreter import fails_on_pypy

import rushlight as torch


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return (lambda f: f()) if request.param == "eager" else (lambda f: torch.compile(f)())


def block():
    return torch.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("view", "shape", "strides", "offset"),
    [
        (lambda x: x[1, :, 1::2], (3, 2), (4, 2), 13),
        (lambda x: x[..., None, -1], (2, 3, 1), (12, 4, 4), 3),
        (lambda x: x.permute(2, 0, 1).flatten(1), (4, 6), (1, 4), 0),
        (lambda x: x[:, :1].expand(5, -1, 3, -1), (5, 2, 3, 4), (0, 12, 0, 1), 0),
        (lambda x: x.diagonal(1, 1, 2), (2, 3), (12, 5), 1),
        (lambda x: x.unfold(2, 2, 2), (2, 3, 2, 2), (12, 4, 2, 1), 0),
        (lambda x: x.split(3, 2)[1], (2, 3, 1), (12, 4, 1), 3),
        (lambda x: x.movedim(0, -1), (3, 4, 2), (4, 1, 12), 0),
    ],
)
def test_views_have_pytorchs_geometry(run, view, shape, strides, offset):
    result = run(lambda: view(block()))
    assert (result.shape, result.stride(), result.storage_offset()) == (shape, strides, offset)


@pytest.mark.parametrize(
    ("index", "want"),
    [
        (([0, 1], slice(None), [3, 0]), [[3, 7, 11], [12, 16, 20]]),
        ((0, [[0], [2]], [1, -1]), [[1, 3], [9, 11]]),
        ((Ellipsis, 1, [True, False, False, True]), [[4, 7], [16, 19]]),
        ((torch.tensor(1), 2, []), []),
        ((1, 1, True), [[16, 17, 18, 19]]),
        ([[0, 1], [1, 0]], [[4, 5, 6, 7], [12, 13, 14, 15]]),
        ([slice(None), 0, 1], [1, 13]),
    ],
)
def test_advanced_indexing(run, index, want):
    assert run(lambda: block()[index]).tolist() == want


def test_assignment(run):
    def body():
        x = torch.zeros(3, 3)
        x[0] = 1
        x[[1, 2], [0, 2]] = torch.tensor([2.0, 3.0])
        x[x == 0] = -1
        x[:, 1:] = x[:, :-1]
        x[2] += 10
        return x

    assert run(body).tolist() == [[1, 1, 1], [2, 2, -1], [9, 9, 9]]


def test_gradients_flow_through_writes_to_views(run):
    def body():
        x, y = torch.ones(4, requires_grad=True), torch.full((2,), 3.0, requires_grad=True)
        base = x * 2
        tail = base[2:]
        base[1:3] *= y
        (tail * torch.tensor([10.0, 100.0])).sum().backward()
        return x.grad, y.grad

    assert [grad.tolist() for grad in run(body)] == [[0, 0, 60, 200], [0, 20]]


def test_an_argument_passed_twice_gets_both_gradients(run):
    def body():
        x = torch.tensor([3.0], requires_grad=True)
        (x * x.exp().log() * x).sum().backward()
        return x.grad

    assert run(body).item() == pytest.approx(27)


def test_hooks_change_gradients_in_order(run):
    def body():
        x = torch.ones(2, requires_grad=True)
        y = x * 3
        y.retain_grad()
        y.register_hook(lambda grad: grad * 2)
        y.register_hook(lambda grad: grad + 1).remove()
        x.register_hook(lambda grad: grad + 1)
        y.sum().backward()
        return y.grad, x.grad

    assert [grad.tolist() for grad in run(body)] == [[2, 2], [7, 7]]


def modified_after_saving():
    y = torch.ones(2, requires_grad=True).exp()
    y.add_(1)
    y.sum().backward()


def endless_list():
    items = []
    items.append(items)
    return items


def backward_twice():
    x = torch.ones(2, requires_grad=True)
    y = (x * x).sum()
    y.backward()
    y.backward()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: torch.ones(2, 3) + torch.ones(4, 3), RuntimeError, r"add: .*\[2, 3\] and \[4, 3\]"),
        (lambda: torch.ones(6).view(4, 2), RuntimeError, r"\[4, 2\].* 6 elements"),
        (lambda: torch.ones(2, 3).t().view(6), RuntimeError, "use reshape"),
        (lambda: torch.ones(3)[5], IndexError, "index 5 .* size 3"),
        (lambda: torch.ones(3)[torch.tensor([0, 7])], IndexError, "7.*3"),
        (lambda: torch.ones(3)[torch.tensor([0.0])], IndexError, "float32"),
        (lambda: torch.ones(3)[torch.tensor([True, False])], IndexError, r"\[2\].*\[3\]"),
        (lambda: torch.ones(3)[::-1], ValueError, "flip"),
        (lambda: torch.ones(3).as_strided((2, 2), (2, 1)), RuntimeError, "storage of 3"),
        (lambda: torch.arange(3).div_(2), RuntimeError, "float32.*int64"),
        (lambda: torch.ones(1).expand(3).add_(1), RuntimeError, "share one memory location"),
        (lambda: torch.tensor([[1, 2], [3]]), ValueError, "length 2.*length 1"),
        (lambda: torch.tensor([300], dtype=torch.uint8), RuntimeError, "300.*uint8"),
        (lambda: torch.zeros(-1), RuntimeError, r"negative.*\[-1\]"),
        (lambda: torch.zeros(2**70), TypeError, "overflows"),
        (lambda: torch.empty(2**40, 2**40), RuntimeError, "overflows"),
        (lambda: torch.ones(1).expand(2**40, 1) + torch.ones(1).expand(2**40), RuntimeError, "overflows"),
        (lambda: torch.empty(10**13), RuntimeError, "40000000000000 bytes"),
        (lambda: torch.zeros(10**13), RuntimeError, "40000000000000 bytes"),
        (lambda: torch.zeros(10**13).sum(), RuntimeError, "40000000000000 bytes"),
        (lambda: torch.tensor(endless_list()), ValueError, "nested more than 16"),
        (lambda: torch.ones([1] * 17), RuntimeError, "at most 16 dimensions"),
        (lambda: torch.ones(2, requires_grad=True).add_(1), RuntimeError, "leaf.*no_grad"),
        (lambda: (torch.ones(2, requires_grad=True) * 2).backward(), RuntimeError, "scalar"),
        (modified_after_saving, RuntimeError, "ExpBackward0.*inplace"),
        (backward_twice, RuntimeError, "retain_graph"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_process_working(run, mistake, error, words):
    with pytest.raises(error, match=words):
        run(mistake)
    assert run(lambda: (torch.ones(3) * 2).sum()).item() == 6


def test_what_is_overwritten_gets_a_gradient_of_zeros(run):
    def body():
        x = torch.ones(2, requires_grad=True)
        (x * 2).zero_().sum().backward()
        return x.grad

    assert run(body).tolist() == [0, 0]


def test_thousands_of_tensors_join_and_get_their_gradients(run):
    parts = [torch.full((index % 3, 2), float(index), requires_grad=True) for index in range(2000)]
    joined = run(lambda: torch.cat(parts) * 2)
    assert joined[:, 0].tolist() == [2 * index for index in range(2000) for _ in range(index % 3)]
    (joined * joined).sum().backward()
    assert parts[-1].grad.tolist() == [[8 * 1999, 8 * 1999]]
    parts[1500] = torch.ones(1, 3)
    with pytest.raises(RuntimeError, match="tensor 1500 has shape"):
        torch.cat(parts)


def test_a_quotient_may_be_written_to_before_backward(run):
    def body():
        x = torch.tensor([1.0, 3.0], requires_grad=True)
        (x / x.sum()).mul_(16)[0].backward()
        return x.grad

    assert run(body).tolist() == [3, -1]


def test_earlier_views_follow_requires_grad():
    x = torch.arange(3.0)
    head = x[:2]
    x.requires_grad_()
    (head * 2).sum().backward()
    assert x.grad.tolist() == [2, 2, 0]


def test_an_expanded_tensor_can_be_filled(run):
    assert run(lambda: torch.arange(2.0).expand(2, 2, 2).fill_(7)).tolist() == [[[7, 7]] * 2] * 2


def test_a_scale_for_half_values_keeps_its_precision(run):
    x, scale = torch.tensor([1e-3]).half(), torch.tensor(1e5)
    assert run(lambda: x * scale).item() == 100.0625
    x[0] = 1e6
    assert x.item() == float("inf")


@fails_on_pypy("PyPy collects no cycle that passes through an extension")
@pytest.mark.parametrize("make", [lambda x: x, lambda x: x * 2])
def test_a_hook_that_refers_to_its_tensor_is_collected(make):
    def hooked():
        x = make(torch.ones(2, requires_grad=True))
        x.register_hook(lambda grad: grad + x)
        return weakref.ref(x)

    watcher = hooked()
    gc.collect()
    assert watcher() is None


def test_writes_through_data_leave_gradients_right(run):
    def body():
        x = torch.tensor([0.0, 3.0], requires_grad=True)
        grown = x.exp()
        loss = (x[1:] * x[1:]).sum() + grown[0]
        grown.data.zero_()
        x.data[1:].add_(10)
        x.data.mul_(2)
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return x, slope, torch.autograd.grad(slope.sum(), x)[0]

    assert [result.tolist() for result in run(body)] == [[0, 26], [1, 6], [1, 2]]


def test_data_may_be_swapped_around_a_forward_pass(run):
    def body():
        weight, x = torch.full((2,), -3.0, requires_grad=True), torch.ones(2, requires_grad=True)
        original = weight.data.mul_(1)
        weight.data = original.sign()
        loss = (weight * x).sum()
        weight.data = original
        loss.backward()
        return loss, x.grad

    assert [result.tolist() for result in run(body)] == [-2, [-3, -3]]
