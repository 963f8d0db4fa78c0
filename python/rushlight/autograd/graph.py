"""The nodes of the tape, and hooks on them and on what they save."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable

from .. import _C
from .._hooks import RemovableHandle
from .._missing import missing_name_hook

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]
__getattr__ = missing_name_hook(__name__)


class Node(_C.Node):
    """A step of the tape, as `grad_fn` gives it. Its class is named after it."""

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each tensor input, the node that takes its gradient, and which output of that node it is."""
        return self._edges()

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dict that lives as long as the node."""
        return self._metadata()

    def register_prehook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Calls `fn(grad_outputs)` before the node runs. A result replaces them."""
        return self._handle(self._add_prehook(fn))

    def register_hook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Calls `fn(grad_inputs, grad_outputs)` after the node has run. A result replaces `grad_inputs`."""
        return self._handle(self._add_hook(fn))

    def _handle(self, key: int) -> RemovableHandle:
        # This object may die long before the node, so the handle keeps it.
        return RemovableHandle(self, key, lambda _, key: self._remove_hook(key))

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


@functools.cache
def _class_named(name: str) -> type:
    return type(name, (Node,), {"variable": property(Node._leaf)} if name == "AccumulateGrad" else {})


_C.set_node_classes(_class_named)


class saved_tensors_hooks:
    """Within this context the tape keeps `pack_hook(tensor)`, and later calls `unpack_hook` on that."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        _C.push_saved_tensor_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C.pop_saved_tensor_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Within this context the tape keeps its tensors on the CPU."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(
            lambda tensor: (tensor.device, tensor.cpu() if tensor._place > 0 else tensor),
            lambda saved: saved[1].to(saved[0]),
        )


def _register_post_accumulate_grad_hook(self: Tensor, hook: Callable[[Tensor], None]) -> RemovableHandle:
    """Calls `hook(tensor)` whenever a backward pass has updated this leaf's `grad`."""
    if not (self.requires_grad and self.is_leaf):
        raise RuntimeError("register_post_accumulate_grad_hook: the tensor must be a leaf that requires grad")
    return RemovableHandle(self, _C.add_accumulation_hook(self, hook), _C.TensorBase._remove_hook)
