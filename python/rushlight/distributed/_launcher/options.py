"""The launcher's command line, which is torchrun's."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import Any

from ... import _C
from ..._gpu.platforms import platform_of

_MOST_WORKERS = 4096
_LACKING = (
    "log-line-prefix-template duplicate-stdout-filters duplicate-stderr-filters logs-specs numa-binding"
)
_IGNORED = "start-method event-log-handler local-addr"


def _parser(is_legacy: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m rushlight -m torch.distributed.run",
        description="Runs a script once for each rank. A variable such as PET_NNODES sets a flag's default.",
    )

    def add(name: str, text: str, *short: str, default: Any = None, **options: Any) -> None:
        preset = os.environ.get(f"PET_{name.replace('-', '_').upper()}")
        if options.get("action") == "store_true":
            default = preset not in (None, "", "0")
        elif preset is not None:
            default = preset
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"])
        parser.add_argument(*short, *spellings, default=default, help=text, **options)

    add("nproc-per-node", "ranks on this machine: a number, cpu, gpu or auto", default="1")
    add("nnodes", "machines", default="1")
    add("node-rank", "this machine's place among them", default=0, type=int)
    add("master-addr", "the address of machine 0, where it listens", default="127.0.0.1")
    add("master-port", "its port: by default 29500, or a free one for a single machine", type=int)
    add("standalone", "one machine, on a free port of its own", action="store_true")
    add("max-restarts", "how often to start all ranks again after one fails", default=0, type=int)
    add(
        "rdzv-backend",
        "with c10d, machines need no --node-rank",
        default="static",
        choices=["static", "c10d"],
    )
    add("rdzv-endpoint", "host:port, in place of --master-addr and --master-port", default="")
    add("rdzv-id", "a name for the job, which all machines must share", default="none")
    add("rdzv-conf", "join_timeout=SECONDS: how long machines wait for each other (900)", default="")
    add("monitor-interval", "seconds between looks at the ranks", default=0.1, type=float)
    add("shutdown-timeout", "seconds between SIGTERM and SIGKILL", default=30, type=float)
    add("role", "the value of ROLE_NAME", default="default")
    add("module", "run a module, as python -m does", "-m", action="store_true")
    add("no-python", "run a program, not a script", action="store_true")
    add("run-path", "the same as the default", action="store_true")
    add("log-dir", "the folder for --redirects and --tee")
    add("redirects", "send to files: 1 stdout, 2 stderr, 3 both; or by rank, as 0:1,1:2", "-r", default="0")
    add("tee", "the same, but show it too, after the rank", "-t", default="0")
    add("local-ranks-filter", "the ranks that --tee shows, as 0,1", default="")
    if is_legacy:
        add("use-env", "do not pass --local-rank to the script", action="store_true")
    for name in f"{_LACKING} {_IGNORED}".split():
        add(name, argparse.SUPPRESS)
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def _worker_count(text: str) -> int:
    if text not in ("cpu", "gpu", "auto"):
        return int(text) if text.isdecimal() else 0
    gpus = 0 if text == "cpu" else len(platform_of("cuda").devices)
    return gpus if gpus or text == "gpu" else _C.get_num_threads()


def _streams_by_rank(text: str, count: int) -> list[int]:
    pairs = (part.split(":") for part in text.split(","))
    given = {int(rank): int(streams) for rank, streams in pairs} if ":" in text else None
    streams = [int(text) if given is None else given.get(rank, 0) for rank in range(count)]
    if not set(streams) <= {0, 1, 2, 3}:
        raise ValueError(text)
    return streams


def parse(arguments: Sequence[str] | None, is_legacy: bool) -> argparse.Namespace:
    """Adds `workers`, `nodes`, `host`, `port`, `join_seconds` and `passes_rank`."""
    parser = _parser(is_legacy)
    options = parser.parse_args(arguments)
    for name in _LACKING.split():
        if getattr(options, name.replace("-", "_")):
            parser.error(f"Rushlight does not have --{name}")
    options.workers, options.passes_rank = (
        _worker_count(options.nproc_per_node),
        is_legacy and not options.use_env,
    )
    if not 0 < options.workers <= _MOST_WORKERS:
        parser.error(f"--nproc-per-node {options.nproc_per_node} must give from 1 to {_MOST_WORKERS} ranks")
    counts = set(options.nnodes.split(":"))
    if len(counts) > 1 or not min(counts).isdecimal() or int(min(counts)) < 1:
        parser.error(
            f"--nnodes must be one number, not {options.nnodes}: Rushlight's jobs do not grow or shrink"
        )
    options.nodes = int(min(counts))
    if not 0 <= options.node_rank < options.nodes or (options.standalone and options.nodes > 1):
        parser.error(
            f"--node-rank must be below --nnodes, which --standalone needs to be 1, not {options.nodes}"
        )
    if options.max_restarts < 0 or options.monitor_interval <= 0 or (options.module and options.no_python):
        parser.error("--max-restarts and --monitor-interval cannot be negative, and --module needs Python")
    try:
        options.host, options.port = options.master_addr, options.master_port
        if options.rdzv_endpoint:
            host, colon, port = options.rdzv_endpoint.rpartition(":")
            has_port = colon and not port.endswith("]")
            options.host = (host if has_port else options.rdzv_endpoint).strip("[]")
            options.port = int(port) if has_port else 29400
        if options.standalone:
            options.host, options.port = "127.0.0.1", 0
        if options.port is None:
            options.port = 0 if options.nodes == 1 else 29500
        settings = dict(part.split("=", 1) for part in options.rdzv_conf.split(",") if part)
        options.join_seconds = float(settings.get("join_timeout", settings.get("timeout", 900)))
        options.redirects = _streams_by_rank(options.redirects, options.workers)
        options.tee = _streams_by_rank(options.tee, options.workers)
        options.shown = {int(rank) for rank in options.local_ranks_filter.split(",") if rank}
    except ValueError:
        parser.error("--rdzv-endpoint, --rdzv-conf, --redirects, --tee or --local-ranks-filter is malformed")
    if (
        not 0 <= options.port < 65536
        or (options.port == 0 and options.nodes > 1)
        or not options.join_seconds > 0
    ):
        parser.error("the port must be from 1 to 65535, and join_timeout positive")
    return options
