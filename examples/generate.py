"""Continues a prompt with GPT-2, decoding one token at a time against a key-value cache.

It needs the packages huggingface_hub and tokenizers: pip install ".[examples]"
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn
from rushlight.safetensors import load_file

FILES = ("config.json", "tokenizer.json", "model.safetensors")
# Settings of the GPT-2 family that this model does not implement, with the values that it assumes.
ASSUMED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}

# For each layer, the keys and values of all earlier tokens: [heads, tokens, width of a head].
Cache = list[tuple[Tensor, Tensor]]


def blank(*size: int) -> nn.Parameter:
    """A place for loaded weights, which costs no memory until it is written."""
    return nn.Parameter(torch.empty(size), requires_grad=False)


class Projection(nn.Module):
    """A linear layer whose weight is [inputs, outputs], as GPT-2's checkpoints store it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = blank(inputs, outputs), blank(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = Projection(width, 3 * width), Projection(width, width)

    def forward(self, x: Tensor, past: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        q, k, v = (part.unflatten(1, (self.heads, -1)).transpose(0, 1) for part in self.c_attn(x).chunk(3, 1))
        k, v = torch.cat((past[0], k), dim=1), torch.cat((past[1], v), dim=1)
        # The prompt comes whole and needs the mask. After it, each new token may see everything.
        attended = F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=len(x) > 1)[0]
        return self.c_proj(attended.transpose(0, 1).flatten(1)), (k, v)


class Block(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, hidden = config["n_embd"], config.get("n_inner") or 4 * config["n_embd"]
        self.ln_1, self.ln_2 = (nn.LayerNorm(width, config["layer_norm_epsilon"]) for _ in range(2))
        self.attn = Attention(width, config["n_head"])
        self.mlp = nn.ModuleDict({"c_fc": Projection(width, hidden), "c_proj": Projection(hidden, width)})

    def forward(self, x: Tensor, past: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        attended, present = self.attn(self.ln_1(x), past)
        x = x + attended
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh")), present


class GPT2(nn.Module):
    """Its attributes have the names that the checkpoints use."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.config, width = config, config["n_embd"]
        self.wte = nn.Embedding.from_pretrained(blank(config["vocab_size"], width))
        self.wpe = nn.Embedding.from_pretrained(blank(config["n_positions"], width))
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, config["layer_norm_epsilon"])

    def empty_cache(self) -> Cache:
        size = self.config["n_head"], 0, self.config["n_embd"] // self.config["n_head"]
        return [(torch.empty(size), torch.empty(size)) for _ in self.h]

    def forward(self, ids: Tensor, cache: Cache) -> tuple[Tensor, Cache]:
        """The scores of the token after `ids`, and the longer cache."""
        start = cache[0][0].size(1)
        x, grown = self.wte(ids) + self.wpe(torch.arange(start, start + len(ids))), []
        for block, past in zip(self.h, cache):
            x, present = block(x, past)
            grown.append(present)
        return F.linear(self.ln_f(x[-1]), self.wte.weight), grown


def fetch(model: str) -> Path:
    """The folder that holds the model's files, which are downloaded if `model` is a name on the hub."""
    folder = Path(model)
    if not folder.exists():
        from huggingface_hub import hf_hub_download

        try:
            for name in FILES:
                folder = Path(hf_hub_download(model, name)).parent
        except Exception as error:  # The hub's client raises many kinds.
            raise OSError(f"{model} is not a folder, and fetching it from the hub failed: {error}") from None
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{model} must be a folder that holds {', '.join(missing)}")
    return folder


def load_tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def load_model(folder: Path) -> GPT2:
    config = json.loads((folder / "config.json").read_bytes())
    for setting, assumed in ASSUMED.items():
        if config.get(setting, assumed) != assumed:
            raise ValueError(
                f"this program runs models whose {setting} is {assumed!r}, not {config[setting]!r}"
            )
    model = GPT2(config)
    wanted = model.state_dict().keys()  # Checkpoints may also hold causal masks and a copy of `wte`.
    saved = {
        key.removeprefix("transformer."): value
        for key, value in load_file(folder / "model.safetensors").items()
    }
    model.load_state_dict({key: value.float() for key, value in saved.items() if key in wanted}, assign=True)
    return model.eval()


def greedy(scores: Tensor) -> Tensor:
    return scores.argmax(0, keepdim=True)


def sampler(temperature: float, top_k: int) -> Callable[[Tensor], Tensor]:
    def choose(scores: Tensor) -> Tensor:
        best, tokens = scores.topk(min(top_k, len(scores)))
        return tokens[torch.multinomial((best / temperature).softmax(0), 1)]

    return choose


@torch.no_grad()
def decode(
    model: GPT2, prompt: list[int], count: int, choose: Callable[[Tensor], Tensor] = greedy
) -> Iterator[int]:
    """Yields `count` more tokens, or fewer if the text ends."""
    limit = model.config["n_positions"]
    if len(prompt) + count > limit:
        raise ValueError(f"the prompt's {len(prompt)} tokens and {count} more exceed the model's {limit}")
    ids, cache = torch.tensor(prompt), model.empty_cache()
    for _ in range(count):
        scores, cache = model(ids, cache)
        ids = choose(scores)
        if ids.item() == model.config.get("eos_token_id"):
            return
        yield ids.item()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "prompt", nargs="?", default="Alan Turing theorized that computers would one day become"
    )
    parser.add_argument("--model", default="openai-community/gpt2", help="a folder, or a name on the hub")
    parser.add_argument("--tokens", type=int, default=50, help="how many to add (default: %(default)s)")
    parser.add_argument("--temperature", type=float, default=0, help="default: 0, the likeliest token")
    parser.add_argument("--top-k", type=int, default=40, help="sample among this many (default: %(default)s)")
    parser.add_argument("--seed", type=int, help="makes sampling repeatable")
    parser.add_argument("--eager", action="store_true", help="do not compile the model")
    args = parser.parse_args()
    if args.tokens < 1 or args.top_k < 1 or not args.temperature >= 0:
        parser.error("--tokens and --top-k must be positive, and --temperature must not be negative")
    return args


def main() -> None:
    args = parse_arguments()
    folder = fetch(args.model)
    tokenizer, model = load_tokenizer(folder), load_model(folder)
    if args.seed is not None:
        torch.manual_seed(args.seed)
    prompt = list(tokenizer.encode(args.prompt).ids) or [model.config["bos_token_id"]]
    choose = sampler(args.temperature, args.top_k) if args.temperature else greedy

    began, tokens, shown, text = time.perf_counter(), [], 0, args.prompt
    for token in decode(model if args.eager else torch.compile(model), prompt, args.tokens, choose):
        tokens.append(token)
        text = args.prompt + tokenizer.decode(tokens)
        whole = text.rstrip("\N{REPLACEMENT CHARACTER}")  # A token may end in the middle of a character.
        print(whole[shown:], end="", flush=True)
        shown = len(whole)
    print(text[shown:])
    seconds, compiling = time.perf_counter() - began, 1000 * torch.compiler.stats()["compile_seconds"]
    speed = f"{len(tokens)} tokens in {seconds:.2f} s, {len(tokens) / seconds:.1f} a second"
    print(f"[{speed}, including {compiling:.0f} ms of compiling]", file=sys.stderr)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")
    try:
        main()
    except ModuleNotFoundError as error:
        sys.exit(f'error: {error}; run `make generate`, or pip install ".[examples]"')
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
