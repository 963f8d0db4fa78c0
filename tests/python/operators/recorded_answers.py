"""PyTorch's answers to the samples, as digests. To record them, run this file with PyTorch's interpreter."""

import json
import math
import zlib
from pathlib import Path

import operator_samples

ANSWERS = Path(__file__).with_name("answers.txt")


def checksum(value):
    return f"{zlib.crc32(repr(value).encode()):08x}"


def digest(outcome):
    """An exception's class; or a checksum of all that is exact, then a number for each floating result.

    That number is a weighted sum, in which asinh keeps a huge element from hiding the others.
    """
    if isinstance(outcome, str):
        return [outcome]
    exact, sums = [], []
    for dtype, shape, elements in outcome:
        rounded = [isinstance(x, float) and math.isfinite(x) for x in elements]
        exact.append((dtype, shape, [None if skip else x for x, skip in zip(elements, rounded)]))
        if any(rounded):
            terms = [math.sin(n + 1) * math.asinh(x) for n, x in enumerate(elements) if rounded[n]]
            sums.append(round(math.fsum(terms) / math.sqrt(len(terms)), 6))
    return [checksum(exact), *sums]


def load():
    """The digests, by the checksum of the sample's text."""
    return {key: answer for key, *answer in map(json.loads, ANSWERS.read_text().splitlines())}


def record():
    import torch

    with ANSWERS.open("w") as file:
        for text in operator_samples.load():
            answer = digest(operator_samples.comparable_outcome(torch, text))
            print(json.dumps([checksum(text), *answer], separators=(",", ":")), file=file)


if __name__ == "__main__":
    record()
