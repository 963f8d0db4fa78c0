import gzip
import json

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.profiler import ProfilerActivity, profile, record_function, schedule, tensorboard_trace_handler


def by_key(profiler, **options):
    return {entry.key: entry for entry in profiler.key_averages(**options)}


def test_operators_kernels_and_labels():
    layer, x = nn.Linear(4, 3), torch.ones(2, 4)
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True, with_flops=True) as profiler:
        with record_function("forward"):
            y = layer(x).relu_().relu()
        y.sum().backward()
    found = by_key(profiler)
    assert {"aten::relu_", "kernel: relu", "routine: matmul", "LinearBackward0"} <= found.keys()
    assert found["aten::linear"].flops == 2 * 2 * 4 * 3
    linear = next(event for event in profiler.events() if event.name == "aten::linear")
    assert linear.input_shapes == [[2, 4], [3, 4], [3]] and linear.cpu_parent.name == "forward"
    assert found["forward"].cpu_time_total > linear.cpu_time_total > linear.self_cpu_time_total > 0
    top = sum(event.cpu_time_total for event in profiler.events() if not event.cpu_parent)
    assert profiler.key_averages().self_cpu_time_total == pytest.approx(top)


def test_compiled_kernels_are_named_by_their_operators():
    @torch.compile
    def fused(x):
        return (x.exp() + 1).log()

    fused(torch.ones(3))
    with profile() as profiler:
        for _ in range(3):
            fused(torch.ones(3))
    found = by_key(profiler)
    assert found["kernel: exp, add, log"].count == found["compiled: fused"].count == 3
    assert found["kernel: exp, add, log"].cpu_parent.name == "compiled: fused"


def test_the_table():
    with profile(record_shapes=True, profile_memory=True) as profiler:
        kept = [torch.ones(size).cos() for size in (1024, 1024, 2)]
    averages = profiler.key_averages(group_by_input_shape=True)
    cosines = [entry for entry in averages if entry.key == "aten::cos"]
    assert [(entry.input_shapes, entry.count) for entry in cosines] == [([[1024]], 2), ([[2]], 1)]
    assert cosines[0].cpu_memory_usage >= 2 * 4 * len(kept[0])
    lines = averages.table(sort_by="cpu_time_total", row_limit=2).splitlines()
    assert len(lines) == 7 and "Self CPU Mem" in lines[1] and "Input Shapes" in lines[1]
    assert max(averages, key=lambda entry: entry.cpu_time_total).key in lines[3]
    assert "aten::cos" in averages.table(sort_by="self_cuda_time_total", row_limit=-1)
    with pytest.raises(AttributeError, match="cannot sort by 'speed'"):
        averages.table(sort_by="speed")


def test_flops_of_a_convolution():
    with profile(with_flops=True) as profiler:
        nn.Conv2d(3, 5, 3, stride=2, padding=1)(torch.ones(2, 3, 8, 8))
    assert by_key(profiler)["aten::conv2d"].flops == 2 * (2 * 5 * 4 * 4) * (3 * 3 * 3)


def test_schedules_follow_pytorchs():
    # The expected values are PyTorch 2.14.1's.
    actions = schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=2, skip_first_wait=1)
    assert [actions(step).value for step in range(12)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0, 0]
    seen = []

    def ready(profiler):
        seen.append(
            (profiler.step_num, by_key(profiler)["ProfilerStep*"].count, by_key(profiler)["aten::neg"].count)
        )

    with profile(
        schedule=schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1), on_trace_ready=ready
    ) as p:
        for _ in range(8):
            torch.ones(1).neg()
            p.step()
    assert seen == [(5, 2, 2), (8, 2, 1)]


def test_traces_and_stacks(tmp_path):
    @record_function('a "name"\n')
    def work():
        torch.ones(10000).sin()

    handler = tensorboard_trace_handler(str(tmp_path / "runs"), "worker", use_gzip=True)
    with profile(on_trace_ready=handler, with_stack=True) as profiler:
        work()
    (path,) = (tmp_path / "runs").glob("worker.*.pt.trace.json.gz")
    spans = {span["name"]: span for span in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]}
    outer, inner = spans['a "name"\n'], spans["kernel: sin"]
    assert outer["ph"] == "X" and outer["ts"] < inner["ts"] < outer["ts"] + outer["dur"]
    assert "torch.ones(10000).sin()" in spans["aten::sin"]["args"]["Call stack"][0]
    profiler.export_stacks(tmp_path / "stacks")
    assert "torch.ones(10000).sin();kernel:_sin " in (tmp_path / "stacks").read_text()


def test_the_older_interface():
    with torch.autograd.profiler.profile() as profiler, torch.autograd.profiler.record_function("part"):
        handle = torch.ops.profiler._record_function_enter("inner")
        torch.ones(2).abs()
        torch.ops.profiler._record_function_exit(handle)
    assert {"part", "inner", "aten::abs"} <= by_key(profiler).keys() and "aten::abs" in str(profiler)
    with torch.autograd.profiler.profile(enabled=False) as nothing, record_function("unseen"):
        assert nothing is None


def test_mistakes_leave_it_usable():
    with pytest.raises(RuntimeError, match="another profiler"), profile(), profile():
        pass
    with pytest.raises(RuntimeError), profile() as profiler:
        torch.ones(2) + torch.ones(3)
    assert "aten::add" in by_key(profiler)
    with pytest.raises(AssertionError, match="no cycle has ended"):
        profile().events()
    with pytest.warns(UserWarning, match="no CUDA device"):
        profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])


def test_stopping_inside_a_backward_pass():
    profiler, x = profile(), torch.ones(2, requires_grad=True)
    y = x.sin()
    y.register_hook(lambda gradient: profiler.stop())
    profiler.start()
    y.sum().backward()
    assert "SumBackward0" in by_key(profiler) and "SinBackward0" not in by_key(profiler)
