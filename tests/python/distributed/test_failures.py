"""A rank that fails is named by all others. A long timeout shows that none waited for it."""

import contextlib
import os
import re
import shutil
import subprocess
import sys

import jobs
import pytest

LONG = 3600


def errors_of(processes):
    """Each rank's first error. Using the group again must raise it again."""
    found = []
    for process in processes:
        output = jobs.output_of(process)
        first, second = re.findall(r"error: (.*)", output) or pytest.fail(output)
        assert "has failed, and cannot be used again" in second and second.endswith(first.partition(": ")[2])
        found.append(first)
    return found


@pytest.mark.parametrize(
    ("fault", "timeout", "cause"),
    [
        ("killed", LONG, "rank 2 has died"),
        ("raised", LONG, "rank 2 has ended, or left the group, without making this call"),
        ("stopped", 2, "rank 2 is stopped or frozen"),
        ("late", 2, "rank 2 is alive but has not made the matching call within the timeout of 2 s"),
    ],
)
def test_a_missing_rank_is_named(fault, timeout, cause, tmp_path, python):
    with jobs.ranks(3, "failing.py", fault, timeout, RUSHLIGHT_TRACE=tmp_path) as processes:
        for rank, error in enumerate(errors_of(processes[:2])):
            assert error.startswith(
                f"all_reduce, call 1 of the group 'hasty', failed on rank {rank}: {cause}"
            )
    if fault == "late":
        python("-m", "rushlight.report", tmp_path, "-o", tmp_path / "report.html", check=True)
        page = (tmp_path / "report.html").read_text()
        assert page.count(" s for rank 2") == 2 and "Failed: rank 2 is alive" in page


@pytest.mark.parametrize(
    ("fault", "odd"),
    [
        ("kind", "broadcast of 4 float32 elements with root 0"),
        ("size", "all_reduce (sum) of 5 float32 elements"),
        ("dtype", "all_reduce (sum) of 4 int32 elements"),
    ],
)
def test_calls_that_differ_are_named(fault, odd):
    with jobs.ranks(3, "failing.py", fault, LONG) as processes:
        for error in errors_of(processes):
            assert (
                f"rank 2 called {odd}" in error and "called all_reduce (sum) of 4 float32 elements" in error
            )


@pytest.mark.parametrize(("fault", "sent", "expected"), [("message", 5, 4), ("split", 2, 1)])
def test_messages_that_differ_are_named(fault, sent, expected):
    with jobs.ranks(2, "failing.py", fault, LONG) as processes:
        for error in errors_of(processes):
            assert re.search(
                f"rank 1 sends {sent} float32 elements, but rank . expects {expected} float32", error
            )


@pytest.fixture
def hosts():
    """For two machines made of network namespaces: the command that enters each, and their link's name."""
    names = [f"rushlight{os.getpid()}{side}" for side in "ab"]
    with contextlib.ExitStack() as stack:
        for name in names:
            if (
                not shutil.which("ip")
                or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode
            ):
                pytest.skip("this user cannot make network namespaces with iproute2")
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
        commands = [f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
        for number, name in enumerate(names, 1):
            commands += [f"-n {name} address add 192.0.2.{number}/24 dev wire"]
            commands += [f"-n {name} link set {link} up" for link in ("lo", "wire")]
        for command in commands:
            if subprocess.run(["ip", *command.split()], capture_output=True).returncode:
                pytest.skip("this system cannot join network namespaces with a veth pair")
        yield [["ip", "netns", "exec", name] for name in names]


def test_two_hosts_train_together(hosts):
    flags = "--nnodes 2 --nproc-per-node {} --node-rank {} --master-addr 192.0.2.1 --master-port 29500"
    commands = [
        [*enter, *jobs.LAUNCHER, *flags.format(2 - node, node).split(), jobs.PROGRAMS / "training.py"]
        for node, enter in enumerate(hosts)
    ]
    with jobs.started(commands, [{}, {}]) as processes:
        outputs = list(map(jobs.output_of, processes))
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert "rank 1 passed" in outputs[0] and "rank 2 passed" in outputs[1]


def test_a_cut_link_is_named(hosts):
    program = [
        sys.executable,
        "-m",
        "rushlight",
        jobs.PROGRAMS / "failing.py",
        "cut",
        2,
        *["ip", "link", "set", "wire", "down"],
    ]
    job = {"MASTER_ADDR": "192.0.2.1", "MASTER_PORT": 29500, "WORLD_SIZE": 3}
    commands = [[*hosts[rank // 2], *program] for rank in range(3)]
    with jobs.started(commands, [{**job, "RANK": rank} for rank in range(3)]) as processes:
        *near, far = errors_of(processes)
    assert all("rank 2 cannot be reached" in error and "a link is cut" in error for error in near)
    assert "ranks 0, 1 cannot be reached from rank 2" in far
