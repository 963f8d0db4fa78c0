"""Small random Hugging Face models give eager mode's outputs and gradients, with every operator ours."""

import copy
import functools

import torch
import transformers
from checking import assert_agree, backend_stats, run_cases

VOCABULARY, CLASSES = 97, 5
WIDTHS = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
TEXT_SIZES = (3, 11), (2, 7), (5, 20)


def text(batch, length):
    ids, mask = torch.randint(3, VOCABULARY, (batch, length)), torch.ones(batch, length, dtype=torch.int64)
    mask[1:, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def translation(batch, length):
    return {**text(batch, length), "labels": torch.randint(3, VOCABULARY, (batch, length + 2))}


def images(batch, side):
    return {"pixel_values": torch.randn(batch, 3, side, side), "labels": torch.randint(CLASSES, (batch,))}


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=32, n_layer=1, n_head=4, resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0
    )
    return transformers.GPT2LMHeadModel(config), text, TEXT_SIZES


def bert():
    config = transformers.BertConfig(vocab_size=VOCABULARY, **WIDTHS, **NO_DROPOUT)
    return transformers.BertForMaskedLM(config), text, TEXT_SIZES


def llama():
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, **WIDTHS)
    return transformers.LlamaForCausalLM(config), text, TEXT_SIZES


def t5():
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=1,
        num_heads=4,
        dropout_rate=0.0,
        decoder_start_token_id=0,
    )
    return transformers.T5ForConditionalGeneration(config), translation, TEXT_SIZES


def vit():
    config = transformers.ViTConfig(image_size=24, patch_size=8, num_labels=CLASSES, **WIDTHS, **NO_DROPOUT)
    return transformers.ViTForImageClassification(config), images, ((2, 24), (7, 24), (4, 24))


def resnet():
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], layer_type="basic", num_labels=CLASSES
    )
    return transformers.ResNetForImageClassification(config), images, ((2, 32), (5, 40), (4, 27))


def compare(make):
    theirs, inputs_of, sizes = make()
    ours = copy.deepcopy(theirs)
    compiled = torch.compile(ours, backend="rushlight", dynamic=True)
    before = backend_stats()["operators"]
    for is_training in (True, False):
        for size in sizes:
            inputs, outputs = inputs_of(*size), []
            for model in (compiled, theirs):
                model.train(is_training).zero_grad()
                with torch.set_grad_enabled(is_training):
                    output = model(**inputs)
                if is_training:
                    output.loss.backward()
                outputs.append([output.loss, output.logits, *model.buffers()])
            assert_agree(*outputs, f"the outputs for {size}")
            if is_training:
                largest = max(each.grad.abs().max().item() for each in theirs.parameters())
                for (name, got), want in zip(ours.named_parameters(), theirs.parameters()):
                    # Some gradients, such as that of a key's bias, are nothing but rounding.
                    assert_agree(got.grad, want.grad, f"the gradient of {name} for {size}", largest / 100)
    stats = backend_stats()
    assert stats["operators"] > before + 50 and not stats["fallbacks"], stats


transformers.logging.set_verbosity_error()
run_cases({make.__name__: functools.partial(compare, make) for make in (gpt2, bert, llama, t5, vit, resnet)})
