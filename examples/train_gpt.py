"""Trains a character-level GPT, then samples from it.

With no file it learns from Python's own reference manual. A run is saved as it goes and when Ctrl-C stops it,
and the same command then carries on from there.
"""

from __future__ import annotations

import argparse
import json
import math
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn, safetensors

BATCH = 12
PEAK_RATE, WARMUP_STEPS = 2e-3, 50
REPORTS = 10


class Config(NamedTuple):
    vocabulary: str
    context: int = 64
    width: int = 128
    heads: int = 4
    layers: int = 4


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.mlp_norm(x))


class GPT(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.characters = nn.Embedding(len(config.vocabulary), config.width)
        self.positions = nn.Embedding(config.context, config.width)
        self.blocks = nn.Sequential(*(Block(config.width, config.heads) for _ in range(config.layers)))
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, len(config.vocabulary))
        for table in (self.characters, self.positions):
            nn.init.normal_(table.weight, std=0.05)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.characters(ids) + self.positions(torch.arange(ids.size(1)))
        return self.head(self.norm(self.blocks(x)))

    def encode(self, text: str) -> Tensor:
        codes = {character: code for code, character in enumerate(self.config.vocabulary)}
        return torch.tensor([codes[character] for character in text])


class Run:
    """Everything that a checkpoint holds, so that a resumed run goes on as if it had never stopped."""

    def __init__(self, config: Config) -> None:
        self.model = GPT(config)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), betas=(0.9, 0.99), weight_decay=0.1)
        self.batches = torch.Generator().manual_seed(torch.initial_seed())
        self.step = 0

    def save(self, path: Path) -> None:
        tensors = self.model.state_dict(prefix="model.")
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors.update({f"optimizer.{index}.{name}": value for name, value in state.items()})
        tensors["batches"] = self.batches.get_state()
        metadata = {"config": json.dumps(self.model.config._asdict()), "step": str(self.step)}
        safetensors.save_file(tensors, path, metadata)

    @classmethod
    def load(cls, path: Path) -> Run:
        metadata, tensors = safetensors.load_metadata(path), safetensors.load_file(path)
        if not {"config", "step"} <= metadata.keys() or "batches" not in tensors:
            raise ValueError(f"{path} was not saved by this program")
        run = cls(Config(**json.loads(metadata["config"])))
        run.step = int(metadata["step"])
        run.batches.set_state(tensors.pop("batches"))
        weights, optimizer_state = {}, run.optimizer.state_dict()
        for key, tensor in tensors.items():
            owner, _, name = key.partition(".")
            if owner == "model":
                weights[name] = tensor
            else:
                index, _, name = name.partition(".")
                optimizer_state["state"].setdefault(int(index), {})[name] = tensor
        run.model.load_state_dict(weights)
        run.optimizer.load_state_dict(optimizer_state)
        return run


class Progress:
    """A bar over steps, or else over time. On a terminal it redraws itself between reports."""

    def __init__(self, steps: int | None, seconds: float) -> None:
        self.steps, self.seconds = steps, seconds
        self.began, self.drawn, self.live = time.monotonic(), 0.0, sys.stdout.isatty()
        self.steps_done, self.elapsed, self.fraction = 0, 0.0, 0.0

    def advance(self) -> bool:
        """Counts a step, and tells whether a report is due."""
        reports = int(REPORTS * self.fraction)
        self.steps_done, self.elapsed = self.steps_done + 1, time.monotonic() - self.began
        self.fraction = min(1.0, self.steps_done / self.steps if self.steps else self.elapsed / self.seconds)
        return self.steps_done == 1 or int(REPORTS * self.fraction) > reports

    def show(self, status: str, keep: bool) -> None:
        if not keep and not (self.live and self.elapsed - self.drawn > 0.1):
            return
        self.drawn, left = self.elapsed, self.elapsed / self.fraction - self.elapsed
        bar = ("#" * int(20 * self.fraction)).ljust(20, ".")
        line = f"[{bar}] {status}  {self.elapsed:3.0f} s, {left:3.0f} s left"
        if self.live:
            line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
        print(line, end="\n" if keep else "", flush=True)


class DeferredInterrupt:
    """Notes the first Ctrl-C, so that a step is never saved half done. A second one acts at once."""

    def __enter__(self) -> DeferredInterrupt:
        self.requested = False
        self._usual = signal.signal(signal.SIGINT, self._note)
        return self

    def _note(self, *_: object) -> None:
        self.requested = True
        signal.signal(signal.SIGINT, self._usual)

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._usual)


def learning_rate(step: int) -> float:
    """It depends on the step alone, so a run can be extended at will."""
    return PEAK_RATE * min(step / WARMUP_STEPS, 1 / math.sqrt(1 + step / 300))


def train(run: Run, ids: Tensor, progress: Progress, checkpoint: Path) -> bool:
    """Returns whether it reached the end."""
    model, optimizer, window = run.model, run.optimizer, torch.arange(run.model.config.context + 1)

    @torch.compile
    def loss_at(starts: Tensor) -> Tensor:
        batch = ids[starts + window]
        return F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    losses = []
    with DeferredInterrupt() as interrupt:
        while progress.fraction < 1:
            run.step += 1
            optimizer.param_groups[0]["lr"] = learning_rate(run.step)
            optimizer.zero_grad()
            loss = loss_at(torch.randint(len(ids) - len(window) + 1, (BATCH, 1), generator=run.batches))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()

            losses.append(loss.item())
            stopping = interrupt.requested
            report = progress.advance() or stopping
            progress.show(f"step {run.step:5}  loss {sum(losses) / len(losses):.3f}", keep=report)
            if report:
                losses.clear()
                run.save(checkpoint)
            if stopping:
                return False
    return True


@torch.no_grad()
def sample(model: GPT, prompt: str, length: int, temperature: float) -> str:
    @torch.compile
    def next_probabilities(ids: Tensor) -> Tensor:
        return (model(ids[None, -model.config.context :])[0, -1] / temperature).softmax(-1)

    ids = model.encode(prompt)
    for _ in range(length):
        ids = torch.cat((ids, torch.multinomial(next_probabilities(ids), 1)))
    return "".join(model.config.vocabulary[code] for code in ids.tolist())


def read_text(path: Path | None) -> str:
    if path is None:
        from pydoc_data.topics import topics

        return "\n".join(topics.values())
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} is not UTF-8 text, from line {line}; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is binary or UTF-16; save it as UTF-8 text")
    return text


def prepare(args: argparse.Namespace, text: str) -> Run:
    """A new or resumed run that can read the text and the prompt."""
    if args.checkpoint.exists() and not args.fresh:
        run = Run.load(args.checkpoint)
        print(f"Resuming {args.checkpoint} after step {run.step}; --fresh starts again")
    else:
        run = Run(Config("".join(sorted(set(text))) or " "))
    config = run.model.config
    if len(text) <= config.context:
        raise ValueError(f"the text has {len(text)} characters, but training needs over {config.context}")
    if unknown := "".join(sorted(set(text) - set(config.vocabulary))):
        raise ValueError(
            f"the text has characters that the saved model lacks, {unknown[:20]!r}; "
            "pass --fresh, or another --checkpoint"
        )
    if unknown := "".join(sorted(set(args.prompt) - set(config.vocabulary))):
        raise ValueError(f"the prompt has characters that are not in the text: {unknown[:20]!r}")
    return run


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", nargs="?", type=Path, help="a UTF-8 text file")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=60, help="how long to train (default: %(default)s)")
    length.add_argument("--steps", type=int, help="train for this many steps instead; 0 only samples")
    parser.add_argument(
        "--checkpoint", type=Path, help="default: gpt-NAME.safetensors, after the text's name"
    )
    parser.add_argument("--fresh", action="store_true", help="start again, and overwrite the checkpoint")
    parser.add_argument("--prompt", default="", help="how the sample starts (default: as the text does)")
    parser.add_argument("--length", type=int, default=500, help="characters to sample (default: %(default)s)")
    parser.add_argument("--temperature", type=float, default=0.7, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    args = parser.parse_args()
    if (args.steps or 0) < 0 or args.length < 0:
        parser.error("--steps and --length must not be negative")
    if not (0 < args.seconds < math.inf and args.temperature >= 1e-6):
        parser.error("--seconds must be positive, and --temperature at least 1e-6")
    args.checkpoint = args.checkpoint or Path(f"gpt-{args.text.stem if args.text else 'pydoc'}.safetensors")
    if not args.checkpoint.parent.is_dir():
        parser.error(f"the checkpoint's folder {args.checkpoint.parent} does not exist")
    return args


def main() -> int:
    args = parse_arguments()
    torch.manual_seed(args.seed)
    text = read_text(args.text)
    run = prepare(args, text)
    size = sum(parameter.numel() for parameter in run.model.parameters())
    print(f"{size:,} parameters, {len(text):,} characters of text, {torch.get_num_threads()} threads")
    if args.steps != 0:
        if not train(run, run.model.encode(text), Progress(args.steps, args.seconds), args.checkpoint):
            print(f"Stopped after step {run.step} and saved {args.checkpoint}; run again to resume")
            return 130
        stats = torch.compiler.stats()
        print(f"Saved {args.checkpoint}; run again to train further")
        print(f"Compile time: {1000 * stats['compile_seconds']:.0f} ms for {stats['kernels']} kernels")
    print(f"\nSample:\n{sample(run.model, args.prompt or text[:4], args.length, args.temperature)}")
    return 0


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(main())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
