"""What a table of expressions cannot show of the everyday operators: aliasing, plans and messages."""

import pytest

import rushlight as torch


def test_reshaping_in_place_keeps_the_object_and_its_memory():
    base = torch.arange(6.0).view(1, 2, 3)
    x = base[:]
    assert x.squeeze_().t_().unsqueeze_(0) is x
    assert (x.shape, base.shape) == ((1, 3, 2), (1, 2, 3))
    x[0, 2, 0] = -1
    assert base[0, 0, 2] == -1


def test_reshaping_what_the_tape_saved_is_an_error():
    x = torch.rand(2, 2, requires_grad=True) * 1
    y = x.sin()
    x.t_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_views_keep_their_gradients_when_their_base_is_transposed():
    leaf = torch.rand(2, 3, requires_grad=True)
    base = leaf * 2
    row = base[0]
    base.t_()
    (row.sum() + base[1].sum()).backward()
    assert leaf.grad.tolist() == [[2, 4, 2], [0, 2, 0]]


def test_a_parameter_is_reshaped_under_no_grad():
    weight = torch.nn.Parameter(torch.ones(2, 3))
    with torch.no_grad():
        weight.t_()
    weight.sum().backward()
    assert weight.is_leaf and weight.grad.shape == (3, 2)


def test_resize_uses_the_storage_that_is_there():
    x = torch.arange(6)
    assert x.resize_(2).resize_(2, 3).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert x.resize_(1, 2, 2, 2, memory_format=torch.channels_last).stride() == (8, 1, 4, 2)


def test_out_gives_back_the_tensors_that_it_was_given():
    values, indices = torch.empty(0), torch.empty(0, dtype=torch.long)
    result = torch.topk(torch.tensor([1.0, 3.0, 2.0]), 2, out=(values, indices))
    assert result.values is values and result.indices is indices
    assert (values.tolist(), indices.tolist()) == ([3, 2], [1, 2])
    with pytest.raises(TypeError, match="a tensor for each of the 2 results"):
        torch.sort(values, out=values)


def test_out_does_not_become_a_view_of_the_input():
    x, out = torch.zeros(2, 3), torch.empty(0)
    torch.flatten(x, out=out).fill_(1)
    assert x.sum() == 0


def test_cat_may_write_beside_its_inputs_or_over_them():
    buffer = torch.arange(4.0)
    torch.cat([buffer[:1], buffer[1:2]], out=buffer[2:])
    assert buffer.tolist() == [0, 1, 0, 1]
    torch.cat([buffer[:1], buffer[1:2]], out=buffer[1:3])
    assert buffer.tolist() == [0, 0, 1, 1]


def test_two_numbers_are_operands():
    results = [operator(7, 3).item() for operator in (torch.eq, torch.fmod, torch.pow, torch.bitwise_and)]
    assert results == [False, 1, 343, 3]


@pytest.mark.parametrize("length", [7, 8, 63, 64, 511, 512, 5000])
def test_steps_by_doubling_reach_every_length(length):
    ramp = torch.arange(length)
    assert torch.equal(torch.searchsorted(ramp, ramp, right=True), ramp + 1)
    assert torch.zeros(length).logcumsumexp(0).exp().round().long().equal(ramp + 1)
    signs = torch.ones(1).scatter_reduce(0, ramp * 0, -torch.ones(length), "prod")
    assert signs.item() == (-1) ** length


def test_one_plan_serves_many_sizes_without_a_break():
    @torch.compile(fullgraph=True)
    def summarise(x):
        ordered = x.sort().values
        return x.median(), x.quantile(0.3), torch.searchsorted(ordered, x), torch.isin(x, x[:3]), x.histc(4)

    summarise(torch.rand(20))
    before = torch.compiler.stats()["compiles"]
    for length in (21, 33, 60):
        summarise(torch.rand(length))
    assert torch.compiler.stats()["compiles"] == before


def test_a_trace_searches_sequences_whose_length_depends_on_data():
    def search(x):
        kept = x[x > 0]
        return torch.searchsorted(kept, x), torch.isin(x, kept)

    traced = torch.jit(search)
    for count in (3, 0, 90):
        x = torch.arange(100.0) + count - 99
        assert all(map(torch.equal, traced(x), search(x)))


def test_python_functions_are_applied_in_place():
    x = torch.tensor([[1, 2], [3, 4]])
    assert x.apply_(lambda a: a * a).map_(torch.tensor([1, 2]), lambda a, b: a - b).tolist() == [
        [0, 2],
        [8, 14],
    ]


def test_in_place_functions_and_foreach_write_to_their_arguments():
    tensors = [torch.tensor([4.0]), torch.tensor([9.0, 16.0])]
    torch._foreach_sqrt_(tensors)
    torch._foreach_addcmul_(tensors, tensors, tensors, value=2)
    assert torch.neg_(tensors[0]) is tensors[0]
    assert [x.tolist() for x in tensors] == [[-10], [21, 36]]


def test_results_have_classes_that_can_be_named():
    assert isinstance(torch.ones(2).max(0), torch.return_types.max)
    assert isinstance(torch.ones(2).median(0), torch.return_types.median)


def test_what_is_lacking_says_so():
    assert not hasattr(torch.Tensor, "to_sparse")
    with pytest.raises(AttributeError, match=r"Rushlight does not have 'torch\.Tensor\.to_sparse'"):
        torch.ones(2).to_sparse()
    with pytest.raises(AttributeError, match=r"Rushlight does not have 'torch\.hspmm'"):
        torch.hspmm()
    x = torch.ones(2)
    x.indices = "mine"
    assert x.indices == "mine"
