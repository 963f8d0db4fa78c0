"""Reading and writing safetensors, and refusing damaged files."""

import json
import re
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import _C, safetensors

SAMPLE = Path(__file__).parent / "recorded" / "sample.safetensors"  # Written by the safetensors package.
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"


def sample_tensors():
    tensors = {name: torch.arange(6).view(2, 3).to(getattr(torch, name)) for name in DTYPES.split()}
    return {**tensors, "scalar": torch.tensor(1.5), "empty": torch.zeros(0, 2), "größe": torch.ones(1)}


def described(tensors):
    return {name: (tensor.dtype, tensor.shape, tensor.tolist()) for name, tensor in tensors.items()}


def file_of(header, data_bytes):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(data_bytes)


def entry(shape, begin, end, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_reads_the_reference_implementations_file():
    assert described(safetensors.load_file(SAMPLE)) == described(sample_tensors())
    assert described(safetensors.load(SAMPLE.read_bytes())) == described(sample_tensors())
    assert safetensors.load_metadata(SAMPLE) == {"format": "pt"}


def test_round_trip_of_any_layout(tmp_path):
    weight = torch.nn.Parameter(torch.rand(3, 4))
    tensors = {**sample_tensors(), "weight": weight, "tied": weight, "view": weight.t()[1::2]}
    safetensors.save_file(tensors, path := tmp_path / "all.safetensors", {"note": "é\n"})
    assert described(safetensors.load_file(path)) == described(tensors)
    assert safetensors.load_metadata(path) == {"note": "é\n"}
    assert path.read_bytes() == safetensors.save(tensors, {"note": "é\n"})
    assert safetensors.load(safetensors.save({})) == {}


def test_saved_tensors_are_aligned():
    data = safetensors.save(sample_tensors())
    length = int.from_bytes(data[:8], "little")
    for name, fields in json.loads(data[8 : 8 + length]).items():
        assert (8 + length + fields["data_offsets"][0]) % sample_tensors()[name].itemsize == 0


def test_any_nonzero_byte_is_true():
    loaded = safetensors.load(file_of({"mask": entry([2], 0, 2, "BOOL")}, 0) + b"\x00\xfe")
    assert loaded["mask"].sum().item() == 1


DAMAGED = [
    (b"", "truncated: it has 0 bytes"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "Git LFS pointer"),
    (b"\n<!DOCTYPE html><html>404</html>", "HTML"),
    (b"PK\x03\x04\x00\x00\x08\x08" + bytes(40), "zip archive"),
    (b"\xff" * 64, "over the limit"),
    (file_of(b"{nonsense", 0), "not valid JSON"),
    (file_of(b'{"\xff":1}', 0), "not valid JSON"),
    (file_of(b"[" * 200_000, 0), "not valid JSON"),
    (file_of(b'{"w":1,"w":2}', 0), "'w' appears twice"),
    (file_of([], 0), "not a JSON object"),
    (file_of({"__metadata__": {"step": 1}}, 0), "metadata"),
    (file_of({"w": {"dtype": "F32"}}, 0), "needs a dtype, a shape and data_offsets"),
    (file_of({"w": entry([1], 0, 1, "F8_E4M3")}, 1), "dtype 'F8_E4M3'"),
    (file_of({"w": entry([-1, -1], 0, 4)}, 4), "impossible shape"),
    (file_of({"w": entry([1.0], 0, 4)}, 4), "impossible shape"),
    (file_of({"w": entry([2**40, 2**40, 0], 0, 0)}, 0), "impossible shape"),
    (file_of({"w": entry([1], 4, 0)}, 4), "impossible data_offsets"),
    (file_of({"w": entry([2], 0, 4)}, 4), "needs 8 bytes but is given 4"),
    (file_of({"a": entry([1], 0, 4), "b": entry([2**40], 4, 4 + 2**42)}, 8), "truncated"),
    (file_of({"a": entry([2], 0, 8), "b": entry([2], 4, 12)}, 12), "'b' overlaps that of 'a'"),
    (file_of({"a": entry([1], 0, 4), "b": entry([1], 0, 4)}, 4), "overlaps"),
    (file_of({"w": entry([1], 4, 8)}, 8), "4 bytes before 'w'"),
    (file_of({"w": entry([1], 0, 4)}, 6), "last 2 bytes"),
]


@pytest.mark.parametrize(("data", "message"), DAMAGED, ids=[message for _, message in DAMAGED])
def test_damage_is_named_before_anything_is_allocated(tmp_path, data, message):
    (path := tmp_path / "bad.safetensors").write_bytes(data)
    allocated = _C.memory_stats()["total_allocated"]
    with pytest.raises(safetensors.SafetensorError, match=f"bad.safetensors: .*{re.escape(message)}"):
        safetensors.load_file(path)
    with pytest.raises(safetensors.SafetensorError, match=re.escape(message)):
        safetensors.load(data)
    assert _C.memory_stats()["total_allocated"] == allocated


def test_every_truncation_is_noticed():
    data = SAMPLE.read_bytes()
    for length in range(len(data)):
        with pytest.raises(safetensors.SafetensorError, match="truncated"):
            safetensors.load(data[:length])


def test_an_interrupted_save_keeps_the_earlier_file(tmp_path):
    class Interrupting(torch.Tensor):
        def _tobytes(self):
            raise KeyboardInterrupt

    safetensors.save_file({"a": torch.ones(1)}, path := tmp_path / "run.safetensors")
    with pytest.raises(KeyboardInterrupt):
        safetensors.save_file({"a": torch.zeros(1), "b": Interrupting([1])}, path)
    assert list(tmp_path.iterdir()) == [path]
    assert safetensors.load_file(path)["a"].item() == 1


def test_saving_follows_links_and_keeps_permissions(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    safetensors.save_file({"a": torch.ones(1)}, link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert list(safetensors.load_file(target)) == ["a"]


def test_mistakes_in_saving(tmp_path):
    with pytest.raises(ValueError, match="'epoch' is int, not a tensor"):
        safetensors.save({"epoch": 3})
    with pytest.raises(TypeError, match="strings to strings"):
        safetensors.save({}, {"epoch": 3})
    with pytest.raises(TypeError, match="state_dict"):
        safetensors.save(torch.nn.ReLU())
    with pytest.raises(FileNotFoundError, match="absent does not exist"):
        safetensors.save_file({}, tmp_path / "absent" / "file")
    with pytest.raises(OSError, match="not a regular file"):
        safetensors.save_file({}, tmp_path)
