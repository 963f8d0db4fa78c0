"""Uses the Rushlight that this Python has installed, from a folder outside the checkout."""

import argparse
import re
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import rushlight

ROOT = Path(__file__).resolve().parents[2]
# What manylinux lets a wheel take from the system, of those that we use.
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libdl|libpthread|librt|libgcc_s|libstdc\+\+)\.so\.\d+")


def output_of(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def check_training():
    printed = output_of(ROOT / "examples/train_gpt.py", "--steps", 20, "--length", 20)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] - 0.5, printed


def check_gloo():
    program = ROOT / "tests/python/distributed/programs/collectives.py"
    launcher = "-m", "rushlight", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2
    output_of(*launcher, program)


def check_parts():
    printed = output_of("-m", "rushlight.info")
    assert all(f"\n{part}: " in printed for part in ("cuda", "opencl", "gloo")), printed
    assert "this build has" not in printed.lower(), printed


def check_metadata():
    package, installed = Path(rushlight.__file__).parent, distribution("rushlight")
    assert installed.version == rushlight.__version__
    assert [entry.group for entry in installed.entry_points] == ["torch_dynamo_backends"]
    assert all("extra ==" in requirement for requirement in installed.requires or ())
    sources = ROOT / "python/rushlight"
    for source in sources.rglob("*"):
        if source.is_file() and source.suffix not in (".pyc", ".so"):
            assert (package / source.relative_to(sources)).is_file(), f"{source} was not installed"


def check_wheel():
    package = Path(rushlight.__file__).parent
    modules = list(package.glob("*.so"))
    linked = re.findall(r"(\S+) => (\S+)", subprocess.check_output(["ldd", *modules], text=True))
    assert len(modules) == 2 and linked
    for name, path in linked:
        assert SYSTEM_LIBRARY.fullmatch(name) or Path(path).parent.name == "rushlight.libs", (name, path)
    assert "libgloo" in distribution("rushlight").read_text("licenses/bundled/README")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", action="store_true", help="it must bring its own libraries and licences")
    is_wheel = parser.parse_args().wheel
    assert ROOT / "python" not in Path(rushlight.__file__).resolve().parents
    check_metadata()
    check_parts()
    check_training()
    check_gloo()
    if is_wheel:
        check_wheel()


if __name__ == "__main__":
    main()
