"""Writes sample checkpoints, or describes what they hold, under either library.

usage: checkpoints.py write FOLDER
       checkpoints.py describe FOLDER
"""

import collections
import json
import sys
from pathlib import Path

import torch
from torch import nn

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
CLASSES = [nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Flatten, nn.Linear, torch.Generator]


def network():
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(2, 2))
    for parameter in model.parameters():
        parameter.data = torch.arange(parameter.numel()).view(parameter.shape) / 4
    return model


def views():
    whole = torch.arange(12.0).view(3, 4)
    tagged, parameter = torch.ones(1, requires_grad=True), nn.Parameter(torch.ones(1), requires_grad=False)
    tagged.note = parameter.note = "kept"
    odd = [torch.tensor(2), torch.empty(0, 3), torch.empty(2, 3, device="meta").t(), tagged, parameter]
    return [whole, whole, whole[1:, ::2], whole.t(), whole[2].expand(2, 4), *odd]


def complex_views():
    whole = torch.complex(torch.arange(4.0), torch.ones(4))
    tagged = whole.to(torch.complex128).requires_grad_()
    tagged.note = "kept"
    return [whole, whole[1::2], nn.Parameter(whole), tagged, whole.to("meta"), (whole * 2).conj()]


def training():
    weight = nn.Parameter(torch.ones(2))
    optimizer = torch.optim.Adam([weight], lr=0.5, betas=(0.5, 0.75), eps=0.0)
    weight.grad = torch.tensor([1.0, -2.0])
    optimizer.step()
    return {"model": network().state_dict(), "optimizer": optimizer.state_dict()["state"], "epoch": 3}


def values():
    ours = [torch.complex64, torch.bool, torch.Size([2, 3]), torch.device("cuda", 1), torch.strided]
    pythons = [None, True, -(2**70), 0.1, "é", b"\xff", bytearray(b"a"), 1j, {1}, {(1, 2): []}]
    return [*ours, *pythons, collections.Counter("aab"), torch.FloatTensor]


def everything():
    dtypes = [torch.arange(3).to(getattr(torch, name)) for name in DTYPES]
    return {
        "dtypes": dtypes,
        "views": views() + complex_views(),
        "training": training(),
        "values": values(),
        "module": network(),
    }


def describe(value, storages):
    if isinstance(value, torch.Tensor):
        storage = storages.setdefault(value.untyped_storage()._cdata, len(storages))
        layout = value.dtype, value.device, value.shape, value.stride(), value.storage_offset()
        elements = None if value.is_meta else value.resolve_conj().tolist()
        kind = "Parameter" if isinstance(value, nn.Parameter) else "Tensor"
        return f"{kind} {storage} {layout} {value.requires_grad} {vars(value)} {elements}"
    if isinstance(value, nn.Module):
        return [repr(value), value.eval()(torch.ones(1, 1, 2, 2)).mul(1000).round().tolist()]
    if isinstance(value, dict):
        return {f"{type(value).__name__} {key}": describe(item, storages) for key, item in value.items()}
    if isinstance(value, list):
        return [describe(item, storages) for item in value]
    return value.__name__ if isinstance(value, type) else repr(value)


def main(action, folder):
    if action == "write":
        torch.save(everything(), folder / "zip.pt")
        torch.save(everything(), folder / "legacy.pt", _use_new_zipfile_serialization=False)
        torch.save(torch.Generator().manual_seed(3), folder / "generator.pt")
        return
    with torch.serialization.safe_globals(CLASSES):
        loaded = [
            torch.load(folder / "zip.pt"),
            torch.load(folder / "zip.pt", mmap=True),
            # PyTorch refuses the modules in its own legacy files, whatever is allowed.
            torch.load(folder / "legacy.pt", weights_only=torch.__name__ == "rushlight"),
            torch.load(folder / "zip.pt", weights_only=False),
            torch.load(folder / "legacy.pt", weights_only=False),
        ]
        draws = torch.randint(100, (3,), generator=torch.load(folder / "generator.pt")).tolist()
    descriptions = [describe(each, {}) for each in [*loaded, everything()]]
    assert all(each == descriptions[-1] for each in descriptions), descriptions
    print(json.dumps([descriptions[0], draws], indent=1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
