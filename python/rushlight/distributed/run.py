"""The launcher: `python -m rushlight -m torch.distributed.run --nproc-per-node 2 train.py`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ._launcher.agent import launch


def main(args: Sequence[str] | None = None) -> None:
    """Runs a job, and exits if it fails."""
    if status := launch(args):
        sys.exit(status)


if __name__ == "__main__":
    main()
