"""Compiled kernels are kept on disk and on Redis, and every fault of either costs one warning and a miss."""

import contextlib
import os
import shutil
import socket
import stat
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest

# One kernel, which nothing else uses. It prints the result and how many kernels it compiled.
PROGRAM = """
import sys, rushlight as torch
x = torch.tensor([3, 4]).to(sys.argv[1])
print((x ^ x).tolist()[0], torch.compiler.stats()["kernels"])
"""
SAMPLE = Path(__file__).with_name("exported-cache-1.zip")


@pytest.fixture
def run(python, device, tmp_path):
    """Gives how many kernels the program compiled, and its warnings."""

    def run(folder="cache", **variables):
        result = python("-c", PROGRAM, device, RUSHLIGHT_CACHE_DIR=tmp_path / folder, **variables)
        value, compiled = result.stdout.split()
        assert value == "0"
        return int(compiled), [
            line for line in result.stderr.splitlines() if line.startswith("rushlight: warning")
        ]

    return run


@pytest.fixture
def command(python, tmp_path):
    return lambda *arguments, folder="cache", **options: python(
        "-m", "rushlight.cache", *arguments, RUSHLIGHT_CACHE_DIR=tmp_path / folder, **options
    )


def warned(outcome, cause):
    compiled, warnings = outcome
    return compiled == 1 and len(warnings) == 1 and cause in warnings[0]


def test_a_second_process_compiles_nothing_and_damage_is_mended(run, tmp_path):
    assert [run(), run()] == [(1, []), (0, [])]
    folder = tmp_path / "cache" / "entries"
    small, large = sorted(folder.iterdir(), key=lambda path: path.stat().st_size)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, small, large)] == [0o700, 0o600, 0o600]
    # A write that was cut short, a changed byte, and a whole entry under another's name.
    whole = large.read_bytes()
    for contents in whole[:100], whole[:-1] + bytes([whole[-1] ^ 1]), small.read_bytes():
        large.write_bytes(contents)
        assert warned(run(), "damaged")
    assert run() == (0, [])
    folder.chmod(0o777)
    assert warned(run(), "another user")


def test_a_disk_that_takes_nothing(run, tmp_path):
    (tmp_path / "file").touch()
    assert warned(run("file/cache"), "Not a directory")
    assert warned(run(RUSHLIGHT_CACHE_MB="lots"), "RUSHLIGHT_CACHE_MB")
    assert run(RUSHLIGHT_CACHE_MB=0) == (1, []) and not (tmp_path / "cache").exists()


def test_many_processes_at_once_keep_it_within_its_size(run, device, tmp_path):
    folder = tmp_path / "cache" / "entries"
    folder.mkdir(0o700, parents=True)
    for number, name in enumerate([*(f"{n:064x}" for n in range(8)), "partial-killed", "notes.txt"]):
        (folder / name).write_bytes(bytes(250_000))
        os.utime(folder / name, (number, number))
    variables = {**os.environ, "RUSHLIGHT_CACHE_DIR": str(folder.parent), "RUSHLIGHT_CACHE_MB": "1"}
    racers = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM, str(device)],
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for _ in range(4)
    ]
    assert all(
        out.startswith(b"0 ") and not errors for out, errors in (racer.communicate() for racer in racers)
    )
    names = {path.name for path in folder.iterdir()}
    assert {f"{7:064x}", "notes.txt"} <= names and not {f"{0:064x}", "partial-killed"} & names
    assert sum(path.stat().st_size for path in folder.iterdir() if len(path.name) == 64) <= 1 << 20
    assert run() == (0, [])


def test_the_command(run, command, tmp_path):
    run()
    assert "2 entries" in command().stdout and "exported 2" in command("export", "warm.zip").stdout
    assert "removed 2" in command("clear").stdout and "0 entries" in command("show").stdout
    assert "imported 2" in command("import", "warm.zip", folder="image").stdout and run("image") == (0, [])
    assert "imported 1" in command("import", SAMPLE).stdout
    with zipfile.ZipFile(tmp_path / "warm.zip", "a") as archive:
        archive.writestr("../escape", b"")
    assert "damaged at '../escape'" in command("import", "warm.zip", may_fail=True).stderr
    assert "not a zip file" in command("import", __file__, may_fail=True).stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def redis(port, folder):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    options = [
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--requirepass",
        "p@ss",
        "--save",
        "",
        "--dir",
        str(folder),
    ]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            yield
        finally:
            server.kill()


def test_machines_share_through_redis(run, command, tmp_path):
    port = free_port()
    remote = {
        "RUSHLIGHT_REMOTE_CACHE": f"redis://:p%40ss@127.0.0.1:{port}/2",
        "RUSHLIGHT_REMOTE_CACHE_KEY": "ours",
    }
    with redis(port, tmp_path):
        assert [run("first", **remote), run("second", **remote), run("second")] == [(1, []), (0, []), (0, [])]
        shown = command(**remote).stdout
        assert f"redis://127.0.0.1:{port}/2, entries are authenticated" in shown and "ss@" not in shown
        # One who lacks the key can overwrite entries, but cannot make us load them.
        assert warned(run("stranger", **{**remote, "RUSHLIGHT_REMOTE_CACHE_KEY": ""}), "damaged")
        assert warned(run("third", **remote), "RUSHLIGHT_REMOTE_CACHE_KEY")
        assert warned(run("fourth", RUSHLIGHT_REMOTE_CACHE=f"redis://:wrong@127.0.0.1:{port}"), "WRONGPASS")
    assert warned(run("down", **remote), "Connection refused")
    with redis(port, tmp_path):
        assert run("restarted", **remote) == (1, [])
    assert warned(run("typo", RUSHLIGHT_REMOTE_CACHE="redis://:secret@host:port"), "must have the form")


def drip(connection):
    connection.sendall(b"$100000\r\n")
    while True:
        connection.sendall(b"x")
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("serve", "cause"),
    [
        (drip, "too slow"),
        (lambda connection: connection.sendall(b"*2000000000\r\n"), "does not answer as Redis"),
        (lambda connection: connection.sendall(b"$90\r\ncut"), "closed the connection"),
    ],
)
def test_a_server_that_misbehaves(run, serve, cause):
    def answer_once():
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            connection.recv(4096)
            serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_once, daemon=True).start()
        assert warned(run(RUSHLIGHT_REMOTE_CACHE=f"redis://127.0.0.1:{listener.getsockname()[1]}"), cause)
