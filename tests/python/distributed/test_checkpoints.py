"""Sharded checkpoints."""

import json
import shutil
from pathlib import Path

import jobs
import pytest

import rushlight as torch
import rushlight.distributed.checkpoint as dcp
from rushlight.testing import assert_close

SAMPLE = Path(__file__).parent / "checkpoint-1"  # Three ranks wrote it.
WEIGHT = torch.arange(20.0).view(4, 5)


def empty_state():
    return {
        "model": {"weight": torch.zeros(4, 5), "mask": torch.zeros(2, dtype=torch.bool)},
        "notes": [{"lr": 0}],
    }


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "saved")


def test_training_goes_on_at_other_world_sizes(tmp_path):
    for ranks, start in ((3, 0), (2, 2), (1, 4)):
        output = jobs.launch(ranks, "resuming.py", tmp_path, start + 2).stdout
        assert output.count(f"starts at step {start}") == output.count("passed") == ranks
    assert len(list(tmp_path.glob("rank*"))) == 2  # The earlier files are gone.


def test_version_1_loads(tmp_path):
    expected = {"model": {"weight": WEIGHT, "mask": torch.tensor([True, False])}, "notes": [{"lr": 0.5}]}
    dcp.load(state := empty_state(), checkpoint_id=SAMPLE)
    dcp.format_utils.dcp_to_torch_save(SAMPLE, tmp_path / "whole.pt")
    assert_close([state, torch.load(tmp_path / "whole.pt")], [expected, expected])


def test_values_of_every_kind_return(tmp_path):
    saved = {
        "z": torch.tensor([1j]),
        "n": torch.tensor(3),
        "none": torch.ones(0, 2),
        "pair": (1, "a"),
        7: [None],
    }
    dcp.async_save(saved, checkpoint_id=tmp_path).result()
    state = {key: torch.zeros_like(value) if torch.is_tensor(value) else 0 for key, value in saved.items()}
    dcp.load(state, storage_reader=dcp.FileSystemReader(tmp_path))
    assert repr(state) == repr(saved)


def test_a_failed_save_spares_the_earlier_one(folder):
    with pytest.raises(dcp.CheckpointException, match="lambda"):
        dcp.save({"model": {"weight": WEIGHT * 0}, "notes": lambda: 0}, checkpoint_id=folder)
    with pytest.raises(dcp.CheckpointException, match="overwrite is False"):
        dcp.save({}, storage_writer=dcp.FileSystemWriter(folder, overwrite=False))
    dcp.load(state := empty_state(), checkpoint_id=folder)
    assert_close(state["model"]["weight"], WEIGHT)


def edit_index(change):
    def edit(folder):
        index = json.loads((folder / ".metadata").read_text())
        change(index, index["entries"]["model.weight"]["parts"])
        (folder / ".metadata").write_text(json.dumps(index))

    return edit


def cut_short(folder):
    (path,) = folder.glob("rank1*")
    path.write_bytes(path.read_bytes()[:-4])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / ".metadata").unlink(), "no complete checkpoint"),
        (lambda folder: (folder / ".metadata").write_bytes(b"\x80\x04"), "written by PyTorch"),
        (lambda folder: (folder / ".metadata").write_text("[" * 100000), "is damaged"),
        (lambda folder: next(folder.glob("rank1*")).unlink(), "No such file"),
        (cut_short, "truncated"),
        (edit_index(lambda index, parts: index.update(version=2)), "version 2 of the format"),
        (edit_index(lambda index, parts: parts.pop()), "is damaged"),
        (edit_index(lambda index, parts: parts[1].update(offsets=[1, 0])), "is damaged"),
        (edit_index(lambda index, parts: parts[0].update(file="../other.safetensors")), "is damaged"),
        (edit_index(lambda index, parts: index["entries"].pop("model.mask")), "Missing key .* model.mask"),
    ],
)
def test_damage_is_named_and_nothing_is_loaded(folder, damage, message):
    damage(folder)
    with pytest.raises(dcp.CheckpointException, match=message):
        dcp.load(state := empty_state(), checkpoint_id=folder)
    assert_close(state, empty_state())


def test_another_shape_is_refused():
    with pytest.raises(dcp.CheckpointException, match=r"shape \[4, 5\], and cannot fill \[5, 4\]"):
        dcp.load({"model": {"weight": torch.zeros(5, 4)}}, checkpoint_id=SAMPLE)
