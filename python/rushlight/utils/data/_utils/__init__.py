"""The loader's parts. Programs import `collate` and `worker` by these paths."""

from . import collate, fetch, worker
