"""The example programs, as a user runs them."""

import importlib.util
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import safetensors

EXAMPLES = Path(__file__).parents[2] / "examples"
TRAIN = EXAMPLES / "train_gpt.py"
TEXT = "Größer ist nicht besser.\nKleiner auch nicht.\n" * 4


@pytest.fixture
def train(python, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    return lambda *arguments: python(TRAIN, "--length", 5, *arguments)


def test_the_demo_learns(train, tmp_path):
    run = train("--steps", 40)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", run.stdout)]
    assert losses[-1] < losses[0] - 1, run.stdout + run.stderr
    assert "Compile time" in run.stdout and "Sample:" in run.stdout
    assert (tmp_path / "gpt-pydoc.safetensors").exists()


def test_the_rovers_learn_without_numpy(python):
    script = "import runpy, sys; sys.modules['numpy'] = None; runpy.run_path(sys.argv.pop(1), {}, '__main__')"
    run = python("-c", script, EXAMPLES / "train_rovers.py", "--updates", 75)
    rates = [float(rate) for rate in re.findall(r"(\S+) crashes", run.stdout)]
    assert len(rates) == 3 and rates[-1] < rates[0] / 2, run.stdout + run.stderr


def test_ctrl_c_saves_a_run_that_resumes_exactly(train, tmp_path):
    with subprocess.Popen(
        [sys.executable, TRAIN, "text.txt"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("loss" in line for line in process.stdout)
            process.send_signal(signal.SIGINT)
            assert "run again to resume" in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 130
    stopped = int(safetensors.load_metadata(tmp_path / "gpt-text.safetensors")["step"])
    assert f"after step {stopped}" in train("text.txt", "--steps", 3).stdout
    train("text.txt", "--steps", stopped + 3, "--checkpoint", "unbroken")
    assert (tmp_path / "gpt-text.safetensors").read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_a_windows_file_is_the_same_text(train, tmp_path):
    (tmp_path / "windows.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert train("windows.txt", "--steps", 0).stdout == train("text.txt", "--steps", 0).stdout != ""


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "has 0 characters"),
        (b"short", "has 5 characters"),
        (b"fine\n" + TEXT.encode("latin-1"), "not UTF-8 text, from line 2"),
        (("plain " * 20).encode("utf-16-le"), "UTF-16"),
    ],
    ids=["empty", "short", "latin-1", "utf-16"],
)
def test_unusable_text_is_explained(train, tmp_path, data, message):
    (tmp_path / "bad.txt").write_bytes(data)
    run = train("bad.txt")
    assert run.returncode == 1 and message in run.stderr and "Traceback" not in run.stderr


def test_an_unusable_checkpoint_is_explained_and_kept(train, tmp_path):
    train("text.txt", "--steps", 1)
    assert "--fresh" in train("--checkpoint", "gpt-text.safetensors").stderr
    checkpoint = tmp_path / "gpt-text.safetensors"
    checkpoint.write_bytes(cut := checkpoint.read_bytes()[:-1])
    assert "truncated" in train("text.txt").stderr and checkpoint.read_bytes() == cut


@pytest.fixture(scope="module")
def generate():
    spec = importlib.util.spec_from_file_location("generate", EXAMPLES / "generate.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_decoding_with_a_cache_equals_decoding_without(generate, tmp_path):
    config = {
        "vocab_size": 50,
        "n_positions": 16,
        "n_embd": 16,
        "n_head": 2,
        "n_layer": 2,
        "layer_norm_epsilon": 1e-5,
    }
    torch.manual_seed(0)
    shapes = generate.GPT2(config).state_dict(prefix="transformer.")
    safetensors.save_file(
        {key: torch.randn_like(x) for key, x in shapes.items()}, tmp_path / "model.safetensors"
    )
    (tmp_path / "config.json").write_text(json.dumps(config))
    model, tokens = generate.load_model(tmp_path), [3, 1, 4]
    for _ in range(12):
        tokens += generate.decode(model, tokens, 1)
    before = torch.compiler.stats()["compiles"]
    assert list(generate.decode(torch.compile(model), tokens[:3], 12)) == tokens[3:]
    assert torch.compiler.stats()["compiles"] - before <= 2
    assert len(list(generate.decode(model, tokens[:3], 4, generate.sampler(0.8, 99)))) == 4
    with pytest.raises(ValueError, match="exceed the model's 16"):
        list(generate.decode(model, tokens, 2))
    with pytest.raises(FileNotFoundError, match=r"tokenizer\.json"):
        generate.fetch(str(tmp_path))


def test_gpt2_gives_pytorchs_tokens(generate):
    hub = pytest.importorskip("huggingface_hub", reason="`make generate` installs it")
    weights = hub.try_to_load_from_cache("openai-community/gpt2", "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip("`make generate` downloads GPT-2")
    answer = json.loads((Path(__file__).parent / "recorded" / "gpt2.json").read_text())
    model = torch.compile(generate.load_model(Path(weights).parent))
    assert list(generate.decode(model, answer["prompt"], 50)) == answer["tokens"]
