"""The values that an event can hold. The field numbers are those of TensorBoard's `.proto` files."""

from __future__ import annotations

import bisect
import io
import itertools
import math
import struct
import wave
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import rushlight as torch

from ... import _numpy
from ..._tensor import Tensor
from ._events import double, integer, nested, packed, single, text

_FLOAT, _DOUBLE, _STRING = 1, 2, 7  # TensorFlow's dtypes.
_PNG_COLOURS = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_GRID_COLUMNS = 8


def as_tensor(value: Any) -> Tensor:
    """A tensor with no history, from one, or from an array or numbers."""
    if isinstance(value, Tensor):
        return value.detach()
    return torch.tensor(value, dtype=None if _numpy.is_array(value) else torch.float64, device="cpu")


def _value(tag: str, *fields: bytes) -> bytes:
    if not isinstance(tag, str):
        raise TypeError(f"SummaryWriter: the tag comes first and must be a str, not {type(tag).__name__}")
    return nested(5, nested(1, text(1, tag), *fields))


def _plugin(name: str, content: bytes = b"") -> bytes:
    return nested(9, nested(1, text(1, name), nested(2, content)))


def _tensor(dtype: int, shape: Sequence[int], elements: bytes) -> bytes:
    return nested(8, integer(1, dtype), nested(2, *(nested(2, integer(1, size)) for size in shape)), elements)


def scalar(tag: str, value: Any, new_style: bool = False, double_precision: bool = False) -> bytes:
    """One number."""
    if isinstance(value, (str, bytes, Mapping)) or value is None:
        raise NotImplementedError(f"add_scalar: {tag!r} needs a number, not {type(value).__name__}")
    if not isinstance(value, (int, float)):
        value = as_tensor(value)
        if value.numel() != 1:
            raise AssertionError(f"add_scalar: {tag!r} needs one number, not shape {list(value.shape)}")
        value = value.item()
    if not new_style:
        return _value(tag, single(2, float(value)))
    element = (_DOUBLE, (), double(6, value)) if double_precision else (_FLOAT, (), single(5, float(value)))
    return _value(tag, _plugin("scalars"), _tensor(*element))


def markdown(tag: str, string: str) -> bytes:
    """Text, which TensorBoard renders as sanitised Markdown."""
    if not isinstance(string, str):
        raise TypeError(f"add_text: {tag!r} needs a str, not {type(string).__name__}")
    return _value(f"{tag}/text_summary", _plugin("text"), _tensor(_STRING, [1], text(8, string)))


def raw_histogram(
    tag: str, totals: Sequence[float], limits: Sequence[float], counts: Sequence[float]
) -> bytes:
    """`totals` are the least and greatest values, their count, their sum and the sum of their squares."""
    fields = [double(number, float(total)) for number, total in enumerate(totals, 1)]
    return _value(tag, nested(5, *fields, packed(6, "d", limits), packed(7, "d", counts)))


def _edges(bins: Any, values: list[float]) -> list[float]:
    if isinstance(bins, str) and bins == "tensorflow":
        positive = list(
            itertools.takewhile(lambda edge: edge < 1e20, (1e-12 * 1.1**i for i in itertools.count()))
        )
        return [-edge for edge in reversed(positive)] + [0.0] + positive
    if isinstance(bins, str):
        import numpy  # The other names are those of its estimators.

        return numpy.histogram_bin_edges(values, bins).tolist()
    if not isinstance(bins, int):
        return as_tensor(bins).tolist()
    if bins < 1:
        raise ValueError(f"add_histogram: bins must be positive, not {bins}")
    low, high = (values[0], values[-1]) if values[0] < values[-1] else (values[0] - 0.5, values[0] + 0.5)
    return [low + index * ((high - low) / bins) for index in range(bins)] + [high]


def histogram(tag: str, given: Any, bins: Any, max_bins: int | None) -> bytes:
    """The counts of the finite values, without the empty bins at either end."""
    tensor = as_tensor(given).double().reshape(-1)
    tensor = tensor[tensor.isfinite()]
    if tensor.numel() == 0:
        raise ValueError(f"add_histogram: {tag!r} has no finite values")
    values = tensor.sort().values.tolist()
    edges = _edges(bins, values)
    below = [bisect.bisect_left(values, edge) for edge in edges[:-1]] + [
        bisect.bisect_right(values, edges[-1])
    ]
    if max_bins is not None and len(edges) - 1 > max_bins:
        step = (len(edges) - 1) // max_bins
        edges, below = edges[:-1:step] + edges[-1:], below[:-1:step] + below[-1:]
    counts = [0] + [end - start for start, end in zip(below, below[1:])]  # Of the bin that ends at each edge.
    used = [index for index, count in enumerate(counts) if count]
    if not used:
        raise ValueError(f"add_histogram: no value of {tag!r} lies within the bins")
    kept = slice(used[0] - 1, used[-1] + 1)
    totals = values[0], values[-1], len(values), tensor.sum().item(), (tensor * tensor).sum().item()
    return raw_histogram(tag, totals, edges[kept], counts[kept])


def _as_rows_of_pixels(images: Tensor, dataformats: str) -> Tensor:
    """Height, width and channels. A batch becomes a grid, and grey becomes RGB."""
    letters = dataformats.upper()
    if (
        len(set(letters)) != len(letters)
        or len(letters) != images.ndim
        or not {*"HW"} <= {*letters} <= {*"NCHW"}
    ):
        raise AssertionError(
            f"add_image: dataformats={dataformats!r} does not describe shape {list(images.shape)}; "
            "give one of N, C, H and W for each dimension"
        )
    for letter in sorted({*"NC"} - {*letters}):
        images, letters = images.unsqueeze(0), letter + letters
    images = images.permute([letters.index(letter) for letter in "NHWC"])
    count, height, width, channels = images.shape
    if channels not in _PNG_COLOURS or images.numel() == 0:
        raise TypeError(
            f"add_image: as {dataformats}, there are {count} of {height}x{width} with {channels} channels; "
            "pass the right dataformats"
        )
    columns = min(count, _GRID_COLUMNS)
    grid = torch.cat([images, images.new_zeros(-count % columns, height, width, channels)])
    grid = (
        grid.reshape(-1, columns, height, width, channels)
        .transpose(1, 2)
        .reshape(-1, columns * width, channels)
    )
    return grid.expand(-1, -1, 3) if channels == 1 else grid


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def image(tag: str, given: Any, dataformats: str) -> bytes:
    """Bytes are taken as they are, and other values from 0 to 1."""
    pixels = _as_rows_of_pixels(as_tensor(given), dataformats)
    if pixels.dtype is not torch.uint8:
        pixels = (pixels.float() * 255).clamp(0, 255).byte()
    height, width, channels = pixels.shape
    rows = torch.cat(
        [pixels.new_zeros(height, 1), pixels.reshape(height, -1)], 1
    )  # Each names its filter: none.
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOURS[channels], 0, 0, 0)
    chunks = (b"IHDR", header), (b"IDAT", zlib.compress(rows._tobytes())), (b"IEND", b"")
    png = b"\x89PNG\r\n\x1a\n" + b"".join(itertools.starmap(_png_chunk, chunks))
    return _value(tag, nested(4, integer(1, height), integer(2, width), integer(3, channels), nested(4, png)))


def audio(tag: str, given: Any, sample_rate: int) -> bytes:
    """One channel of values from -1 to 1."""
    samples = as_tensor(given).squeeze()
    if samples.ndim != 1:
        raise AssertionError(f"add_audio: {tag!r} needs one channel, not shape {list(samples.shape)}")
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes((samples.double().clamp(-1, 1) * 32767).short()._tobytes())
    sizes = single(1, sample_rate), integer(2, 1), integer(3, len(samples))
    return _value(tag, nested(6, *sizes, nested(4, encoded.getvalue()), text(5, "audio/wav")))


def pr_curve(tag: str, labels: Any, predictions: Any, thresholds: int, weights: Any) -> bytes:
    """Precision and recall at evenly spaced thresholds."""
    truth, scores = as_tensor(labels).double().reshape(-1), as_tensor(predictions).reshape(-1)
    weight = 1.0 if weights is None else as_tensor(weights).double().reshape(-1)
    passes = (scores * (thresholds - 1)).floor() >= torch.arange(thresholds, device="cpu").unsqueeze(1)
    true, false = ((passes * (part * weight)).sum(1) for part in (truth, 1 - truth))
    missed = true[0] - true
    ratios = true / (true + false).clamp(min=1e-7), true / (true + missed).clamp(min=1e-7)
    table = torch.cat([true, false, false[0] - false, missed, *ratios]).tolist()
    return _value(
        tag,
        _plugin("pr_curves", integer(2, thresholds)),
        _tensor(_FLOAT, [6, thresholds], packed(5, "f", table)),
    )


def _setting(name: str, value: Any) -> tuple[int, bytes]:
    """A hyperparameter's type and its value, as a `google.protobuf.Value`."""
    if isinstance(value, Tensor) or _numpy.is_array_or_scalar(value):
        value = value.item() if math.prod(value.shape) == 1 else value
    if isinstance(value, str):
        return 1, text(3, value)
    if isinstance(value, bool):
        return 2, integer(4, value)
    if isinstance(value, (int, float)):
        return 3, double(2, value)
    raise ValueError(f"add_hparams: {name!r} must be a number, a bool or a str, not {type(value).__name__}")


def hyperparameters(
    settings: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Any]
) -> list[bytes]:
    """The experiment, and the start and the end of one session in it."""
    columns, values = [], []
    for name, value in settings.items():
        if value is not None:
            kind, encoded = _setting(name, value)
            choices = [nested(1, _setting(name, choice)[1]) for choice in domains.get(name, ())]
            columns.append(
                nested(4, text(1, name), integer(4, kind), nested(5, *choices) if choices else b"")
            )
            values.append(nested(1, text(1, name), nested(2, encoded)))
    columns += [nested(5, nested(1, text(2, name))) for name in metrics]
    parts = {"experiment": nested(2, *columns), "session_start_info": nested(3, *values)}
    parts["session_end_info"] = nested(4, integer(1, 1))  # Its status is success.
    return [_value(f"_hparams_/{name}", _plugin("hparams", content)) for name, content in parts.items()]


def layout(categories: Mapping[str, Mapping[str, Any]]) -> bytes:
    """Charts that each combine several scalars."""

    def chart(title: str, kind: str, tags: Sequence[str]) -> bytes:
        if kind != "Margin":
            return nested(2, text(1, title), nested(2, *(text(1, tag) for tag in tags)))
        if len(tags) != 3:
            raise AssertionError(f"add_custom_scalars: {title!r} needs a value, a lower and an upper bound")
        return nested(2, text(1, title), nested(3, nested(1, *itertools.starmap(text, enumerate(tags, 1)))))

    encoded = [
        nested(2, text(1, name), *(chart(title, *spec) for title, spec in charts.items()))
        for name, charts in categories.items()
    ]
    return _value(
        "custom_scalars__config__", _plugin("custom_scalars"), _tensor(_STRING, (), nested(8, *encoded))
    )
