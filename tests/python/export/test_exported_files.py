"""Files of every version run, and others are refused. tests/cpp/io fuzzes what lies behind the checksums."""

import io
import json
import os
import random
import re
import struct

import export_samples
import pytest
from export_samples import RECORDED

import rushlight as torch
from rushlight.export import _calling
from rushlight.testing import assert_close

ENCODER = (RECORDED / "encoder-1.rush").read_bytes()


def load(content, **options):
    return torch.export.load(io.BytesIO(content), **options)


def saved(program, **options):
    file = io.BytesIO()
    torch.export.save(program, file, **options)
    return file.getvalue()


def test_version_1_gives_pytorchs_answers():
    extra = {}
    program = torch.export.load(RECORDED / "encoder-1.rush", extra_files=extra)
    expected = [
        list(map(float, line.split())) for line in (RECORDED / "encoder-1.txt").read_text().splitlines()
    ]
    assert export_samples.answers(torch, program.module()) == [
        pytest.approx(line, abs=1e-5) for line in expected
    ]
    assert extra == {"notes": "café", "raw": b"\0\xff"}
    assert program.range_constraints == {"batch": (1, 16), "pairs": (1, 32)}
    assert_close(program.state_dict, dict(export_samples.encoder(torch).state_dict()))
    assert "input b0, ids: int64[batch, 2*pairs]" in str(program) and "= layer_norm(input=t" in str(program)


def test_version_1_keeps_state():
    program = torch.export.load(RECORDED / "counter-1.rush")
    amounts = torch.tensor([1, 2])
    assert [program.module()(amounts)[0].item() for _ in range(2)] == [103, 108]
    assert load(saved(program)).state_dict["total"] == 108
    with pytest.raises(RuntimeError, match="an amount is negative"):
        program.module()(-amounts)


def test_saving_is_repeatable():
    layer = torch.nn.Linear(600, 600)  # More than one checksum's worth.
    first, second = (saved(torch.export(layer, (torch.ones(600),))) for _ in range(2))
    assert first == second == saved(load(first))
    assert torch.equal(load(first).state_dict["weight"], layer.weight)


def test_a_loaded_program_does_not_need_its_file(tmp_path):
    path, layer = tmp_path / "café.rush", torch.nn.Linear(2, 2)
    torch.export.save(torch.export(layer, (torch.ones(2),)), path)
    program = torch.export.load(str(path))
    path.write_bytes(b"")
    assert_close(program.module()(torch.ones(2)), layer(torch.ones(2)))


def test_a_failed_save_spares_the_earlier_file(tmp_path):
    (path := tmp_path / "file").write_bytes(ENCODER)
    with pytest.raises(ValueError, match="the limit is 67108864"):
        torch.export.save(load(ENCODER), path, extra_files={"huge": bytes(2**26)})
    assert path.read_bytes() == ENCODER and os.listdir(tmp_path) == ["file"]


def patched(offset, form, value):
    return ENCODER[:offset] + struct.pack(form, value) + ENCODER[offset + struct.calcsize(form) :]


BAD_FILES = [
    (b"", "it is empty"),
    (b"PK\3\4" + bytes(40), "export the module again with Rushlight"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (patched(8, "<I", 2), "format version 2, but this release of Rushlight reads only up to 1; upgrade"),
    (patched(16, "<q", 2**40), "too large: its graph has 1099511627776 bytes"),
    (patched(24, "<q", 2**50), "cut short"),
    (patched(24, "<q", -1), "its header makes no sense"),
    (ENCODER[:20], "cut short after 20 bytes"),
    (ENCODER[:-1], "it may have been cut short"),
    (ENCODER + b"\0", "but its header says"),
    (patched(40, "<B", 0xFF), "its graph does not match its checksum"),
    (patched(len(ENCODER) - 100, "<I", 0xBAD), "do not match their checksum"),
]


@pytest.mark.parametrize(("content", "words"), BAD_FILES, ids=[words for _, words in BAD_FILES])
def test_a_bad_file_is_explained(content, words, tmp_path):
    (tmp_path / "file").write_bytes(content)
    for source in (tmp_path / "file", io.BytesIO(content)):
        with pytest.raises(RuntimeError, match=re.escape(words)):
            torch.export.load(source)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        torch.export.load(tmp_path / "none")


def test_a_flipped_bit_or_a_cut_is_found_anywhere():
    draws = random.Random(0)
    for place in [*range(64), *range(64, len(ENCODER), 7), len(ENCODER) - 1]:
        for content in (patched(place, "<B", ENCODER[place] ^ 1 << draws.randrange(8)), ENCODER[:place]):
            with pytest.raises(RuntimeError, match="export"):
                load(content)


def scrambled(value, draws):
    if draws.random() < 0.04:
        return draws.choice(
            [None, 1, "tensor", "class", "fields", "dtype", [], {}, ["a b", ["c"]], [[]], [value]]
        )
    if isinstance(value, dict):
        return {key: scrambled(item, draws) for key, item in value.items()}
    return [scrambled(item, draws) for item in value] if isinstance(value, list) else value


def test_a_forged_description_is_refused_or_runs(monkeypatch):
    program, draws, refused = load(ENCODER), random.Random(0), 0
    description = json.loads(program._runner.convention.to_bytes())
    for _ in range(200):
        text = json.dumps(scrambled(description, draws)).encode()
        monkeypatch.setattr(_calling.Convention, "to_bytes", lambda _, text=text: text)
        try:
            load(saved(program)).module()(export_samples.token_ids(torch, 2, 2))
        except RuntimeError as error:
            assert "exported program" in str(error)
            refused += 1
    assert 50 < refused < 200


def test_pytorchs_names(python, tmp_path):
    (tmp_path / "script.py").write_text(
        "import torch\n"
        "from torch.export import Dim, ExportedProgram, export\n"
        "from torch.export.dynamic_shapes import dims\n"
        "program = export(torch.nn.ReLU(), (torch.ones(2),), dynamic_shapes=[dims('n')], strict=True)\n"
        "torch.export.save(program.run_decompositions(), 'model.pt2')\n"
        "loaded = torch.export.load('model.pt2')\n"
        "print(loaded.module()(-torch.ones(3)), isinstance(loaded, ExportedProgram))\n"
    )
    done = python("-m", "rushlight", "script.py")
    assert done.stdout == "tensor([0., 0., 0.]) True\n", done.stderr
