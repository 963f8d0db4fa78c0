"""Recurrent layers and their cells."""

from __future__ import annotations

import numbers
import warnings
from typing import Any

from ... import _C
from ..._tensor import Tensor
from .. import functional as F
from .._recurrence import Cell, State
from ..utils.rnn import PackedSequence
from ._common import changed_settings, new_parameter, reset_uniformly, settings
from .module import Module

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]


_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
_stack, _cat = _C.operators["stack"], _C.operators["cat"]


def _mode_of(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"RNN: nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


def _initial_state(layer: Module, hx: Any, shapes: list[tuple[int, ...]], like: Tensor) -> State:
    if hx is None:
        return tuple(like.new_zeros(shape) for shape in shapes)
    state = (hx,) if isinstance(hx, Tensor) and len(shapes) == 1 else tuple(hx)
    if [each.shape for each in state] != shapes:
        found, wanted = (
            " and ".join(str(list(shape)) for shape in each)
            for each in ([part.shape for part in state], shapes)
        )
        raise RuntimeError(
            f"{layer._get_name()}: for this input the state must have shape {wanted}, not {found}"
        )
    return state


class RNNBase(Module):
    """Layers of cells, over (time, batch, features), or with `batch_first` (batch, time, features).

    An input may also lack a batch, or be a `PackedSequence`.
    A state is (layers * directions, batch, features).
    """

    proj_size = 0

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.num_layers = (
            mode,
            input_size,
            hidden_size,
            num_layers,
        )
        self.bias, self.batch_first, self.dropout = bias, batch_first, dropout
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._check_settings()
        self.dropout = float(dropout)
        gates, width = _GATES[mode] * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, width * len(suffixes) if layer else input_size),
                "weight_hh": (gates, width),
            }
            if bias:
                shapes.update(bias_ih=(gates,), bias_hh=(gates,))
            if proj_size:
                shapes.update(weight_hr=(proj_size, hidden_size))
            for suffix in suffixes:
                self._all_weights.append([f"{kind}_l{layer}{suffix}" for kind in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values()):
                    self.register_parameter(name, new_parameter(shape, device, dtype))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _check_settings(self) -> None:
        name, rate = self._get_name(), self.dropout
        if self.mode not in _GATES:
            raise ValueError(f"{name}: mode must be one of {list(_GATES)}, not {self.mode!r}")
        if not isinstance(self.hidden_size, numbers.Integral):
            raise TypeError(f"{name}: hidden_size must be an int, not {type(self.hidden_size).__name__}")
        if min(self.input_size, self.hidden_size, self.num_layers) <= 0:
            raise ValueError(
                f"{name}: {settings(self, 'input_size', 'hidden_size', 'num_layers')} must be positive"
            )
        if not 0 <= self.proj_size < (self.hidden_size if self.mode == "LSTM" else 1):
            raise ValueError(
                f"{name}: proj_size={self.proj_size} must be 0, or for an LSTM less than hidden_size"
            )
        if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 <= rate <= 1:
            raise ValueError(f"{name}: dropout must be a number between 0 and 1, not {rate!r}")
        if rate and self.num_layers == 1:
            warnings.warn(
                f"{name}: dropout acts between layers, so with num_layers=1 it does nothing", stacklevel=4
            )

    def reset_parameters(self) -> None:
        """Draws the initial values."""
        reset_uniformly(self, self.hidden_size)

    def flatten_parameters(self) -> None:
        """Does nothing: the weights are used wherever they lie."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights of each direction of each layer."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name, None) for name in self._flat_weights_names]  # type: ignore[misc]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_flat_weights": self._flat_weights}  # PyTorch's loader needs them.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_flat_weights"})

    def _check_input(self, data: Tensor, weight: Tensor, ranks: tuple[int, ...]) -> None:
        name = self._get_name()
        if not isinstance(data, Tensor):
            raise TypeError(f"{name}: expected a tensor or a PackedSequence, not {type(data).__name__}")
        if data.ndim not in ranks:
            raise ValueError(
                f"{name}: expected {' or '.join(map(str, ranks))} dimensions, not shape {list(data.shape)}"
            )
        if data.size(-1) != self.input_size:
            raise RuntimeError(f"{name}: input {list(data.shape)} must end in input_size={self.input_size}")
        if data.dtype is not weight.dtype and not (data.is_floating_point() and data.dtype.itemsize == 2):
            raise ValueError(
                f"{name}: input is {data.dtype} but the weights {weight.dtype}; convert it with .to()"
            )

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raises unless this is a batch that fits, or with `batch_sizes` the data of a packed one."""
        self._check_input(input, self._flat_weights[0], (3,) if batch_sizes is None else (2,))

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of the hidden state that goes with a batch."""
        batch = input.size(0 if self.batch_first else 1) if batch_sizes is None else int(batch_sizes[0])
        return len(self._all_weights), batch, self.proj_size or self.hidden_size

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of an LSTM's cell state that goes with a batch."""
        return (*self.get_expected_hidden_size(input, batch_sizes)[:2], self.hidden_size)

    def check_hidden_size(
        self,
        hx: Tensor,
        expected_hidden_size: tuple[int, int, int],
        msg: str = "the state must have shape {}, not {}",
    ) -> None:
        """Raises unless a state has this shape."""
        if hx.shape != expected_hidden_size:
            raise RuntimeError(msg.format(expected_hidden_size, list(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raises unless a batch and its state fit."""
        self.check_input(input, batch_sizes)
        self._start(hidden, self.get_expected_hidden_size(input, batch_sizes)[1:2], input)

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """A state with its batch in another order."""
        return _reordered((hx,), permutation)[0] if isinstance(hx, Tensor) else _reordered(hx, permutation)

    def _cells(self) -> list[Cell]:
        return [
            Cell(self.mode, **{name.partition("_l")[0]: getattr(self, name) for name in names})
            for names in self._all_weights
        ]

    def _run(
        self, cells: list[Cell], data: Tensor, state: State, batch_sizes: list[int] | None
    ) -> tuple[Tensor, State]:
        if data.size(0) == 0:
            raise RuntimeError(f"{self._get_name()}: the sequence has no steps")
        directions, finals = len(cells) // self.num_layers, []
        for layer in range(self.num_layers):
            data, outputs = F.dropout(data, self.dropout, self.training) if layer else data, []
            for direction in range(directions):
                index = layer * directions + direction
                first = tuple(each[index] for each in state)
                if batch_sizes is None:
                    output, last = cells[index].over_padded(data, first, direction == 1)
                else:
                    output, last = cells[index].over_packed(data, batch_sizes, first, direction == 1)
                outputs.append(output)
                finals.append(last)
            data = outputs[0] if directions == 1 else _cat(outputs, -1)
        return data, tuple(map(_stack, zip(*finals)))

    def _start(self, hx: Any, batch: tuple[int, ...], like: Tensor) -> State:
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 2 if self.mode == "LSTM" else 1]
        return _initial_state(self, hx, [(len(self._all_weights), *batch, width) for width in widths], like)

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and every layer's final state."""
        cells, packed = self._cells(), isinstance(input, PackedSequence)
        weight = cells[0].weight_hh
        self._check_input(input.data if packed else input, weight, (2,) if packed else (2, 3))
        output: Any
        if packed:
            sizes = input.batch_sizes.tolist()
            state = _reordered(self._start(hx, (sizes[0],), weight), input.sorted_indices)
            data, state = self._run(cells, input.data, state, sizes)
            output, state = input._replace(data=data), _reordered(state, input.unsorted_indices)
        elif input.ndim == 2:
            state = tuple(each.unsqueeze(1) for each in self._start(hx, (), weight))
            output, state = self._run(cells, input.unsqueeze(1), state, None)
            output, state = output.squeeze(1), tuple(each.squeeze(1) for each in state)
        else:
            data = input.transpose(0, 1) if self.batch_first else input
            output, state = self._run(cells, data, self._start(hx, (data.size(1),), weight), None)
            output = output.transpose(0, 1) if self.batch_first else output
        return output, state if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        rest = changed_settings(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )
        return f"{self.input_size}, {self.hidden_size}{rest}"


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(each.index_select(1, order) for each in state)


class RNN(RNNBase):
    """Layers whose state is the tanh or relu of a linear map of their input and previous state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            _mode_of(nonlinearity),
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional,
            0,
            device,
            dtype,
        )
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory. Its state is the pair (h, c), and `proj_size` narrows h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            "LSTM",
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional,
            proj_size,
            device,
            dtype,
        )


class GRU(RNNBase):
    """Layers of gated recurrent units."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            "GRU",
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional,
            0,
            device,
            dtype,
        )


class RNNCellBase(Module):
    """One step of a recurrent layer, on (batch, features) or (features)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = new_parameter((gates, input_size), device, dtype)
        self.weight_hh = new_parameter((gates, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter((gates,), device, dtype, bias))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the initial values."""
        reset_uniformly(self, self.hidden_size)

    def _step(self, mode: str, input: Tensor, hx: Any) -> State:
        if input.ndim not in (1, 2):
            raise ValueError(f"{self._get_name()}: expected 1 or 2 dimensions, not shape {list(input.shape)}")
        cell = Cell(mode, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        shapes = [(*input.shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1)
        state, projected = _initial_state(self, hx, shapes, cell.weight_hh), cell.project(input).unsqueeze(0)
        if input.ndim == 2:
            return cell.steps(projected, state)[1]
        _, state = cell.steps(projected.unsqueeze(0), tuple(each.unsqueeze(0) for each in state))
        return tuple(each.squeeze(0) for each in state)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{changed_settings(self, bias=True)}"


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(_mode_of(self.nonlinearity), input, hx)[0]

    def extra_repr(self) -> str:
        return super().extra_repr() + changed_settings(self, nonlinearity="tanh")


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: State | None = None) -> State:
        return self._step("LSTM", input, hx)


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step("GRU", input, hx)[0]
