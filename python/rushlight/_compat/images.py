"""The operators of torchvision's compiled image library, on Pillow, which torchvision itself requires."""

from __future__ import annotations

import importlib
import io
from pathlib import Path
from typing import Any

from .. import _C
from .._dtypes import uint8
from .._tensor import Tensor
from .namespaces import DEFINED

# Pillow's name for each value of ImageReadMode, which is also the number of channels. 0 keeps the file's.
_MODES = (None, "L", "LA", "RGB", "RGBA")


def _pillow(module: str) -> Any:
    return importlib.import_module(f"PIL.{module}")


def _from_bytes(data: bytes) -> Tensor:
    return _C.from_buffer(data, uint8, (len(data),), 0)


def _check_bytes(name: str, data: Tensor, rank: int) -> None:
    if data.dtype is not uint8 or data.ndim != rank:
        raise RuntimeError(f"{name}: expected {rank}-d uint8, not {data.dtype} of shape {list(data.shape)}")


def read_file(path: str) -> Tensor:
    try:
        return _from_bytes(Path(path).read_bytes())
    except OSError as error:
        raise RuntimeError(f"read_file: {error}") from error


def write_file(path: str, data: Tensor) -> None:
    _check_bytes("write_file", data, 1)
    Path(path).write_bytes(data._tobytes())


def decode_image(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    _check_bytes("decode_image", data, 1)
    try:
        image = _pillow("Image").open(io.BytesIO(data._tobytes()), formats=("JPEG", "PNG", "WEBP"))
        if mode == 1:
            image.draft("L", None)  # A JPEG then gives its luminance as stored.
        image.load()
    except OSError as error:
        raise RuntimeError("decode_image: the data is not a whole JPEG, PNG or WebP image") from error
    if image.mode.startswith("I"):
        raise NotImplementedError("decode_image: Rushlight has no uint16 for a 16-bit image; use Pillow")
    if apply_exif_orientation:
        image = _pillow("ImageOps").exif_transpose(image)
    if mode or image.mode == "1":
        image = image.convert(_MODES[mode] or "L")
    return _from_bytes(image.tobytes()).view(image.height, image.width, -1).permute(2, 0, 1)


def _encode(name: str, image: Tensor, **options: Any) -> Tensor:
    _check_bytes(name, image, 3)
    channels, height, width = image.shape
    if channels not in (1, 3):
        raise RuntimeError(f"{name}: expected 1 or 3 channels, not {channels}")
    file, pixels = io.BytesIO(), image.permute(1, 2, 0)._tobytes()
    _pillow("Image").frombytes(_MODES[channels], (width, height), pixels).save(file, **options)
    return _from_bytes(file.getvalue())


def encode_png(image: Tensor, compression_level: int) -> Tensor:
    return _encode("encode_png", image, format="PNG", compress_level=compression_level)


def encode_jpeg(image: Tensor, quality: int) -> Tensor:
    return _encode("encode_jpeg", image, format="JPEG", quality=quality)


def define_operators() -> None:
    """Puts these in `torch.ops.image`."""
    for function in (read_file, write_file, encode_png, encode_jpeg):
        DEFINED[f"image::{function.__name__}"] = function
    DEFINED.update({f"image::decode_{kind}": decode_image for kind in ("image", "jpeg", "png", "webp")})
