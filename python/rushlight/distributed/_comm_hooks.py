"""Hooks for `DistributedDataParallel.register_comm_hook`, whose state is the group."""

from __future__ import annotations

from typing import Any

from .._dtypes import bfloat16, float16
from ._collectives import all_reduce
from ._groups import get_world_size
from ._reducer import GradBucket

__all__ = ["allreduce_hook", "bf16_compress_hook", "fp16_compress_hook"]


def _averaged(group: Any, bucket: GradBucket, dtype: Any) -> Any:
    sent = bucket.buffer().to(dtype) / get_world_size(group)
    future = all_reduce(sent, group=group, async_op=True).get_future()
    return future.then(lambda done: done.value()[0].to(bucket.buffer().dtype))


def allreduce_hook(process_group: Any, bucket: GradBucket) -> Any:
    """Averages the gradients, as happens without a hook."""
    return _averaged(process_group, bucket, bucket.buffer().dtype)


def fp16_compress_hook(process_group: Any, bucket: GradBucket) -> Any:
    """Averages them as float16."""
    return _averaged(process_group, bucket, float16)


def bf16_compress_hook(process_group: Any, bucket: GradBucket) -> Any:
    """Averages them as bfloat16."""
    return _averaged(process_group, bucket, bfloat16)
