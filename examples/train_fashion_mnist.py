"""Trains a small convolutional network on Fashion-MNIST, to over 90% accuracy on its test images.

The images come from Debian's package dataset-fashion-mnist.
"""

from __future__ import annotations

import argparse
import gzip
import sys
import time
from pathlib import Path

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn
from rushlight.utils.data import DataLoader, TensorDataset

BATCH, PEAK_RATE = 128, 5e-3
MEAN, DEVIATION = 73.0, 90.0  # Of the training images' pixels.


def read_idx(path: Path) -> Tensor:
    """An IDX file holds its rank, its sizes, and then one byte an element."""
    data = gzip.decompress(path.read_bytes())
    sizes = [int.from_bytes(data[4 * dim : 4 * dim + 4], "big") for dim in range(1, data[3] + 1)]
    return torch.frombuffer(bytearray(data[4 + 4 * len(sizes) :]), dtype=torch.uint8).view(sizes).clone()


def read_split(folder: Path, name: str, limit: int | None) -> TensorDataset:
    images = read_idx(folder / f"{name}-images-idx3-ubyte.gz")[:limit]
    labels = read_idx(folder / f"{name}-labels-idx1-ubyte.gz")[:limit]
    return TensorDataset(images.unsqueeze(1), labels.long())


def stage(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(stage(1, 32), stage(32, 64), nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(64 * 7 * 7, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 10)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features((images - MEAN) / DEVIATION))


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader) -> float:
    model.eval()
    correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)
    model.train()
    return correct / len(loader.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--limit", type=int, help="use only this many images of each split")
    parser.add_argument("--workers", type=int, default=0, help="processes that prepare batches")
    parser.add_argument("--save", type=Path, help="where to write the weights")
    args = parser.parse_args()
    if args.epochs < 1 or (args.limit is not None and args.limit < BATCH):
        parser.error(f"training needs at least one epoch and {BATCH} images")
    try:
        training, test = (read_split(args.data, name, args.limit) for name in ("train", "t10k"))
    except (OSError, EOFError) as error:
        sys.exit(
            f"Cannot read the images: {error}\nInstall dataset-fashion-mnist, or name a folder with --data."
        )

    torch.manual_seed(0)
    batches = DataLoader(training, BATCH, shuffle=True, drop_last=True, num_workers=args.workers)
    model = Classifier()
    compiled = torch.compile(model)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, args.epochs * len(batches))

    @torch.compile
    def step(images: Tensor, labels: Tensor) -> Tensor:
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    start = time.perf_counter()
    for epoch in range(1, args.epochs + 1):
        total = 0.0
        for images, labels in batches:
            total += step(images, labels).item()
            schedule.step()
        score, seconds = accuracy(compiled, DataLoader(test, 250)), time.perf_counter() - start
        print(
            f"epoch {epoch}: loss {total / len(batches):.3f}, test accuracy {score:.2%}, {seconds:.0f} s",
            flush=True,
        )
    if args.save:
        torch.save(model.state_dict(), args.save)


if __name__ == "__main__":
    main()
