"""The class of divided tensors. Each is this rank's part, and shows the shape of the whole."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any, Callable, NoReturn

from ... import _C
from ..._shapes import Size
from ..._tensor import Tensor
from ...nn.parameter import Parameter
from .._calls import Call
from ..device_mesh import DeviceMesh
from ._placements import Layout, Placement, Rearranged

_base: Any = _C.TensorBase


def wrap(part: Tensor, layout: Layout) -> Any:
    """A view of the part, through which gradients flow."""
    result: Any = _C.view_as_class(part, DTensor)
    result._layout = layout
    return result


def _whole_only(name: str) -> Callable[..., Any]:
    def method(self: DTensor, *args: Any, **kwargs: Any) -> Any:
        if self._layout.cuts():
            raise RuntimeError(
                f"{name}: this rank has only a part of the DTensor; use full_tensor() or to_local()"
            )
        return getattr(self.to_local(), name)(*args, **kwargs)

    return method


class DTensor(Tensor):
    """A tensor that is divided among the ranks of a mesh, which must all use it alike.

    Elementwise operators work on the parts, and whole sums and norms combine one number from each rank.
    Any other operator first gathers the whole.
    """

    _layout: Layout
    # If it is a view of a gathered copy: the divided tensor, that copy, and their versions then.
    _source: tuple[DTensor, Tensor, list[builtins.int]] | None = None

    @classmethod
    def _dispatch(cls, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from ._operators import dispatch

        return dispatch(func, args, kwargs)

    @staticmethod
    def from_local(
        local_tensor: Tensor,
        device_mesh: DeviceMesh | None = None,
        placements: Sequence[Placement] | None = None,
        *,
        run_check: builtins.bool = False,
        shape: Sequence[builtins.int] | None = None,
        stride: Any = None,
    ) -> DTensor:
        """The tensor of which each rank gives its part. Parts that differ in size need `shape`."""
        layout = Layout.checked("from_local", device_mesh, placements, local_tensor.shape)
        sizes = list(local_tensor.shape)
        for axis, dim in layout.cuts():
            sizes[dim] *= layout.mesh.size(axis)
        layout = layout._replace(shape=tuple(sizes if shape is None else shape))
        if layout.region()[1] != list(local_tensor.shape):
            raise ValueError(
                f"from_local: this rank's part of shape {list(layout.shape)} is {layout.region()[1]}, not "
                f"{list(local_tensor.shape)}"
            )
        return wrap(_as_first_rank_has(local_tensor, layout, 0, False) if run_check else local_tensor, layout)

    @property
    def device_mesh(self) -> DeviceMesh:
        """The ranks that hold it."""
        return self._layout.mesh

    @property
    def placements(self) -> tuple[Placement, ...]:
        """How it lies along each dimension of the mesh."""
        return self._layout.placements

    def to_local(self, *, grad_placements: Any = None) -> Tensor:
        """This rank's part, as a view."""
        if grad_placements is not None and tuple(grad_placements) != self.placements:
            raise NotImplementedError("to_local: Rushlight does not support other grad_placements")
        return _C.view_as_class(self, Tensor)

    _local_tensor = property(to_local)

    def full_tensor(self, *, grad_placements: Any = None) -> Tensor:
        """The whole, as an ordinary tensor. All ranks of the mesh must call this."""
        part = self.to_local(grad_placements=grad_placements)
        return Rearranged.apply(part, self._layout, True) if self._layout.cuts() else part

    def redistribute(
        self,
        device_mesh: DeviceMesh | None = None,
        placements: Sequence[Placement] | None = None,
        *,
        async_op: builtins.bool = False,
    ) -> DTensor:
        """The same tensor, divided in another way."""
        layout = Layout.checked("redistribute", device_mesh or self.device_mesh, placements, self.shape)
        return wrap(Rearranged.apply(self.full_tensor(), layout, False), layout)

    def _as_leaf(self, kind: Any, part: Tensor, requires_grad: builtins.bool) -> Any:
        leaf = _base.__new__(kind, part)
        leaf._layout, leaf._source, leaf.requires_grad = self._layout, self._source, requires_grad
        leaf._restored()
        return leaf

    def _as_parameter(self, requires_grad: builtins.bool) -> Any:
        return self._as_leaf(ShardedParameter, self, requires_grad)

    def _like(self, create: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """What a function such as `zeros_like` gives. Random values are those of the whole."""
        wants_grad, part = options.pop("requires_grad", False), self.to_local().detach()
        options.pop("input", None)
        if create.__name__.startswith("rand"):
            made = self._layout.part_of(create(part.new_empty(self.shape), *args[1:], **options)).clone()
        else:
            made = create(part, *args[1:], **options)
        return wrap(made, self._layout)._as_leaf(DTensor, made, wants_grad)

    @property
    def shape(self) -> Size:
        return Size(self._layout.shape)

    @property
    def data(self) -> Tensor:
        return self._as_leaf(DTensor, _base.data.__get__(self), False)

    @data.setter
    def data(self, value: Tensor) -> None:
        _base.data.__set__(self, self._part_from("data", value))

    @property
    def grad(self) -> Any:
        part = _base.grad.__get__(self)
        return part if part is None or isinstance(part, DTensor) else wrap(part, self._layout)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        _base.grad.__set__(self, None if value is None else self._part_from("grad", value))

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    def _part_from(self, name: str, value: Any) -> Tensor:
        if not isinstance(value, DTensor) or value._layout != self._layout:
            raise RuntimeError(f"the {name} of a DTensor must be a DTensor of its shape and placements")
        return value.to_local()

    def size(self, dim: builtins.int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> builtins.int:
        return math.prod(self._layout.shape)

    def __len__(self) -> builtins.int:
        return self.shape[0]

    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        part = self.to_local()
        converted = part.to(*args, **kwargs)
        return self if converted is part else wrap(converted, self._layout)

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other.device, other.dtype)

    item, tolist, numpy, _tobytes = map(_whole_only, ("item", "tolist", "numpy", "_tobytes"))
    __bool__, __int__, __float__ = map(_whole_only, ("__bool__", "__int__", "__float__"))
    __dlpack__ = _whole_only("__dlpack__")

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        copy = memo[id(self)] = self._as_leaf(
            type(self), self.to_local().detach().clone(), self.requires_grad
        )
        copy._source = None
        return copy

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise NotImplementedError(
            "Rushlight does not pickle a DTensor; use torch.distributed.checkpoint, or its full_tensor()"
        )

    def __repr__(self) -> str:
        part = self.to_local().detach()
        return f"DTensor(local_tensor={part}, device_mesh={self.device_mesh}, placements={self.placements})"


class ShardedParameter(DTensor, Parameter):
    """A parameter that is a DTensor."""


def _as_first_rank_has(tensor: Tensor, layout: Layout, root: int, is_whole: bool) -> Tensor:
    for axis, placement in enumerate(layout.placements):
        if is_whole or placement.is_replicate():
            tensor = Call(layout.mesh.get_group(axis), "broadcast", [tensor], root=root).result(tensor.shape)
    return tensor


def distribute_tensor(
    tensor: Tensor,
    device_mesh: DeviceMesh | None = None,
    placements: Sequence[Placement] | None = None,
    *,
    src_data_rank: int | None = 0,
) -> DTensor:
    """Divides the tensor of the rank at `src_data_rank`. With None, each rank takes its part of its own."""
    layout = Layout.checked("distribute_tensor", device_mesh, placements, tensor.shape)
    if isinstance(tensor, DTensor):
        if tensor._layout != layout:
            raise ValueError(
                "distribute_tensor: this is a DTensor already, divided otherwise; use redistribute"
            )
        return tensor
    whole = tensor.detach()
    if not whole.is_meta:
        whole = whole if whole.device.type == layout.mesh.device_type else whole.to(layout.mesh.device_type)
        whole = whole if src_data_rank is None else _as_first_rank_has(whole, layout, src_data_rank, True)
    part = layout.part_of(whole).clone().contiguous()
    return wrap(part, layout)._as_leaf(DTensor, part, tensor.requires_grad)
