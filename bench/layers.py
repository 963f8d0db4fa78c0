"""Times a forward and backward pass of some layers, and prints the best of several runs in milliseconds.

python bench/layers.py               # on PyTorch
python -m rushlight bench/layers.py  # on Rushlight
"""

import sys
import time

import torch
from torch import nn

LAYERS = {
    "lstm": (lambda: nn.LSTM(200, 200, 2), (35, 20, 200)),
    "gru": (lambda: nn.GRU(128, 256), (100, 32, 128)),
    "encoder": (lambda: nn.TransformerEncoderLayer(200, 2, 200, 0.0), (35, 20, 200)),
    "encoder_dropout": (lambda: nn.TransformerEncoderLayer(200, 2, 200, 0.2), (35, 20, 200)),
    "conv1d": (lambda: nn.Conv1d(64, 64, 5, padding=2), (16, 64, 512)),
    "conv3d": (lambda: nn.Conv3d(16, 32, 3, padding=1), (2, 16, 16, 32, 32)),
    "conv_transpose2d": (lambda: nn.ConvTranspose2d(128, 64, 4, 2, 1), (16, 128, 16, 16)),
    "conv_transpose3d": (lambda: nn.ConvTranspose3d(32, 16, 2, 2), (2, 32, 8, 16, 16)),
    "instance_norm": (lambda: nn.InstanceNorm2d(32, affine=True), (4, 32, 128, 128)),
    "reflection_pad": (lambda: nn.ReflectionPad2d(1), (4, 32, 128, 128)),
    "nearest": (lambda: nn.Upsample(scale_factor=2), (4, 32, 64, 64)),
    "bilinear": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), (4, 32, 64, 64)),
    "pixel_shuffle": (lambda: nn.PixelShuffle(2), (4, 128, 64, 64)),
    "adaptive_max_pool": (lambda: nn.AdaptiveMaxPool2d(1), (16, 64, 32, 32)),
    "adaptive_avg_pool": (lambda: nn.AdaptiveAvgPool2d(7), (16, 256, 7, 7)),
}


def best_time(layer: nn.Module, input: torch.Tensor) -> float:
    times = []
    for _ in range(6):
        began = time.perf_counter()
        output = layer(input)
        (output[0] if isinstance(output, tuple) else output).square().sum().backward()
        times.append(time.perf_counter() - began)
    return min(times)


if __name__ == "__main__":
    for name in sys.argv[1:] or LAYERS:
        make, shape = LAYERS[name]
        print(f"{name:20}{1000 * best_time(make(), torch.randn(shape, requires_grad=True)):8.2f}")
