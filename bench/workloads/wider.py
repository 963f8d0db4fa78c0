"""More jobs in the form of `workloads.py`, which show whether the gains on those eight are general."""

import torch
import torch.nn.functional as F
import wider_models as models
from models import Llama, Residual, Transformer, conv_norm
from torch import nn
from workloads import trainer


def classifier(compile, device, model, optimizer, inputs, targets):
    """Trains `model`, whose last dimension holds the classes, on one batch."""
    model.to(device)

    def loss_of(targets, *inputs):
        return F.cross_entropy(model(*inputs).flatten(0, -2), targets.flatten())

    batch = tuple(part.to(device) for part in (targets, *inputs))
    return trainer(compile(loss_of), optimizer(model.parameters()), [batch])


def regressor(compile, device, model, inputs, targets):
    model.to(device)
    loss_of = compile(lambda x, y: F.mse_loss(model(x), y))
    return trainer(loss_of, adam(model.parameters()), [(inputs.to(device), targets.to(device))])


def adam(parameters):
    return torch.optim.Adam(parameters, 1e-4)


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.003, momentum=0.9)


def lstm_train(compile, device):
    """A word-level language model with two LSTM layers."""
    ids = torch.randint(2000, (36, 20))
    return classifier(compile, device, models.WordModel(2000, 200), sgd, [ids[:-1]], ids[1:])


def translate_train(compile, device):
    """A GRU encoder, and a decoder that runs cell by cell."""
    source, target = torch.randint(500, (32, 20)), torch.randint(500, (32, 17))
    return classifier(
        compile, device, models.Translator(500, 128), adam, [source, target[:, :-1]], target[:, 1:]
    )


def mobile_train(compile, device):
    """Depthwise and 1x1 convolutions with batch norm."""
    model = models.mobilenet(((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 2, 2), (6, 64, 2, 2)), 256, 10)
    return classifier(compile, device, model, sgd, [torch.rand(16, 3, 64, 64)], torch.randint(10, (16,)))


def mobile_serve(compile, device):
    """MobileNetV2 on one image."""
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2)
    model = compile(models.mobilenet((*stages, (6, 320, 1, 1)), 1280, 1000).to(device).eval())
    image = torch.rand(1, 3, 224, 224).to(device)
    return torch.no_grad()(lambda i: model(image))


def resnet_train(compile, device):
    """A narrow residual network on 32x32 images."""
    blocks = [Residual(*sizes) for sizes in ((16, 16, 1), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1))]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    model = nn.Sequential(conv_norm(3, 16, 3), nn.ReLU(), *blocks, *head)
    return classifier(compile, device, model, sgd, [torch.rand(32, 3, 32, 32)], torch.randint(10, (32,)))


def unet_train(compile, device):
    """Group norm, pooling, upsampling and skips."""
    return regressor(compile, device, models.UNet(16), torch.rand(4, 3, 96, 96), torch.rand(4, 1, 96, 96))


def autoencoder_train(compile, device):
    """Strided and transposed 4x4 convolutions."""
    images = torch.rand(32, 3, 32, 32)
    return regressor(compile, device, models.autoencoder(32), images, images)


def wavenet_train(compile, device):
    """Dilated, gated convolutions over a long signal."""
    signal = torch.randn(4, 32, 2001)
    return regressor(compile, device, models.CausalConvolutions(32, 6), signal[..., :-1], signal[..., 1:])


def odd_train(compile, device):
    """A perceptron none of whose sizes fills a vector."""
    sizes, layers = (397, 501, 263, 131), []
    for inputs, outputs in zip(sizes, sizes[1:]):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(131, 11))
    return classifier(compile, device, model, adam, [torch.randn(173, 397)], torch.randint(11, (173,)))


def vit_train(compile, device):
    """nn.TransformerEncoder over 65 patches."""
    model = models.VisionTransformer(64, 96, 3, 4)
    return classifier(compile, device, model, adam, [torch.rand(16, 3, 32, 32)], torch.randint(10, (16,)))


def long_train(compile, device):
    """A causal transformer on one sequence of 2,048 tokens."""
    model, ids = (
        nn.Sequential(Transformer(65, 2048, 64, 2, 2), nn.Linear(64, 65)),
        torch.randint(65, (1, 2049)),
    )
    return classifier(compile, device, model, adam, [ids[:, :-1]], ids[:, 1:])


def spelled_out_train(compile, device):
    """A transformer with its attention written by hand, and a wide vocabulary."""
    blocks = [models.SpelledOutBlock(128, 4, 128) for _ in range(2)]
    model, ids = (
        nn.Sequential(nn.Embedding(4000, 128), *blocks, nn.Linear(128, 4000)),
        torch.randint(4000, (4, 129)),
    )
    return classifier(compile, device, model, adam, [ids[:, :-1]], ids[:, 1:])


def graph_train(compile, device):
    """Messages gathered and scattered along 50,000 edges."""
    graph = [torch.randn(5000, 100), *torch.randint(5000, (2, 50000)), 0.2 * torch.rand(50000, 1)]
    return classifier(
        compile, device, models.GraphNetwork((100, 64, 64, 7)), adam, graph, torch.randint(7, (5000,))
    )


def bfloat16_decode(compile, device):
    """The model of `llama_decode`, with bfloat16 weights."""
    model = compile(Llama(32000, 288, 6, 768, 6).to(device, torch.bfloat16).eval())
    tokens, cache = torch.randint(32000, (128, 1, 1)).to(device), []

    @torch.no_grad()
    def step(i):
        if i % 128 == 0:
            cache[:] = [[torch.zeros(1, 6, 0, 48, device=device, dtype=torch.bfloat16)] * 2] * 6
        logits, cache[:] = model(tokens[i % 128], cache)
        return logits.float()

    return step


def gpt2_decode(compile, device):
    """GPT-2 from `transformers`, a token at a time with its own cache."""
    from transformers import AutoModelForCausalLM, DynamicCache

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").to(device).eval()
    tokens, caches = torch.randint(50257, (24, 1, 1)).to(device), []
    decode = compile(lambda token, cache: model(token, past_key_values=cache).logits)

    @torch.no_grad()
    def step(i):
        if i % 24 == 0:
            caches[:] = [DynamicCache()]
        return decode(tokens[i % 24], caches[0])

    return step


def minilm_encode(compile, device):
    """MiniLM from `transformers`, on padded requests of changing size."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").to(device).eval()
    requests = [torch.randint(1, 30522, size).to(device) for size in ((4, 32), (2, 9), (2, 77), (8, 16))]
    for ids in requests:
        ids[1:, -3:] = 0
    encode = compile(lambda ids: model(ids, attention_mask=ids != 0).last_hidden_state.mean(1))
    return torch.no_grad()(lambda i: encode(requests[i % 4]))


WORKLOADS = {
    job.__name__: (job, steps)
    for job, steps in (
        (lstm_train, 4),
        (translate_train, 4),
        (mobile_train, 4),
        (mobile_serve, 8),
        (resnet_train, 4),
        (unet_train, 4),
        (autoencoder_train, 4),
        (wavenet_train, 4),
        (odd_train, 32),
        (vit_train, 4),
        (long_train, 4),
        (spelled_out_train, 4),
        (graph_train, 8),
        (bfloat16_decode, 128),
        (gpt2_decode, 24),
        (minilm_encode, 4),
    )
}
