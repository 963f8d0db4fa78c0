"""What programs expect of a GPU. These also run on mocks of NVIDIA's and AMD's libraries."""

import copy
import io
import os
import pickle

import pytest

import rushlight as torch

F = torch.nn.functional


def test_moving_and_naming(device, gpu):
    x = torch.arange(6.0).view(2, 3).t().to(device)
    assert (x.device, x.get_device(), x.is_cpu, x.stride()) == (
        torch.device(device.type, 0),
        0,
        False,
        (1, 3),
    )
    assert x.to(device) is x and x.cpu().tolist() == x.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert repr(x[0]) == f"tensor([0., 3.], device='{device}')" and x[2, 1].item() == 5
    assert (
        x.type() == f"torch.{device.type}.FloatTensor"
        and isinstance(x, gpu.FloatTensor)
        and not isinstance(x, torch.FloatTensor)
    )
    assert x.type(torch.LongTensor).is_cpu and gpu.LongTensor([1]).device == device
    with torch.device(device):
        assert {torch.ones(1).device, torch.tensor([1]).device, torch.nn.Linear(1, 1).weight.device} == {
            device
        }
    assert gpu.is_available() and gpu.get_device_properties(0).total_memory >= gpu.mem_get_info()[0] > 0
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        x.numpy()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device=f"{device.type}:{gpu.device_count()}")


def test_only_numbers_and_indices_cross_by_themselves(device):
    x, scale = torch.ones(3, device=device, requires_grad=True), torch.tensor(2.0, requires_grad=True)
    (x * scale)[torch.tensor([0, 0, 2])].sum().backward()
    assert x.grad.tolist() == [4, 0, 2] and scale.grad.is_cpu and scale.grad.item() == 3
    with pytest.raises(
        RuntimeError, match=f"add: Expected all tensors to be on the same device.* cpu .* {device}"
    ):
        x + torch.ones(3)
    with pytest.raises(RuntimeError, match="same device"):
        torch.tensor(1.0).add_(x.detach().sum())


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile, torch.jit], ids=["eager", "compile", "jit"])
def test_gradients_flow_between_devices(device, wrap):
    function = wrap(lambda x: (x.to(device) * 3).cpu() * x)
    for length in (3, 5, 2):
        x = torch.arange(float(length), requires_grad=True)
        function(x).sum().backward()
        assert x.grad.tolist() == [6 * n for n in range(length)]


def test_numbers_combine_with_complex_tensors(device):
    z = torch.tensor([1 + 2j, -3j])
    for function in (lambda x: x**0.5, lambda x: 2j**x):
        torch.testing.assert_close(function(z.to(device)).cpu(), function(z))


def test_transforms(device):
    x = torch.arange(6.0).view(2, 3)
    slopes = torch.vmap(torch.func.grad(lambda row: (row.to(device) * row.to(device)).sum()))(x)
    assert slopes.is_cpu and slopes.equal(2 * x)
    assert torch.func.jacfwd(lambda y: y * y)(x[1].to(device)).diagonal().tolist() == [6, 8, 10]


def test_jit_guards_the_device(device):
    function = torch.jit(lambda x: x + 1)
    assert [function(torch.ones(1, device=place)).device for place in ("cpu", device, "cpu")] == [
        torch.device("cpu"),
        device,
        torch.device("cpu"),
    ]


def test_saving_and_copying(device):
    x = torch.arange(4.0, device=device)
    file = io.BytesIO()
    torch.save([x, x[2:]], file)
    whole, part = torch.load(io.BytesIO(file.getvalue()))
    part.zero_()
    assert whole.device == device and whole.tolist() == [0, 1, 0, 0]
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")[1].equal(torch.tensor([2.0, 3.0]))
    for duplicate in copy.deepcopy(x), pickle.loads(pickle.dumps(x)):
        assert duplicate.device == device and duplicate.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile], ids=["eager", "compile"])
def test_a_bad_index_is_an_exception_and_changes_nothing_after_it(device, wrap):
    table, calls = torch.ones(4, 2, device=device), torch.zeros((), device=device)
    step = wrap(lambda ids: (F.embedding(ids, table), calls.add_(1))[0])
    with pytest.raises(IndexError, match="index 9000000000 "):
        step(torch.tensor([0, 9 * 10**9], device=device))
    assert step(torch.tensor([3], device=device)).tolist() == [[1, 1]] and calls.item() == 1


def test_memory_is_counted_reused_and_limited(device, gpu):
    gpu.empty_cache()
    gpu.reset_peak_memory_stats()
    held, reserved = gpu.memory_allocated(), gpu.memory_reserved()
    for _ in range(3):
        x = torch.empty(5 << 20, device=device)
        assert gpu.memory_allocated() - held == 20 << 20
        del x
    assert gpu.max_memory_allocated() - held == gpu.memory_reserved() - reserved == 20 << 20
    parts = [torch.empty(1 << 20, device=device) for _ in range(4)]
    del parts
    assert torch.empty(5 << 20, device=device).numel() and gpu.memory_reserved() - reserved == 20 << 20
    with pytest.raises(
        torch.OutOfMemoryError, match=f"out of memory: tried to allocate 4096.00 GiB on {device}"
    ):
        torch.empty(1 << 40, device=device)
    assert gpu.memory_reserved() == reserved and gpu.memory_stats()["num_ooms"] > 0
    gpu.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(torch.OutOfMemoryError, match="limit"):
            torch.ones(1 << 24, device=device)
    finally:
        gpu.set_per_process_memory_fraction(1.0)
    assert (torch.ones(2, device=device) + 1).tolist() == [2, 2]


def test_streams_and_events(device, gpu):
    side, start, end = gpu.Stream(), gpu.Event(enable_timing=True), gpu.Event(enable_timing=True)
    x = torch.ones(1000, device=device)
    start.record()
    side.wait_stream(gpu.current_stream())
    with gpu.stream(side):
        assert gpu.current_stream() == side != gpu.default_stream()
        y = x + 1
    # The other stream may still read this memory, so it must not come back yet.
    del x
    others = [torch.full((1000,), 7.0, device=device) for _ in range(3)]
    assert others[0][0].item() == 7
    gpu.current_stream().wait_stream(side)
    end.record()
    assert y.tolist() == [2] * 1000 and end.query() and start.elapsed_time(end) >= 0
    gpu.synchronize()
    assert side.query() and gpu.current_stream() == gpu.default_stream()
    with pytest.raises(ValueError, match="enable_timing"):
        gpu.Event().elapsed_time(end)


def test_pinned_memory_and_copies_that_do_not_block(device):
    x = torch.arange(1000.0).pin_memory()
    assert x.is_pinned() and x.pin_memory() is x and not torch.ones(1).is_pinned()
    y = x.to(device, non_blocking=True)
    del x
    assert torch.zeros(1000).pin_memory().sum().item() == 0
    back = (y + 1).to("cpu", non_blocking=True)
    assert back.is_pinned() and back[-1].item() == 1000
    assert back.copy_(y, non_blocking=True).sum().item() == 499500
    batch = next(iter(torch.utils.data.DataLoader([{"x": torch.ones(2)}], pin_memory=True)))
    assert batch["x"].is_pinned()


def test_several_devices(device, gpu):
    if gpu.device_count() < 2:
        pytest.skip("there is only one such device")
    with gpu.device(1):
        x = torch.ones(2, device=device.type, requires_grad=True)
    assert (x.device.index, gpu.current_device()) == (1, 0)
    (x + 1).to(device).sum().backward()
    assert x.grad.device == x.device and x.grad.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="same device"):
        x + x.to(device)


def test_random_numbers(device, gpu):
    torch.manual_seed(5)
    host, state = torch.get_rng_state(), gpu.get_rng_state()
    uniform, normal = torch.rand(20000, device=device).cpu(), torch.randn(20000, device=device).cpu()
    assert (
        uniform.min() >= 0
        and uniform.max() < 1
        and abs(uniform.mean() - 0.5) < 0.01
        and abs(uniform.var() - 1 / 12) < 0.005
    )
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03 and abs((normal**4).mean() - 3) < 0.2
    assert abs(torch.empty(20000, device=device).exponential_(2).cpu().mean() - 0.5) < 0.02
    assert (torch.randint(-2, 3, (20000,), device=device).cpu() + 2).bincount().min() > 3700
    assert sorted(order := torch.randperm(50, device=device).tolist()) == list(range(50)) != order
    assert abs(F.dropout(torch.ones(20000, device=device), 0.25).cpu().eq(0).float().mean() - 0.25) < 0.02
    assert torch.get_rng_state().equal(host)
    draw = torch.jit(lambda: torch.rand(20000, device=device))
    assert not draw().cpu().equal(draw().cpu())
    gpu.set_rng_state(state)
    assert draw().cpu().equal(uniform)
    assert (
        torch.rand(20000, device=device, generator=torch.Generator(device).manual_seed(5))
        .cpu()
        .equal(uniform)
    )
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(1, device=device, generator=torch.Generator())


def test_autocast_and_the_scaler(device):
    layer, x = torch.nn.Linear(8, 8, device=device), torch.ones(8, 8, device=device)
    optimizer, scaler = torch.optim.SGD(layer.parameters(), 0.1), torch.GradScaler(device.type, 2.0**20)
    before = layer.weight.detach().cpu()
    while layer.weight.cpu().equal(before):
        optimizer.zero_grad()
        with torch.autocast(device.type):
            y = layer(x)
            loss = y.sum()
            assert (y.dtype, loss.dtype, (before @ before).dtype) == (
                torch.float16,
                torch.float32,
                torch.float32,
            )
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 4096
    torch.testing.assert_close(layer.weight.cpu(), before - 0.8)


def test_a_plan_replays_with_new_numbers_and_values(device):
    weight = torch.eye(8, device=device).flip(0)

    @torch.compile
    def step(x, amount):
        for _ in range(4):
            x.copy_(x @ weight + amount)

    x, before = torch.zeros(8, 8, device=device), torch._C.graph_replays(weight._place)
    for amount in range(12):
        step(x, float(amount))
    assert x.tolist() == [[4 * 66] * 8] * 8
    assert (torch._C.graph_replays(weight._place) > before) == (device.type == "cuda")


def test_work_on_the_host_is_shown(device):
    x = torch.tensor([[4.0, 2.0], [2.0, 5.0]], device=device)
    assert torch.linalg.cholesky(x).tolist() == [[2, 0], [1, 2]]
    assert "cholesky (through the host)" in str(torch.explain(torch.linalg.cholesky)(x))


def test_a_forked_child_is_told_and_keeps_the_cpu(device):
    x = torch.ones(1, device=device)
    if (child := os.fork()) == 0:
        try:
            (x + 1).item()
        except RuntimeError as error:
            os._exit(0 if "spawn" in str(error) and (torch.ones(1) + 1).item() == 2 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_what_belongs_to_a_tensor_follows_it(device):
    nn = torch.nn
    model = nn.GRU(3, 2)
    packed = nn.utils.rnn.pack_sequence([torch.randn(2, 3), torch.randn(3, 3)], enforce_sorted=False)
    optimizer = torch.optim.Adam(model.parameters())
    model(packed)[1].sum().backward()
    optimizer.step()

    moved = copy.deepcopy(model).to(device)
    resumed = torch.optim.Adam(moved.parameters())
    resumed.load_state_dict(optimizer.state_dict())
    for each, stepper, batch in ((model, optimizer, packed), (moved, resumed, packed.to(device))):
        stepper.zero_grad()
        each(batch)[1].sum().backward()
        stepper.step()
    torch.testing.assert_close(moved.weight_hh_l0.cpu(), model.weight_hh_l0)

    scores, rest = torch.randn(6, 2, 4).log_softmax(2), (torch.tensor([1, 2, 3, 3]), [6, 5], [2, 2])
    losses = [nn.functional.ctc_loss(each, *rest).cpu() for each in (scores, scores.to(device))]
    torch.testing.assert_close(*losses)
    with torch.device(device):
        assert torch.tril_indices(2, 2).device == torch.triu_indices(2, 2).device == device


def test_gradients_on_several_devices_are_clipped_together(device):
    weights = [torch.ones(2, device=each, requires_grad=True) for each in (device, "cpu")]
    sum(weight.sum() for weight in weights).backward()
    assert torch.nn.utils.clip_grad_norm_(weights, 1.0).item() == pytest.approx(2)
    assert [weight.grad.tolist() for weight in weights] == [pytest.approx([0.5, 0.5])] * 2
