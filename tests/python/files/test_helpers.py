"""`testing`, `futures`, TensorBoard's logs, and the Fashion-MNIST example."""

import gzip
import json
import re
import struct
import zlib
from pathlib import Path

import pytest

import rushlight as torch
from rushlight.utils.tensorboard import SummaryWriter, _events

HERE = Path(__file__).parent


def test_testing_and_futures_answer_as_pytorchs_do(python):
    result = python("-m", "rushlight", HERE / "helper_answers.py")
    assert json.loads(result.stdout) == json.loads((HERE / "recorded/helper_answers.json").read_text())


def test_a_mismatch_is_located():
    expected = torch.tensor([[1.0, 2.0], [4.0, 1.0]])
    with pytest.raises(AssertionError, match=r"(?s)2 / 4.*3\.0 at index \(1, 0\).*item \['a'\]\[0\]"):
        torch.testing.assert_close({"a": [torch.ones(2, 2)]}, {"a": [expected]})
    with pytest.raises(AssertionError, match=r"^SCALARS"):
        torch.testing.assert_close(1, 2, msg=str.upper)


def events_in(folder):
    """Each event of each run, without its time."""
    runs = {}
    for path in sorted(folder.rglob("events.out.tfevents.*")):
        data, events = path.read_bytes(), runs.setdefault(str(path.parent.relative_to(folder)), [])
        while data:
            (length,) = struct.unpack_from("<Q", data)
            event = data[12 : 12 + length]
            assert data[8:12] + data[12 + length : 16 + length] == b"".join(
                map(_events._masked_crc32c, (data[:8], event))
            )
            events.append(event[9:])
            data = data[16 + length :]
    return runs


def log_everything(folder):
    values = torch.arange(-3.0, 9.0) / 8
    with SummaryWriter(folder, purge_step=1) as writer:
        writer.add_scalar("loss/train", values[0].requires_grad_(), torch.tensor(300))
        writer.add_scalar("precise", 0.1, new_style=True, double_precision=True)
        writer.add_scalars("pair", {"a": 1, "b": 2}, 2)
        writer.add_text("note", "<b>é</b>", 1)
        writer.add_histogram("few", values, 1, bins=3)
        writer.add_histogram("zeros", torch.tensor([0, 0, torch.nan]), 1)
        writer.add_audio("sound", values, 1, 8000)
        writer.add_pr_curve("curve", values > 0.5, values.abs(), 1, 3)
        writer.add_hparams({"rate": 0.1, "name": "x", "fast": True}, {"score": 1}, run_name="trial")
        writer.add_custom_scalars({"group": {"chart": ["Multiline", ["a", "b"]]}})


def test_logs_equal_a_sample_that_tensorboard_reads(tmp_path):
    assert (
        _events._masked_crc32c(b"123456789").hex() == "e5b08ac7"
    )  # From the standard check value, e3069283.
    log_everything(tmp_path)
    assert events_in(tmp_path) == events_in(HERE / "recorded/tensorboard")


def test_a_batch_of_images_becomes_a_grid(tmp_path):
    SummaryWriter(tmp_path).add_images("digits", torch.tensor([0.0, 2.0, 0.5]).view(3, 1, 1, 1))
    png = events_in(tmp_path)["."][1].partition(b"\x89PNG")[2]
    assert struct.unpack_from(">II", png, 12) == (3, 1)
    assert list(zlib.decompressobj().decompress(png.partition(b"IDAT")[2])) == [0] * 4 + [255] * 3 + [127] * 3


def test_names_and_labels_stay_text(tmp_path):
    writer = SummaryWriter(tmp_path / "run")
    writer.add_scalars("x", {"/../../../out": 1})
    writer.add_embedding(torch.ones(1, 2), ["a\tb\nc"], tag='../"')
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert next(tmp_path.rglob("metadata.tsv")).read_text() == "a b c\n"
    assert (tmp_path / "run/projector_config.pbtxt").read_text().count('"') == 6


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (
            lambda writer: writer.add_scalar("x", torch.ones(2)),
            AssertionError,
            r"one number, not shape \[2\]",
        ),
        (lambda writer: writer.add_scalar(1, 2), TypeError, "tag comes first"),
        (lambda writer: writer.add_histogram("x", torch.empty(0)), ValueError, "no finite values"),
        (lambda writer: writer.add_image("x", torch.ones(8, 8, 3)), TypeError, "8 channels.*dataformats"),
        (lambda writer: writer.add_image("x", torch.ones(8, 8)), AssertionError, "dataformats='CHW'"),
        (lambda writer: writer.add_video, AttributeError, "Rushlight does not have"),
    ],
)
def test_mistakes_in_logging(tmp_path, mistake, kind, words):
    with SummaryWriter(tmp_path) as writer, pytest.raises(kind, match=words):
        mistake(writer)


def test_the_fashion_example_learns(python, tmp_path):
    example = HERE.parents[2] / "examples/train_fashion_mnist.py"
    assert "dataset-fashion-mnist" in python(example, "--data", tmp_path).stderr
    labels = torch.arange(256) % 10
    images = (torch.arange(28).view(28, 1) // 2 == labels.view(-1, 1, 1)).expand(-1, 28, 28) * 255
    for split in "train", "t10k":
        for name, tensor in ("images-idx3", images), ("labels-idx1", labels):
            header = struct.pack(f">{1 + tensor.ndim}I", 0x800 + tensor.ndim, *tensor.shape)
            (tmp_path / f"{split}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + tensor.byte()._tobytes())
            )
    run = python(example, "--data", tmp_path, "--epochs", 2, "--save", "weights.pt")
    first, last = map(float, re.findall(r"loss (\S+),", run.stdout))
    assert last < first / 2 and "head.0.weight" in torch.load(tmp_path / "weights.pt"), run.stderr
