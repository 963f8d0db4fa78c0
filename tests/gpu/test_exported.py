"""An exported file runs on any device, wherever it was traced."""

import io
import sys
from pathlib import Path

import pytest

import rushlight as torch
from rushlight.testing import assert_close

sys.path.append(str(Path(__file__).parents[1] / "python/export"))

import export_samples


def test_a_file_from_the_cpu_runs_on_the_device(device):
    program = torch.export.load(export_samples.RECORDED / "encoder-1.rush")
    module, ids = program.module().to(device), export_samples.token_ids(torch, 3, 6)
    results = module(ids.to(device))
    assert {result.device for result in results.values()} == {device}
    assert_close({name: result.cpu() for name, result in results.items()}, program.module()(ids))
    with pytest.raises(torch.export.InputError, match="but the call is on cpu"):
        module(ids)


def test_a_file_from_the_device_runs_on_the_cpu(device):
    layer, shift = torch.nn.Linear(3, 2).to(device), torch.tensor([1.0, 2.0])

    def function(x):
        return layer(x) + shift.to(device) * torch.tensor(2.0)

    x, file = torch.randn(4, 3), io.BytesIO()
    program = torch.export(function, (x.to(device),))
    assert_close(program.module()(x.to(device)), function(x.to(device)))
    torch.export.save(program, file)
    assert_close(torch.export.load(io.BytesIO(file.getvalue())).module()(x), function(x.to(device)).cpu())
