"""Subclasses of Tensor that override operators."""

import copy

import pytest

import rushlight as torch


class Plain(torch.Tensor):
    pass


class Derived(Plain):
    pass


def test_results_keep_the_most_derived_class():
    x, y = torch.ones(2, 3).as_subclass(Plain), torch.ones(3).as_subclass(Derived)
    kept = [
        x + 1,
        1 - x,
        -x,
        x[0],
        x.sum(),
        x.float(),
        x.T,
        torch.cat([torch.ones(1, 3), x]),
        x.max(0).values,
    ]
    kept += [x.clone(), x.to(torch.float64), torch.ones(3)[x[0].long()], copy.deepcopy(x), x.split(1)[1]]
    kept += [x.data, torch.zeros_like(x), x.new_ones(1)]
    assert [type(each) for each in kept] == [Plain] * len(kept)
    assert type(x * y) is Derived and repr(y) == "Derived([1., 1., 1.])"
    assert x.add_(1) is x and x.tolist() == [[2.0] * 3] * 2
    with torch._C.DisableTorchFunctionSubclass():
        assert type(x + 1) is torch.Tensor
    assert type(torch.nn.Parameter(torch.ones(2)) * 2) is torch.Tensor


def test_gradients_flow_through_as_subclass_but_not_make_subclass():
    x = torch.ones(2, requires_grad=True)
    (x.as_subclass(Plain) * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]
    leaf = torch.Tensor._make_subclass(Plain, x, True)
    assert type(leaf) is Plain and leaf.is_leaf and leaf.requires_grad


def test_torch_function_is_told_of_each_public_call_once():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    x, plain = torch.ones(2).as_subclass(Logged), torch.zeros(2)
    x.to(torch.float64), x + x, torch.add(plain, other=x), torch.stack([plain, x]), x.detach()
    plain[:] = x
    methods = torch.Tensor
    assert seen == [methods.to, methods.add, torch.add, torch.stack, methods.detach, methods.__setitem__]
    assert plain.tolist() == [1, 1]


def test_unrelated_subclasses_do_not_mix():
    class Other(torch.Tensor):
        pass

    with pytest.raises(TypeError, match=r"no implementation found.*Plain, Other"):
        torch.add(torch.ones(1).as_subclass(Plain), torch.ones(1).as_subclass(Other))


def test_a_class_that_is_no_tensor_may_override():
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__

    assert torch.mean(Duck()) == "mean" and torch.cat([torch.ones(1), Duck()]) == "cat"
    assert torch.overrides.has_torch_function([1, Duck()])
    assert not torch.overrides.has_torch_function([torch.ones(1), torch.nn.Parameter(torch.ones(1))])


def test_dispatch_cannot_be_silenced():
    class Internal(torch.Tensor):
        @classmethod
        def _dispatch(cls, func, args, kwargs):
            return func.__name__

    x = torch.ones(2).as_subclass(Internal)
    with torch._C.DisableTorchFunctionSubclass():
        names = [2 / x, torch.ones(2) @ x, x > 1, ~x, x[0], x.sin(), torch.cat([x]), x.__iadd__(1)]
    assert names == [
        "__rtruediv__",
        "__matmul__",
        "__gt__",
        "__invert__",
        "__getitem__",
        "sin",
        "cat",
        "__iadd__",
    ]
