"""`python -m rushlight` is plain Python, except that `torch` is Rushlight."""

import signal
import subprocess
import sys

import pytest

DESCRIBE = "import sys; print(sys.argv, sys.path[0], __name__, sys.flags.optimize); sys.exit(7)"


@pytest.mark.parametrize(
    "target", [["folder/script.py"], ["-m", "folder.script"], ["-c", DESCRIBE], ["absent.py"]]
)
def test_program_sees_what_plain_python_gives(python, tmp_path, target):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "script.py").write_text(DESCRIBE)
    arguments = [*target, "-m", "two words"]
    ours, plain = python("-O", "-m", "rushlight", *arguments), python("-O", *arguments)
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_torch_modules_are_rushlights_own(python):
    run = python(
        "-m",
        "rushlight",
        "-c",
        """
import importlib.util
assert importlib.util.find_spec("torch")
import torch.nn.functional as F, torch.optim.lr_scheduler, torch.backends.cudnn as cudnn, rushlight
from torch.nn.modules.linear import Linear
assert torch is rushlight and F is rushlight.nn.functional and Linear is rushlight.nn.Linear
assert cudnn is rushlight.backends.cudnn
assert importlib.util.find_spec("torch.nn") and not importlib.util.find_spec("torch.absent")
assert F.__spec__.name == F.__name__ == "rushlight.nn.functional"
""",
    )
    assert run.returncode == 0, run.stderr


def test_child_processes_get_rushlight(python, tmp_path):
    (tmp_path / "parent.py").write_text("""
import multiprocessing, subprocess, sys
import torch

def double(x):
    return torch.__name__, x * 2

if __name__ == "__main__":
    torch.ones(1 << 20).exp()  # Starts the threads, which a forked child does not inherit.
    for method in ("spawn", "fork"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            name, result = pool.apply(double, [torch.ones(1 << 20)])
            print(name, result.mean(), flush=True)
    subprocess.run([sys.executable, "-c", "import torch; print(torch.__name__)"])
""")
    run = python("-m", "rushlight", "parent.py")
    assert run.stdout == "rushlight tensor(2.)\n" * 2 + "rushlight\n", run.stderr


def test_usage_and_refusals(python):
    assert "usage:" in python("-m", "rushlight").stderr
    assert "PYTHONPATH" in python("-I", "-m", "rushlight", "-c", "pass").stderr


def test_numpy_is_optional_and_heavy_modules_stay_unloaded(python):
    run = python(
        "-c",
        """
import sys
before = set(sys.modules)
import rushlight
assert not {"numpy", "inspect", "dataclasses", "subprocess"} & (set(sys.modules) - before)
sys.modules["numpy"] = None
print(rushlight.tensor([1.5]))
rushlight.ones(1).numpy()
""",
    )
    assert run.stdout == "tensor([1.5000])\n"
    assert "NumPy is not installed" in run.stderr


@pytest.mark.parametrize("wrap", ["", "torch.compile"])
def test_ctrl_c_stops_training_and_the_process_goes_on(wrap):
    program = f"""
import torch
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Tanh())
optimizer, forward = torch.optim.Adam(model.parameters()), {wrap}(model)

def step():
    optimizer.zero_grad()
    forward(torch.ones(512, 256)).sum().backward()
    optimizer.step()

try:
    step()
    print("training", flush=True)
    while True:
        step()
except KeyboardInterrupt:
    step()
    print("stopped", torch.is_grad_enabled(), torch.compiler.is_compiling())
"""
    with subprocess.Popen(
        [sys.executable, "-m", "rushlight", "-c", program],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore it.
    ) as process:
        try:
            assert process.stdout.readline() == "training\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "stopped True False\n"
        finally:
            process.kill()
