"""Hooks on the tape, autograd.functional and forward derivatives."""

import pytest

import rushlight as torch
from rushlight.autograd import forward_ad, functional


def leaf(*values):
    return torch.tensor([float(value) for value in values], requires_grad=True)


def test_the_tape_can_be_walked():
    x = leaf(1, 2)
    y = (x * torch.ones(2)).sum()
    assert y.grad_fn is y.grad_fn and type(y.grad_fn).__name__ == "SumBackward0"
    (end, _), absent = y.grad_fn.next_functions[0][0].next_functions
    assert end.variable is x and absent == (None, 0) and not hasattr(y.grad_fn, "variable")
    y.grad_fn.metadata["note"] = 1
    assert y.grad_fn.metadata == {"note": 1}


def test_node_hooks_replace_gradients_until_removed():
    x, seen = leaf(1, 2), []
    y = x.square()
    before = y.grad_fn.register_prehook(lambda outputs: (outputs[0] * 10,))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.append(outputs[0].tolist()) or (inputs[0] + 1,))
    assert torch.autograd.grad(y.sum(), x, retain_graph=True)[0].tolist() == [21, 41]
    before.remove()
    assert torch.autograd.grad(y.sum(), x, retain_graph=True)[0].tolist() == [3, 5]
    assert seen == [[10, 10], [1, 1]]
    y.grad_fn.register_prehook(lambda outputs: (torch.ones(3),))
    with pytest.raises(RuntimeError, match="changed the shape"):
        y.sum().backward()


def test_a_hook_runs_after_each_accumulation():
    x, seen = leaf(1), []
    handle = x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.item()))
    (x * 2).backward()
    (x * 3).backward(inputs=[x])
    torch.autograd.grad(x * 5, x)
    handle.remove()
    (x * 2).backward()
    assert seen == [2, 5]


def test_saved_tensor_hooks_serve_second_derivatives():
    x, packed = leaf(0, 1), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: packed.append(tensor.tolist()) or len(packed) - 1, lambda n: torch.tensor(packed[n])
    ):
        y = (x.exp() * x).sum()
    (first,) = torch.autograd.grad(y, x, create_graph=True)
    assert len(packed) == 3
    assert torch.allclose(torch.autograd.grad(first.sum(), x)[0], (x + 2) * x.exp())


def test_an_anomaly_names_the_node_and_shows_the_forward_call():
    with torch.autograd.detect_anomaly():
        y = leaf(0).sqrt() * 0
        with (
            pytest.warns(UserWarning, match=r"leaf\(0\).sqrt"),
            pytest.raises(RuntimeError, match="SqrtBackward0"),
        ):
            y.backward()
    assert not torch.is_anomaly_enabled()
    (leaf(0).sqrt() * 0).backward()


def test_batched_gradients():
    x = leaf(1, 2)
    assert torch.autograd.grad(x**2, x, torch.eye(2), is_grads_batched=True)[0].tolist() == [[2, 0], [0, 4]]


@pytest.mark.parametrize(
    "options", [{}, {"vectorize": True}, {"vectorize": True, "strategy": "forward-mode"}]
)
def test_jacobian(options):
    inputs = torch.tensor([1.0, 2.0]), torch.tensor(3.0)
    found = functional.jacobian(lambda a, b: (a * b, a.sum()), inputs, **options)
    assert [[block.tolist() for block in row] for row in found] == [[[[3, 0], [0, 3]], [1, 2]], [[1, 1], 0]]
    assert not found[0][0].requires_grad


def test_products_and_hessians():
    x, v = leaf(1, 2), torch.tensor([1.0, 10.0])

    def f(x):
        return x[0] ** 2 * x[1]

    assert functional.vjp(f, x)[1].tolist() == [4, 1] and functional.jvp(f, x, v)[1].item() == 14
    assert functional.hvp(f, x, v)[1].tolist() == functional.vhp(f, x, v)[1].tolist() == [24, 2]
    assert functional.hessian(f, x, vectorize=True).tolist() == [[4, 2], [2, 0]]
    functional.hessian(f, x, create_graph=True).sum().backward()
    assert x.grad.tolist() == [4, 2]
    with pytest.raises(RuntimeError, match="independent"):
        functional.jacobian(lambda a, b: a * 2, (x, v), strict=True)


def test_dual_tensors():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 10.0]))
        primal, tangent = forward_ad.unpack_dual(x**2)
        assert forward_ad.unpack_dual(torch.ones(1)).tangent is None
        for gradient in torch.func.grad(lambda y: (y**3).sum())(x), torch.autograd.grad((x**3).sum(), x)[0]:
            assert forward_ad.unpack_dual(gradient).tangent.tolist() == [6, 120]
    assert primal.tolist() == [1, 4] and tangent.tolist() == [2, 40] and not tangent.requires_grad


def test_variable_is_a_new_leaf():
    x = torch.autograd.Variable(leaf(1) * 2, requires_grad=True)
    assert x.is_leaf and x.requires_grad and isinstance(torch.ones(1), torch.autograd.Variable)


def doubling(backward_factor, jvp_factor=None, decorate=lambda function: function):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(decorate(lambda ctx, gradient: gradient * backward_factor))
        if jvp_factor:
            jvp = staticmethod(lambda ctx, tangent: tangent * jvp_factor)

    return Double.apply


def test_gradcheck_checks_each_way_that_is_asked_for():
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(doubling(2, 2), x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradcheck(doubling(2, 3), x)
    assert not torch.autograd.gradcheck(doubling(2, 3), x, check_forward_ad=True, raise_exception=False)
    assert torch.autograd.gradgradcheck(torch.sin, x, check_fwd_over_rev=True)


@pytest.mark.parametrize(
    "decorate",
    [torch.autograd.function.once_differentiable, lambda backward: torch.no_grad()(backward)],
)
def test_a_forward_derivative_is_never_silently_lost(decorate):
    with pytest.raises(RuntimeError, match="differentiate"):
        torch.func.jvp(doubling(2, decorate=decorate), (torch.ones(2),), (torch.ones(2),))


def test_gradcheck_covers_both_parts_of_complex_numbers():
    z = torch.tensor([1 + 2j, 0.5j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(torch.exp, z)
    assert not torch.autograd.gradcheck(lambda z: z * z.detach(), z, raise_exception=False)
