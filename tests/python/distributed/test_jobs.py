"""The launcher, the ways to join a job, and the stores."""

import json
import os
import random
import signal
import socket
import time
from datetime import timedelta
from pathlib import Path

import jobs
import pytest

import rushlight as torch
import rushlight.distributed as dist

SHOW = """
import json, os, sys, torch
seen = {**os.environ, "argv": sys.argv[1:], "threads": torch.get_num_threads()}
os.write(1, json.dumps(seen).encode() + b"\\n")
"""
LINGER = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
os.write(1, f"{os.getpid()} {child.pid}\\n".encode())
if os.environ["RANK"] == sys.argv[1]:
    sys.exit(3)
time.sleep(600)
"""


def script(tmp_path, text):
    (tmp_path / "script.py").write_text(text)
    return tmp_path / "script.py"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_the_launcher_gives_torchruns_environment_and_divides_the_cores(tmp_path):
    output = jobs.launch(
        2, script(tmp_path, SHOW), "--nnodes", "a b", flags=["--standalone"], OMP_NUM_THREADS=""
    )
    seen = sorted(map(json.loads, output.stdout.splitlines()), key=lambda one: one["RANK"])
    for rank, own in enumerate(seen):
        names = "RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK TORCHELASTIC_RESTART_COUNT"
        assert [int(own[name]) for name in names.split()] == [rank, rank, 2, 2, 0, 0]
        assert own["argv"] == ["--nnodes", "a b"] and own["threads"] <= max(os.cpu_count() // 2, 1)
    assert len(seen) == 2 and seen[0]["MASTER_PORT"] == seen[1]["MASTER_PORT"]


def test_the_manuals_example(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/distributed.md").read_text()
    monkeypatch.chdir(tmp_path)
    jobs.launch(2, script(tmp_path, manual.split("```python")[1].split("```")[0]))
    assert (tmp_path / "saved/.metadata").exists()


def test_the_older_launcher_and_logs(tmp_path, python):
    flags = ["--nproc_per_node=2", "--tee", "1", "--local-ranks-filter", "1", "--log-dir", tmp_path / "logs"]
    run = python(
        "-m", "rushlight", "-m", "torch.distributed.launch", *flags, script(tmp_path, SHOW), check=True
    )
    assert json.loads(run.stdout.removeprefix("[default1]:"))["argv"] == ["--local-rank=1"]
    (log,) = tmp_path.glob("logs/*/attempt_0/0/stdout.log")
    assert json.loads(log.read_text())["RANK"] == "0"


@pytest.mark.parametrize("ending", ["a rank fails", signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(tmp_path, ending):
    command = [
        *jobs.LAUNCHER,
        "--nproc-per-node",
        2,
        script(tmp_path, LINGER),
        int(ending == "a rank fails") or "",
    ]
    with jobs.started([command], [{}]) as (launcher,):
        pids = [int(pid) for _ in range(2) for pid in launcher.stdout.readline().split()]
        if ending != "a rank fails":
            launcher.send_signal(ending)
        output = jobs.output_of(launcher)
    assert launcher.returncode == {signal.SIGTERM: 143, signal.SIGKILL: -9}.get(ending, 1)
    assert ending != "a rank fails" or ("rank 1 (pid" in output and "exit code 3" in output)
    jobs.wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("flags", "mend"),
    [
        ("--nnodes 1:4", "do not grow or shrink"),
        ("--nproc-per-node 0", "must give from 1 to"),
        ("--nnodes 2 --node-rank 2", "must be below --nnodes"),
        ("--numa-binding node", "does not have --numa-binding"),
        ("--tee 7", "is malformed"),
    ],
)
def test_bad_flags_are_named(flags, mend, capsys):
    with pytest.raises(SystemExit):
        dist.run.main([*flags.split(), "script.py"])
    assert mend in capsys.readouterr().err


def test_two_launchers_restart_together_and_resume_at_the_same_weights(tmp_path):
    flags = f"--nnodes 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:{jobs.free_port()} --max-restarts 1"
    command = [*jobs.LAUNCHER, *flags.split(), jobs.PROGRAMS / "resuming.py", tmp_path, 6, 3]
    with jobs.started([command] * 2, [{"OMP_NUM_THREADS": 1}] * 2) as launchers:
        output = "".join(map(jobs.output_of, launchers))
    assert [launcher.returncode for launcher in launchers] == [0, 0], output
    assert "rank 1 has died" in output and output.count("killed by signal SIGKILL") == 2
    assert output.count("starts at step 2") == output.count(" passed") == 2


JOIN = """
import os, sys, torch, torch.distributed as dist

def work(rank, method):
    for _ in range(3):  # One job after another, in the same place.
        dist.init_process_group("gloo", method, rank=rank, world_size=2)
        total = torch.tensor(rank + 1)
        dist.all_reduce(total)
        assert total == 3 and torch.get_num_threads() <= max(os.cpu_count() // 2, 1)
        dist.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (sys.argv[1],), 2)
    assert "libgloo" not in open("/proc/self/maps").read()
"""


@pytest.mark.parametrize("scheme", ["tcp", "file"])
def test_spawned_ranks_join_by_url(tmp_path, python, scheme):
    method = f"tcp://127.0.0.1:{jobs.free_port()}" if scheme == "tcp" else f"file://{tmp_path}/store"
    run = python(
        "-m", "rushlight", script(tmp_path, JOIN), method, env=jobs.environment({"OMP_NUM_THREADS": ""})
    )
    assert run.returncode == 0, run.stderr


def test_mistakes_in_joining(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(ValueError, match="needs the environment variable RANK"):
        dist.init_process_group("gloo")
    with pytest.raises(ValueError, match="does not have the backend 'mpi'"):
        dist.init_process_group("mpi")
    with pytest.raises(ValueError, match="got rank 2 and world_size 2"):
        dist.init_process_group("gloo", store=dist.HashStore(), rank=2, world_size=2)
    with pytest.raises(ValueError, match="has not been initialized"):
        dist.all_reduce(torch.ones(1))
    monkeypatch.setattr(dist._world, "SHORTEST_START_SECONDS", 0.05)
    with pytest.raises(dist.DistStoreError, match="rank 0, 2 of 3 did not join"):
        dist.init_process_group("gloo", None, timedelta(seconds=0.05), 3, 1, dist.HashStore())
    assert not dist.is_initialized()


@pytest.mark.parametrize("kind", ["tcp", "file", "hash", "prefix"])
def test_stores(kind, tmp_path):
    store = {
        "tcp": lambda: dist.TCPStore("127.0.0.1", 0, is_master=True),
        "file": lambda: dist.FileStore(str(tmp_path / "store")),
        "hash": dist.HashStore,
        "prefix": lambda: dist.PrefixStore("p", dist.HashStore()),
    }[kind]()
    store.set("a", "é")
    store.append("a", b"\0")
    assert store.get("a") == "é\0".encode() and (store.add("n", 5), store.add("n", -7)) == (5, -2)
    answers = [store.compare_set("c", *pair) for pair in (("x", "1"), ("", "2"), ("1", "3"), ("2", "4"))]
    assert answers == [b"x", b"2", b"2", b"4"]
    assert sorted(store.list_keys()) == ["a", "c", "n"] and store.check(["a", "n"])
    assert (store.delete_key("a"), store.delete_key("a"), store.num_keys()) == (True, False, 2)
    store.set_timeout(timedelta(seconds=0.02))
    with pytest.raises(dist.DistStoreError, match=r"no process set \['a'\]"):
        store.get("a")


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my only copy")
    with pytest.raises(dist.DistStoreError, match="name a new file"):
        dist.FileStore(str(tmp_path / "notes"), 1)
    assert (tmp_path / "notes").read_text() == "my only copy"


def test_the_store_listens_on_its_address_alone_and_survives_strays():
    store = dist.TCPStore("127.0.0.1", 0, is_master=True)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", store.port))
    with pytest.raises(dist.DistNetworkError, match="choose another port"):
        dist.TCPStore("127.0.0.1", store.port, is_master=True)
    noise = random.Random(0)
    strays = [b"GET / HTTP/1.1\r\n\r\n", b"RLM1\xff\xff\xff\xff", b"RLM1\x04\0\0\0\xff\xff\xff\x7f"]
    strays += [b"RLM1\x20\0\0\0" + noise.randbytes(32) for _ in range(20)]
    with socket.create_connection(("127.0.0.1", store.port)) as idle:
        idle.sendall(b"RLM1\x10\0")
        for message in strays:
            with socket.create_connection(("127.0.0.1", store.port), 60) as stray:
                stray.sendall(message)
                assert stray.recv(1) == b""
        assert dist.TCPStore("127.0.0.1", store.port).add("n", 1) == 1
    with pytest.raises(dist.DistStoreError, match="16 MiB"):
        store.set("large", bytes(17 << 20))


def test_ctrl_c_ends_a_wait_inside_a_plan(tmp_path):
    waiting = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
time.sleep(600 * dist.get_rank())
print("waiting", flush=True)
torch.compile(dist.all_reduce)(torch.ones(1))
"""
    with jobs.ranks(
        2, script(tmp_path, f"import signal; signal.signal(2, signal.default_int_handler){waiting}")
    ) as ranks:
        assert ranks[0].stdout.readline() == "waiting\n"
        time.sleep(0.3)
        ranks[0].send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in jobs.output_of(ranks[0])
