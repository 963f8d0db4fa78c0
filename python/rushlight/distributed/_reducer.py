"""Averages gradients over the ranks, a bucket at a time, while the backward pass goes on."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._creation import ones, tensor, zeros_like
from .._fused import run_fused
from .._tensor import Tensor
from ._calls import Call, by_kind
from ._groups import ProcessGroup
from ._reductions import ReduceOp
from ._tracing import keep_up_with, never_replay

_BROADCAST_BYTES = 250 << 20


def in_buckets(tensors: Sequence[Tensor], limits: Sequence[float]) -> list[list[Tensor]]:
    """Runs of one dtype and device, each ending once it has its limit of bytes. The last limit repeats."""
    buckets = []
    for indices in by_kind(tensors):
        bucket, size, count = [], 0, 0
        for index in indices:
            bucket.append(tensors[index])
            size += tensors[index].nbytes
            if size >= limits[min(count, len(limits) - 1)] or index == indices[-1]:
                buckets.append((index, bucket))
                bucket, size, count = [], 0, count + 1
    return [bucket for _, bucket in sorted(buckets, key=lambda entry: entry[0])]


def copy_from_first_rank(tensors: Sequence[Tensor], group: ProcessGroup) -> None:
    for bucket in in_buckets(tensors, [_BROADCAST_BYTES]):
        call = Call(group, "broadcast", bucket)
        call.wait()
        call.write_to(bucket if group.rank() else [])


class GradBucket:
    """What a communication hook is given."""

    def __init__(self, index: int, is_last: bool, parameters: list[Tensor], gradients: list[Tensor]) -> None:
        self._index, self._is_last, self._parameters = index, is_last, parameters
        self._buffer = _C.operators["cat"]([gradient.detach().flatten() for gradient in gradients])

    def index(self) -> int:
        """Its place among the buckets."""
        return self._index

    def is_last(self) -> bool:
        """Whether no bucket follows in this pass."""
        return self._is_last

    def buffer(self) -> Tensor:
        """This rank's gradients, flat and joined."""
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        """Replaces them."""
        self._buffer = buffer

    def parameters(self) -> list[Tensor]:
        """The parameters whose gradients these are."""
        return self._parameters

    def gradients(self) -> list[Tensor]:
        """A view of the buffer for each parameter."""
        parts = self._buffer.split([parameter.numel() for parameter in self._parameters])
        return [part.view(parameter.shape) for part, parameter in zip(parts, self._parameters)]


class _Bucket:
    """Its call carries a flag for each parameter too, which says whether any rank has a gradient for it."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self.call: Call | None = None
        self.hooked: tuple[GradBucket, Any] | None = None
        self.ready: set[int] = set()
        self.is_stale = False

    def start(self, group: ProcessGroup, hook: Callable[[list[Tensor], list[Tensor]], Any] | None) -> None:
        gradients = [zeros_like(each) if each.grad is None else each.grad for each in self.parameters]
        like = {"dtype": gradients[0].dtype, "device": gradients[0].device}
        present = [each.grad is not None for each in self.parameters]
        flags = ones(len(present), **like) if all(present) else tensor(present, **like)
        if hook is not None:
            self.hooked, gradients = hook(self.parameters, gradients), []
        if like["dtype"].itemsize > 2:
            self.call = Call(group, "all_reduce", [*gradients, flags], reduction=ReduceOp.AVG)
        else:  # Their sum could overflow.
            self.call = Call(group, "all_reduce", [*(each / group.size() for each in gradients), flags])

    def finish(self) -> None:
        assert self.call is not None
        call, hooked = self.call, self.hooked
        self.call = self.hooked = None
        shapes = [] if hooked else [parameter.shape for parameter in self.parameters]
        *means, flags = call.take_all([*shapes, (len(self.parameters),)])
        if hooked:
            result = hooked[1].wait()
            hooked[0].set_buffer(result[0] if isinstance(result, list) else result)
            means = hooked[0].gradients()
        missing = []
        for index, (parameter, mean) in enumerate(zip(self.parameters, means)):
            missing.append(index) if parameter.grad is None else parameter.grad.copy_(mean)
        if missing:
            never_replay("a parameter got no gradient, and only the other ranks can say whether it has one")
            _C.run_record()
            for index in missing:
                if flags[index] != 0:
                    self.parameters[index].grad = zeros_like(self.parameters[index]).copy_(means[index])

    def abandon(self) -> None:
        call, self.call, self.hooked, self.is_stale = self.call, None, None, False
        if call is not None:
            call.take_all([])


def _on_gradient(reducer: weakref.ref[Reducer], bucket: int, index: int, parameter: Tensor) -> None:
    living = reducer()
    if living is not None and living.is_armed:
        living.note_gradient(bucket, index)


class Reducer:
    """All ranks start the buckets in one order, whatever order their gradients come in."""

    def __init__(self, parameters: Sequence[Tensor], group: ProcessGroup, limits: Sequence[float]) -> None:
        self._group = group
        self._buckets = [_Bucket(members) for members in in_buckets(parameters[::-1], limits)]
        self._started = 0
        self._is_in_pass = self.is_armed = False
        self.hook: Callable[[GradBucket], Any] | None = None
        for place, bucket in enumerate(self._buckets):
            for index, parameter in enumerate(bucket.parameters):
                hook = functools.partial(_on_gradient, weakref.ref(self), place, index)
                parameter.register_post_accumulate_grad_hook(hook)

    def arm(self) -> None:
        """Has the next backward pass average."""
        keep_up_with(self, "is_armed")
        self.is_armed = True
        if self._is_in_pass and not _C.is_in_backward():  # The last pass failed.
            self._reset()

    def _reset(self) -> None:
        self._is_in_pass, self._started = False, 0
        for bucket in self._buckets:
            bucket.ready.clear()
            bucket.abandon()

    def _start(self, place: int) -> None:
        def call_hook(parameters: list[Tensor], gradients: list[Tensor]) -> Any:
            assert self.hook is not None
            given = GradBucket(place, place == len(self._buckets) - 1, parameters, gradients)
            return given, self.hook(given)

        self._buckets[place].start(self._group, call_hook if self.hook else None)

    def note_gradient(self, place: int, index: int) -> None:
        if not self._is_in_pass:
            keep_up_with(self, "is_armed")
            _C.queue_callback(self._end_pass)
            self._is_in_pass = True
        self._buckets[place].ready.add(index)
        # A reentrant checkpoint may add to a gradient that is on its way already.
        self._buckets[place].is_stale = place < self._started
        for bucket in self._buckets[self._started :]:
            if len(bucket.ready) < len(bucket.parameters):
                break
            self._start(self._started)
            self._started += 1

    def _end_pass(self) -> None:
        for place, bucket in enumerate(self._buckets):
            if bucket.is_stale or place >= self._started:
                bucket.abandon()
                self._start(place)
        for bucket in self._buckets:
            assert bucket.call is not None
            bucket.call.wait()
            run_fused(bucket.finish)
        self._reset()
        self.is_armed = False
