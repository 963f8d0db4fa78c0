"""Checkpoints: what they keep, what they refuse to run, and that saving spares the earlier file."""

import argparse
import collections
import io
import json
import mmap
import os
import pickle
import resource
import stat
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import nn, serialization

HERE = Path(__file__).parent


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def loaded(data, **options):
    return torch.load(io.BytesIO(data), **options)


def rezipped(data, compression=zipfile.ZIP_STORED, **changes):
    """The archive with some records, named by their last part, replaced by a function of their bytes."""
    result, source = io.BytesIO(), zipfile.ZipFile(io.BytesIO(data))
    with zipfile.ZipFile(result, "w", compression) as archive:
        for name in source.namelist():
            change = changes.get(name.rpartition("/")[2].replace(".", "_"), bytes)
            archive.writestr(name, change(source.read(name)))
    return result.getvalue()


def around(pickled):
    return rezipped(saved(torch.ones(2)), data_pkl=lambda _: pickled)


@pytest.mark.parametrize("writer", ["pytorch-2.14", "rushlight-0.1", "now"])
def test_samples_load_as_they_do_in_pytorch(python, tmp_path, writer):
    folder = tmp_path if writer == "now" else HERE / "recorded" / writer
    if writer == "now":
        assert python("-m", "rushlight", HERE / "checkpoints.py", "write", folder).stderr == ""
    result = python("-m", "rushlight", HERE / "checkpoints.py", "describe", folder)
    assert result.stderr == ""
    assert json.loads(result.stdout) == json.loads((HERE / "recorded/checkpoints.json").read_text())


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("is_zip", [True, False])
def test_files_name_pytorch_in_every_protocol(protocol, is_zip):
    value = [
        nn.Linear(1, 1),
        torch.int8,
        torch.channels_last,
        nn.functional.gelu,
        "rushlight.nn",
        torch.ones(1),
    ]
    data = saved(value, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    unsafe = serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    assert "torch.nn.modules.linear.Linear" in unsafe and not any("rushlight" in name for name in unsafe)
    back = loaded(data, weights_only=False)
    assert torch.equal(back[0].weight, value[0].weight) and back[1:5] == value[1:5]
    if protocol > 1:
        with serialization.safe_globals([nn.Linear, nn.functional.gelu]):
            assert loaded(data)[1:5] == value[1:5]


def test_loaded_tensors_are_leaves_that_share_as_they_did():
    whole = torch.arange(4.0, requires_grad=True) * 1
    first, part, bits, storage = loaded(saved([whole, whole[2:], whole.view(torch.int32), whole.storage()]))
    assert first.is_leaf and first.requires_grad and part.is_leaf
    part.detach().zero_()
    assert first.tolist() == storage.tolist() == [0, 1, 0, 0] and bits.tolist() == [0, 0x3F800000, 0, 0]


def test_training_resumes_exactly():
    def start():
        model = nn.Linear(2, 2)
        optimizer = torch.optim.AdamW(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2])

    def step(model, optimizer, schedule):
        optimizer.zero_grad()
        model(torch.ones(2)).square().sum().backward()
        optimizer.step()
        schedule.step()

    first, second = start(), start()
    step(*first)
    for part, state in zip(second, loaded(saved([part.state_dict() for part in first]))):
        part.load_state_dict(state)
    for run in first, second, first, second:
        step(*run)
    assert torch.equal(first[0].weight, second[0].weight)


class Marked(torch.Tensor):
    pass


def test_subclasses_and_other_classes_need_permission():
    data = saved([torch.ones(1).as_subclass(Marked), argparse.Namespace(rate=2)])
    with pytest.raises(pickle.UnpicklingError, match=r"Marked.*safe_globals.*weights_only=False"):
        loaded(data)
    with serialization.safe_globals([Marked, (argparse.Namespace, "argparse.Namespace")]):
        tensor, settings = loaded(data)
    assert type(tensor) is Marked and settings.rate == 2 and serialization.get_safe_globals() == []


@pytest.mark.parametrize(
    "pickled",
    [
        b"cos\nmkdir\n(Vmade\ntR.",
        b"\x8c\x02os\x8c\x05mkdir\x93Vmade\n\x85R.",
        b"(Vmade\nios\nmkdir\n.",
        b"c__builtin__\ngetattr\n.",
        b"ctorch\nload\n.",
        b"ctorch._utils\nrushlight\n.",
        b"ctorch._utils\n_rebuild_tensor_v2.__globals__\n.",
        b"ctorch\nTensor\n(J\xff\xff\xff\x7ftR.",
        b"ctorch\nTensor\nN}Vmade\nK\x01s\x86b.",
        b"ctorch\nfloat32\nN}Vitemsize\nK\x01s\x86b.",
        b"ctorch._tensor\n_rebuild_from_type_v2\n(c__builtin__\nbytearray\nctorch\nTensor\nK\x09\x85}tR.",
        b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R.",
        b"c_codecs\nencode\nVa\nVrot13\n\x86R.",
        b"\x8e" + struct.pack("<Q", 2**40) + b".",
        b"})" + b"\x85" * 100_000 + b"Ns.",
        b"})q\x00" + b"h\x00\x86q\x00" * 100 + b"Ns.",
    ],
    ids=lambda pickled: repr(pickled[:40]),
)
def test_loading_runs_nothing_and_changes_no_class(pickled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pickle.UnpicklingError):
        loaded(around(pickled))
    assert not os.listdir() and not hasattr(torch.Tensor, "made") and torch.float32.itemsize == 4


def test_nesting_and_memo_numbers_cost_nothing():
    assert len(loaded(around(b"]r\xff\xff\xff\x7f" + b"]" * 20_000 + b"a" * 20_000 + b"."))) == 1


def claiming(old, new):
    return rezipped(saved(torch.ones(77)), data_pkl=lambda pickled: pickled.replace(b"K" + old, new, 1))


def zip_of(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, b"")
    return file.getvalue()


LEGACY = saved(torch.ones(77), _use_new_zipfile_serialization=False)
HUGE = b"\x8a\x06" + (2**45).to_bytes(6, "little")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (LEGACY[:-1], "truncated"),
        (LEGACY[:150], "truncated"),
        (LEGACY[:5], "truncated"),
        (LEGACY.replace(struct.pack("<q", 77), struct.pack("<q", 2**45)), f"claims {2**47}"),
        (claiming(b"M", HUGE), f"claims {2**45} torch.float32 elements, but has 308 bytes"),
        (claiming(b"M\x85", HUGE + b"\x85"), "does not fit a storage of 77"),
        (saved(torch.ones(1)).replace(b"cpu", b"cpv"), "checksum of data.pkl"),
        (saved(1) + saved(2), "only one|cannot be read"),
        (rezipped(saved(1), version=lambda _: b"11"), "version 11"),
        (rezipped(saved(1), byteorder=lambda _: b"big"), "big-endian"),
        (zip_of("m/data.pkl", "m/constants.pkl", "m/code/m.py"), "TorchScript"),
        (zip_of("model.pt", "notes.txt"), "extract it"),
        (pickle.dumps({}), "pickle.load"),
        (b"\x93NUMPY\x01\x00", "numpy.load"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (bytes(100), "zeros"),
        (b"Entry not found", "begins with b'Entry not found'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(data, words):
    with pytest.raises(serialization.CheckpointError, match=words):
        loaded(data)


def test_compressed_archives_load():
    data = rezipped(saved(torch.arange(10**5)), zipfile.ZIP_DEFLATED)
    assert torch.equal(loaded(data), torch.arange(10**5))


def test_any_byte_is_a_proper_bool(tmp_path):
    (tmp_path / "flags").write_bytes(rezipped(saved(torch.ones(2).bool()), **{"0": lambda _: b"\x07\x00"}))
    assert torch.load(tmp_path / "flags", mmap=True).long().tolist() == [1, 0]


def test_the_first_releases_tar_files():
    weights = torch.load(HERE / "recorded/tar.pt")
    assert weights["weight"].tolist() == [[0, 1, 2], [3, 4, 5]] and weights["part"].tolist() == [3, 4]
    empty = io.BytesIO()
    with tarfile.open(fileobj=empty, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.pt"))
    with pytest.raises(RuntimeError, match="extract it"):
        loaded(empty.getvalue())


def test_map_location():
    data = rezipped(
        saved(torch.ones(2)), data_pkl=lambda text: text.replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:1")
    )
    for place in "cpu", torch.device("cpu"), {"cuda:1": "cpu"}, lambda storage, _: storage.clone():
        assert loaded(data, map_location=place).tolist() == [1, 1]
    assert loaded(data, map_location="meta").is_meta
    for place in None, "cuda", {"cuda:0": "cpu"}, lambda *_: None:
        with pytest.raises(RuntimeError, match="map_location='cpu'"):
            loaded(data, map_location=place)


def test_mapped_tensors_are_private_and_compile_whole(tmp_path):
    path = tmp_path / "weights.pt"
    torch.save(torch.ones(100), path)
    mapped, copy = torch.load(path, mmap=True), path.read_bytes()
    assert torch.compile(lambda x: (x.add_(1) * 2).sum(), fullgraph=True)(mapped).item() == 400
    assert path.read_bytes() == copy and str(path) in Path("/proc/self/maps").read_text()
    torch.save(mapped, path)  # Over the file that it is mapped from.
    with serialization.set_default_mmap_options(mmap.MAP_SHARED):
        torch.load(path, mmap=True).add_(1)
    assert torch.load(path, mmap=True).tolist() == [3] * 100
    with pytest.raises(RuntimeError, match="checksum"):
        torch.load(path)


def test_streams():
    file = io.BytesIO()
    for number in range(2):
        torch.save(torch.tensor(number), file, _use_new_zipfile_serialization=False)
    torch.save(torch.tensor(2), file)
    file.seek(0)
    assert [torch.load(file).item() for _ in range(3)] == [0, 1, 2]
    with pytest.raises(EOFError, match=r"seek\(0\)"):
        torch.load(file)
    assert loaded(torch.safetensors.save({"x": torch.ones(1)}), map_location="meta")["x"].is_meta


def test_large_tensors_are_not_copied(tmp_path):
    pytest.importorskip("_tracemalloc", reason="PyPy lacks tracemalloc")
    import tracemalloc

    tensor, path = torch.ones(4 << 20), tmp_path / "large.pt"
    torch.save(1, path)
    before = torch._C.memory_stats()["total_allocated"]
    tracemalloc.start()
    torch.save(tensor, path)
    torch.load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (
        peak < tensor.nbytes / 8 and torch._C.memory_stats()["total_allocated"] - before < 1.5 * tensor.nbytes
    )


def test_the_records_of_files_over_4_gb(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)  # From here on, sizes and offsets take their long form.
    torch.save([torch.arange(500), torch.ones(3)], tmp_path / "long.pt")
    assert b"PK\x06\x06" in (tmp_path / "long.pt").read_bytes()
    large, small = torch.load(tmp_path / "long.pt", mmap=True)
    assert torch.equal(large, torch.arange(500)) and small.tolist() == [1, 1, 1]
    assert str(tmp_path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_a_full_disk_spares_the_earlier_file(tmp_path, monkeypatch, has_nameless_files):
    if not has_nameless_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "model.pt"
    torch.save("earlier", path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(RuntimeError, match=r"cannot save .*model\.pt: File too large"):
            torch.save(torch.ones(10**5), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises((TypeError, pickle.PicklingError), match="pickle"):
        torch.save([torch.ones(1), threading.Lock()], path)
    assert torch.load(path) == "earlier" and os.listdir(tmp_path) == ["model.pt"]


def test_a_kill_spares_the_earlier_file(python, tmp_path):
    program = """
import os, signal, zlib, zipfile, rushlight as torch
torch.save("earlier", "model.pt")
def checksum(data, start=0):
    return os.kill(os.getpid(), signal.SIGKILL) if data[-1:] == b"\\7" else zlib.crc32(data, start)
zipfile.crc32 = checksum
torch.save([torch.zeros(10**6), torch.full((9,), 7, dtype=torch.uint8)], "model.pt")
"""
    assert python("-c", program).returncode == -9 and torch.load(tmp_path / "model.pt") == "earlier"


def test_links_permissions_and_special_files_stay(tmp_path):
    real, link, pipe = tmp_path / "real.pt", tmp_path / "latest.pt", tmp_path / "pipe"
    link.symlink_to(real)
    torch.save(1, link)
    real.chmod(0o640)
    torch.save(2, link)
    assert link.is_symlink() and torch.load(real) == 2 and stat.S_IMODE(real.stat().st_mode) == 0o640
    os.mkfifo(pipe)
    writer = threading.Thread(target=torch.save, args=(collections.OrderedDict(x=torch.ones(1)), pipe))
    writer.start()
    assert torch.load(pipe)["x"].item() == 1 and pipe.is_fifo()
    writer.join()
    with pytest.raises(RuntimeError, match="directory"):
        torch.save(1, tmp_path)
    with pytest.raises(AttributeError, match="object comes first"):
        torch.save("model.pt", {})


def test_read_only_files_and_folders(tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    torch.save(1, path)
    monkeypatch.setattr(os, "access", lambda name, _: name != str(path))  # Root may write to anything.
    with pytest.raises(OSError, match="read-only"):
        torch.save(2, path)
    monkeypatch.setattr(os, "access", lambda name, _: name != str(tmp_path))
    with pytest.warns(UserWarning, match="not atomically"):
        torch.save(3, path)
    assert torch.load(path) == 3
