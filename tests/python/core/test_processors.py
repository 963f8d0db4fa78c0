"""Where no code can be generated, answers stay right and one warning says why they are slow."""

import json
import os
import platform
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86-64's system call numbers")

PROGRAM = """
import ctypes, errno, json, mmap, os, struct, sys
import rushlight as torch
from rushlight import nn

def refuse(call, argument_bits=()):
    # A seccomp filter that fails this system call if its arguments have all these bits.
    load, equals, has_bits, answer = 0x20, 0x15, 0x45, 0x06
    tests = [(0, equals, call)] + [(16 + 8 * place, has_bits, bits) for place, bits in argument_bits]
    steps = []
    for done, (offset, test, value) in enumerate(tests, 1):
        steps += [(load, 0, 0, offset), (test, 0, 2 * (len(tests) - done) + 1, value)]
    steps += [(answer, 0, 0, 0x50000 | errno.EACCES), (answer, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
    assert prctl(seccomp, ctypes.c_long(2), program) == 0

def train():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(64, 20), nn.LayerNorm(20))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    images, labels = torch.randn(30, 2, 6, 6), torch.arange(30) % 20
    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss
    compiled = torch.compile(step)
    return [run().item() for run in (step, step, compiled, compiled, compiled)]

MMAP, MEMFD_CREATE = 9, 319
if "later" in sys.argv:
    # Kernels exist by now, but a child needs new memory for those that it adds.
    counts = torch.zeros(5).add_(1)
    if os.fork():
        sys.exit(os.wait()[1] != 0)
if "mapping" in sys.argv:
    refuse(MMAP, [(2, mmap.PROT_EXEC), (3, mmap.MAP_SHARED)])
if "file" in sys.argv:
    refuse(MEMFD_CREATE)
if "later" in sys.argv:
    counts[::2].add_(1)
    assert counts.add_(1).tolist() == [3, 2, 3, 2, 3]
print(json.dumps(train()))
"""


def train(*arguments, emulator=(), cpu=""):
    """The losses, and the lines on standard error."""
    done = subprocess.run(
        [*emulator, sys.executable, "-c", PROGRAM, *arguments],
        env={**os.environ, "RUSHLIGHT_CPU": cpu},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), [line for line in done.stderr.splitlines() if not line.startswith("qemu")]


@pytest.fixture(scope="module")
def usual_losses():
    losses, _ = train()
    assert losses[-1] < losses[0] / 2
    return pytest.approx(losses, rel=1e-5)


def test_the_evaluator_is_silent_when_asked_for(usual_losses):
    assert train(cpu="evaluator") == (usual_losses, [])


@pytest.mark.parametrize("refused", ["mapping", "file", "mapping later"])
def test_refused_executable_memory(refused, usual_losses):
    losses, [warning] = train(*refused.split())
    assert losses == usual_losses
    assert (
        "the system refuses executable memory (Permission denied), so loops run on the evaluator" in warning
    )


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
class TestOlderProcessors:
    @pytest.mark.parametrize("model", ["Nehalem", "SandyBridge"])
    def test_without_avx2(self, model, usual_losses):
        losses, [warning] = train(emulator=["qemu-x86_64", "-cpu", model])
        assert losses == usual_losses
        assert "this processor has neither AVX2 nor" in warning

    def test_without_avx512(self, usual_losses):
        assert train(emulator=["qemu-x86_64", "-cpu", "Haswell"]) == (usual_losses, [])
