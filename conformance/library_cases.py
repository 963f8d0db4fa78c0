"""Programs that use transformers, timm and torchvision, on whichever framework `torch` is in this process.

usage: library_cases.py FOLDER MODE[,MODE...] CASE...

Each case writes its results to FOLDER/CASE-MODE.npz.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Callable

import numpy as np
import torch
import transformers
from library_sweep import Results, sweep
from PIL import Image

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A rushlight is a kind of candle.", "It was made by soaking the dried pith of a rush in fat."]
NEW_TOKENS = 10


def picture() -> Image.Image:
    rows, columns = np.mgrid[:260, :340]
    waves = np.stack([np.sin(rows / 9), np.cos(columns / 14), np.sin(rows * columns / 2500)], -1)
    return Image.fromarray((127.5 + 127.5 * waves).astype(np.uint8))


def plan_counts() -> np.ndarray:
    """How many plans have been built, and how many have run."""
    stats = torch.compiler.stats()
    return np.array([stats["compiles"], stats["compiles"] + stats["cache_hits"]])


def run_once(model: Any, compiled: bool, **inputs: Any) -> tuple[Any, Results]:
    """The model's output and, if compiled, how many plans that took."""
    if not compiled:
        return model(**inputs), {}
    before = plan_counts()
    output = torch.compile(model)(**inputs)
    return output, {"plans run": (plan_counts() - before)[1]}


def generation(name: str, kind: Any, prompts: list[str]) -> Callable[[bool], Results]:
    model = kind.from_pretrained(name, dtype=torch.float32)
    side = "right" if model.config.is_encoder_decoder else "left"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch, plain = tokenizer(prompts, padding=True, return_tensors="pt"), model.forward

    def generate(count: int = NEW_TOKENS, **options: Any) -> Any:
        lengths = {"max_new_tokens": count, "min_new_tokens": count}
        return model.generate(**batch, **lengths, pad_token_id=tokenizer.pad_token_id, **options)

    def run(compiled: bool) -> Results:
        model.forward = torch.compile(plain) if compiled else plain
        greedy = generate(output_logits=True, return_dict_in_generate=True)
        torch.manual_seed(0)
        results = {
            "greedy": greedy.sequences,
            "logits": torch.stack(greedy.logits),
            "sampled": generate(do_sample=True, temperature=0.8, top_k=40, top_p=0.9, repetition_penalty=1.1),
            "beam": generate(num_beams=3),
        }
        if compiled:
            before = plan_counts()
            generate(2 * NEW_TOKENS)
            results["plans built for longer output"] = (plan_counts() - before)[0]
        return results

    return run


def gpt2(folder: Path) -> Callable[[bool], Results]:
    prompts = ["Alan Turing theorized that computers would one day", "The candle"]
    return generation("openai-community/gpt2", transformers.AutoModelForCausalLM, prompts)


def llama(folder: Path) -> Callable[[bool], Results]:
    prompts = ["The three primary colours are", "def fibonacci(n):"]
    return generation("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM, prompts)


def t5(folder: Path) -> Callable[[bool], Results]:
    prompts = [f"translate English to German: {sentence}" for sentence in SENTENCES]
    return generation("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM, prompts)


def encoded_sentences() -> Any:
    return transformers.AutoTokenizer.from_pretrained(ENCODER)(SENTENCES, padding=True, return_tensors="pt")


def minilm(folder: Path) -> Callable[[bool], Results]:
    model, batch = transformers.AutoModel.from_pretrained(ENCODER), encoded_sentences()

    @torch.no_grad()
    def run(compiled: bool) -> Results:
        output, counts = run_once(model, compiled, **batch)
        return {"states": output.last_hidden_state, **counts}

    return run


def vit(folder: Path) -> Callable[[bool], Results]:
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    pixels = transformers.AutoImageProcessor.from_pretrained(name)(
        picture(), return_tensors="pt"
    ).pixel_values

    @torch.no_grad()
    def run(compiled: bool) -> Results:
        output, counts = run_once(model, compiled, pixel_values=pixels)
        return {"pixels": pixels, "logits": output.logits, **counts}

    return run


def resnet(folder: Path) -> Callable[[bool], Results]:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(picture())[None]

    @torch.no_grad()
    def run(compiled: bool) -> Results:
        logits, counts = run_once(model, compiled, x=pixels)
        return {"pixels": pixels, "logits": logits, **counts}

    return run


def vision(folder: Path) -> Callable[[bool], Results]:
    from torchvision import datasets, models, transforms, utils

    steps = [transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(0.5, 0.25)])

    def run(compiled: bool) -> Results:
        data = datasets.FakeData(8, (3, 80, 80), transform=transform)
        images, labels = next(iter(torch.utils.data.DataLoader(data, batch_size=4, shuffle=True)))
        model = models.resnet18(num_classes=10)
        logits, counts = run_once(model, compiled, x=images)
        torch.nn.functional.cross_entropy(logits, labels).backward()
        return {"grid": utils.make_grid(images), "logits": logits, "gradient": model.fc.weight.grad, **counts}

    return run


def tuning(folder: Path) -> Callable[[bool], Results]:
    batch, labels = encoded_sentences(), torch.tensor([0, 1])

    def run(compiled: bool) -> Results:
        # A seed gives other dropout masks than PyTorch's.
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            ENCODER, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
        ).train()
        optimizer, losses = torch.optim.AdamW(model.parameters(), lr=1e-4, eps=1e-6), []
        for _ in range(4):
            losses.append(run_once(model, compiled, **batch, labels=labels)[0].loss)
            losses[-1].backward()
            optimizer.step()
            optimizer.zero_grad()
        model.eval().save_pretrained(folder / "tuned")
        output, counts = run_once(model, compiled, **batch)
        return {"losses": torch.stack(losses), "logits": output.logits, **counts}

    return run


def reloading(folder: Path) -> Callable[[bool], Results]:
    """Loads what Rushlight's `tuning` saved."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder.parent / "ours" / "tuned")
    return lambda compiled: {"logits": run_once(model, compiled, **encoded_sentences())[0].logits}


def import_torchvision() -> None:
    """A CPU build of PyTorch cannot load the wheel's compiled part, and then wants two operators declared."""
    try:
        import torchvision
    except RuntimeError:
        for name in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{name}", "(Tensor boxes, Tensor scores, float limit) -> Tensor"
            )
        import torchvision  # noqa: F401


def main(folder: str, modes: str, *cases: str) -> None:
    import_torchvision()
    programs = sweep() if cases == ("sweep",) else ((case, globals()[case](Path(folder))) for case in cases)
    for case, run in programs:
        for mode in modes.split(","):
            torch.manual_seed(0)
            results = run(mode == "compiled").items()
            arrays = {
                name: value.detach().numpy().copy() if torch.is_tensor(value) else value
                for name, value in results
            }
            np.savez(Path(folder) / f"{case}-{mode}.npz", **arrays)
        print(case, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
