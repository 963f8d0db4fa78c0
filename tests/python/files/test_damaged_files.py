"""Seeded fuzzing of every parser of files. `FUZZ_ROUNDS=100000` runs it for longer."""

import io
import os
import pickle
import random
import zipfile
from pathlib import Path

import pytest
from test_serialization import rezipped, saved

import rushlight as torch
from rushlight import safetensors

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "400"))
WHOLE = torch.arange(6.0).view(2, 3)
TENSORS = {"whole": WHOLE, "view": WHOLE.t()[1:], "flags": WHOLE > 1}
VALUE = {
    **TENSORS,
    "more": [torch.nn.Parameter(WHOLE), {1}, b"b", WHOLE.shape, WHOLE.device, WHOLE.to("meta")],
}
FRAGMENTS = [
    b"\xff" * 4,
    b"\0" * 8,
    b"\xff" * 7 + b"\x7f",
    b"\x8a\x08" + b"\x3f" * 8,
    b"9" * 20,
    b"-",
    b"[",
    b"R",
]
# A damaged name of a device or a layout is no different from one that Rushlight lacks.
EXPECTED = (pickle.UnpicklingError, EOFError, safetensors.SafetensorError, NotImplementedError)


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        # Tar files are mostly padding.
        place = next((p for _ in range(20) if data[p := chance.randrange(len(data))]), 0)
        source = chance.randrange(len(data))
        piece = chance.choice([chance.randbytes(1), chance.choice(FRAGMENTS), data[source : source + 9], b""])
        data[place : place + chance.choice([len(piece), len(piece), 0, 1, 2])] = piece
    return bytes(data if chance.random() < 0.9 else data[: chance.randrange(len(data))])


def try_loading(data):
    try:
        return torch.load(io.BytesIO(data), map_location="cpu")
    except EXPECTED:
        return None


def read_every_element(value):
    for tensor in value.values() if isinstance(value, dict) else ():
        if isinstance(tensor, torch.Tensor) and not tensor.is_meta and tensor.numel() < 10**4:
            assert len(tensor._tobytes()) == tensor.nbytes


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_archive_is_refused_or_gives_the_same_tensors(compression):
    chance, data = random.Random(1), rezipped(saved(TENSORS), compression) if compression else saved(TENSORS)
    results = [try_loading(damaged(data, chance)) for _ in range(ROUNDS)]
    for result in filter(None, results):
        assert {name: x.tolist() for name, x in result.items()} == {
            name: x.tolist() for name, x in TENSORS.items()
        }
    assert results.count(None) > ROUNDS / 2


@pytest.mark.parametrize("protocol", [2, 4])
def test_damaged_pickles_behind_good_checksums(protocol):
    chance, data = random.Random(2), saved(VALUE, pickle_protocol=protocol)
    for _ in range(ROUNDS):
        read_every_element(try_loading(rezipped(data, data_pkl=lambda pickled: damaged(pickled, chance))))


@pytest.mark.parametrize(
    "data",
    [
        saved(VALUE, _use_new_zipfile_serialization=False),
        (Path(__file__).parent / "recorded/tar.pt").read_bytes(),
        safetensors.save(TENSORS, {"note": "x"}),
    ],
    ids=["legacy", "tar", "safetensors"],
)
def test_formats_without_checksums(data):
    chance = random.Random(3)
    for _ in range(ROUNDS):
        read_every_element(try_loading(damaged(data, chance)))


def test_damaged_safetensors_raise_only_their_own_error():
    chance, data = random.Random(4), safetensors.save(TENSORS, {"note": "x"})
    refused = 0
    for _ in range(ROUNDS):
        try:
            read_every_element(safetensors.load(damaged(data, chance)))
        except safetensors.SafetensorError:
            refused += 1
    assert refused > ROUNDS / 2


@pytest.mark.parametrize("is_zip", [True, False])
def test_every_truncation_is_called_one(is_zip):
    data = saved(WHOLE, _use_new_zipfile_serialization=is_zip)
    for length in range(1, len(data)):
        with pytest.raises(RuntimeError, match="truncated"):
            torch.load(io.BytesIO(data[:length]))
