"""Small, randomly initialised models of many families, and torchvision's transforms, as further cases."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Callable

import numpy as np
import torch
import transformers

Results = dict[str, Any]

TEXT_MODELS = {
    "AutoModelForCausalLM": """qwen2 qwen3 mistral mixtral qwen3_moe gemma2 gemma3_text phi phi3
        gpt_neox opt bloom falcon gptj olmo2 starcoder2 mamba""",
    "AutoModelForMaskedLM": "bert roberta distilbert albert electra deberta-v2 mpnet modernbert",
    "AutoModelForSeq2SeqLM": "bart mt5 marian",
}
OTHER_MODELS = "whisper wav2vec2 clip siglip dinov2 swin convnext resnet segformer"
TIMM_MODELS = """test_vit test_resnet test_efficientnet test_convnext test_nfnet test_byobnet test_mambaout
    mobilenetv3_small_050 regnety_002 ghostnet_050 mobilevit_xxs edgenext_xx_small levit_128s"""
TORCHVISION_MODELS = (
    "squeezenet1_1 mobilenet_v2 mobilenet_v3_small shufflenet_v2_x0_5 efficientnet_b0 regnet_y_400mf"
)

_SIZES = {
    32: "hidden_size d_model word_embed_proj_dim embedding_size projection_size",
    48: "intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff hidden_dim moe_intermediate_size",
    4: "num_attention_heads encoder_attention_heads decoder_attention_heads "
    "num_experts num_local_experts rotary_dim",
    2: "num_hidden_layers encoder_layers decoder_layers num_decoder_layers "
    "num_key_value_heads num_experts_per_tok",
    8: "head_dim d_kv",
    99: "vocab_size decoder_vocab_size",
    1: "pad_token_id bos_token_id decoder_start_token_id",
    3: "eos_token_id",
}


def shrunk(config: Any) -> Any:
    for part in config.sub_configs:
        shrunk(getattr(config, part))
    for size, names in _SIZES.items():
        for name in names.split():
            stored = config.attribute_map.get(name, name)
            if isinstance(vars(config).get(stored), int):
                setattr(config, name, size)
    if vars(config).get("layer_types"):
        config.layer_types = config.layer_types[:2]
    if "image_size" in vars(config):
        config.image_size = 64
    return config


def noise(*shape: int) -> Any:
    return torch.tensor(np.random.default_rng(0).standard_normal(shape), dtype=torch.float32)


def tokens() -> Results:
    ids = torch.tensor([[5, 17, 9, 30, 44, 3], [1, 1, 21, 8, 60, 3]])
    return {"input_ids": ids, "attention_mask": (ids != 1).long()}


def exercise(model: Any, compiled: bool, inputs: Results) -> Results:
    """Its initial values, an output, and the gradient of that."""
    parameters = list(model.eval().parameters())
    output = (torch.compile(model) if compiled else model)(**inputs)
    output = output if torch.is_tensor(output) else next(iter(output.values()))
    (output * noise(*output.shape)).sum().backward()
    return {
        "initial values": torch.stack([p.square().mean().sqrt() for p in parameters]),
        "output": output,
        "gradients": torch.stack([p.grad.square().sum().sqrt() for p in parameters if p.grad is not None]),
    }


def text_model(kind: str, family: str, compiled: bool) -> Results:
    config = shrunk(transformers.AutoConfig.for_model(family))
    model, inputs = getattr(transformers, kind).from_config(config), tokens()
    extra = {"decoder_input_ids": inputs["input_ids"]} if config.is_encoder_decoder else {}
    results = exercise(model, compiled, {**inputs, **extra})
    if model.can_generate():
        model.forward = torch.compile(model.forward) if compiled else model.forward
        results["tokens"] = model.generate(**inputs, max_new_tokens=3, forced_eos_token_id=None)
    return results


def other_model(family: str, compiled: bool) -> Results:
    stages = {"depths": [1, 1, 1, 1]} if family in ("swin", "convnext", "resnet", "segformer") else {}
    config = transformers.AutoConfig.for_model(family, **stages)
    model = transformers.AutoModel.from_config(config if stages else shrunk(config))
    inputs = {"pixel_values": noise(2, 3, 64, 64)}
    if family == "whisper":
        inputs = {"input_features": noise(2, 80, 3000), "decoder_input_ids": tokens()["input_ids"]}
    elif family == "wav2vec2":
        inputs = {"input_values": noise(2, 2000)}
    elif family in ("clip", "siglip"):
        inputs.update(tokens())
    elif family == "swin":
        inputs = {"pixel_values": noise(1, 3, 224, 224)}
    return exercise(model, compiled, inputs)


def timm_model(name: str, compiled: bool) -> Results:
    import timm

    model = timm.create_model(name, num_classes=5)
    size = model.default_cfg["input_size"] if model.default_cfg["fixed_input_size"] else (3, 64, 64)
    return exercise(model, compiled, {"x": noise(2, *size)})


def torchvision_model(name: str, compiled: bool) -> Results:
    from torchvision import models

    return exercise(models.get_model(name, num_classes=5), compiled, {"x": noise(2, 3, 64, 64)})


TRANSFORMS: dict[str, tuple[Any, ...]] = {
    "Resize": ((20, 31),),
    "RandomResizedCrop": (24,),
    "RandomCrop": (32, 4),
    "CenterCrop": (16,),
    "Pad": (3,),
    "RandomVerticalFlip": (1.0,),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "Grayscale": (),
    "GaussianBlur": (5,),
    "RandomRotation": (30,),
    "RandomAffine": (20, (0.1, 0.1), (0.8, 1.2), 10),
    "RandomPerspective": (0.5, 1.0),
    "RandomErasing": (1.0,),
    "RandomAutocontrast": (1.0,),
    "RandomAdjustSharpness": (2, 1.0),
    "RandomSolarize": (0.5, 1.0),
    "RandomEqualize": (1.0,),
    "RandAugment": (),
    "TrivialAugmentWide": (),
    "AutoAugment": (),
}


def transform(name: str, compiled: bool) -> Results:
    from torchvision import transforms, tv_tensors
    from torchvision.transforms import v2

    pixels = torch.tensor(np.random.default_rng(0).integers(0, 256, (3, 40, 48), np.uint8))
    boxes = tv_tensors.BoundingBoxes([[4.0, 6.0, 30.0, 20.0]], format="XYXY", canvas_size=(40, 48))
    wrap = torch.compile if compiled else lambda function: function
    first, second = (wrap(getattr(module, name)(*TRANSFORMS[name])) for module in (transforms, v2))
    results = {
        "v1": first(pixels),
        "v2": second(tv_tensors.Image(pixels)),
        "v2 of floats": second(pixels / 255),
    }
    if "Augment" not in name and name != "RandomErasing":
        results["boxes"] = second(tv_tensors.Image(pixels), boxes)[1]
    return results


def sweep() -> Iterator[tuple[str, Callable[[bool], Results]]]:
    """Each case's name, and the function that runs it eager or compiled."""
    for kind, families in TEXT_MODELS.items():
        for family in families.split():
            yield family, functools.partial(text_model, kind, family)
    groups = {
        other_model: OTHER_MODELS.split(),
        timm_model: TIMM_MODELS.split(),
        torchvision_model: TORCHVISION_MODELS.split(),
        transform: list(TRANSFORMS),
    }
    for function, names in groups.items():
        for name in names:
            yield name, functools.partial(function, name)
