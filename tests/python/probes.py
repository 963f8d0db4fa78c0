"""Small programs whose results must be the same as PyTorch's. Each takes the framework, and yields results.

Run this file with real PyTorch to record its answers.
"""

import collections
import copy
import json
import pickle
import warnings
from pathlib import Path

ANSWERS = Path(__file__).parent / "recorded" / "probes.json"
PROBES = {}


def probe(function):
    PROBES[function.__name__] = function
    return function


def plain(value):
    """Something that JSON can hold. A tensor becomes its dtype, shape and elements."""
    if hasattr(value, "requires_grad"):
        return [str(value.dtype), list(value.shape), value.detach().reshape(-1).tolist()]
    if isinstance(value, dict):
        return [[str(key), plain(item)] for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, (bool, int, float, str)) else repr(value)


def results(name, torch):
    torch.manual_seed(0)
    return [plain(result) for result in PROBES[name](torch)]


def raised(function, *args, **kwargs):
    """The built-in class of the exception that the call raises."""
    try:
        function(*args, **kwargs)
    except Exception as error:
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return "nothing"


# Types and creation.


@probe
def types(torch):
    for kind in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        info = torch.finfo(kind)
        yield repr(info), info.bits, repr((info.eps, info.max, info.min, info.tiny, info.resolution))
    for kind in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64):
        info = torch.iinfo(kind)
        yield repr(info), info.bits, info.min, info.max, kind.itemsize, kind.is_signed
    yield raised(torch.finfo, torch.int32), raised(torch.iinfo, torch.float32)
    kinds = (torch.bool, torch.uint8, torch.int64, torch.float16)
    yield [torch.can_cast(a, b) for a in kinds for b in kinds]
    yield [pickle.loads(pickle.dumps(kind)) is kind for kind in (*kinds, torch.channels_last)]
    size = torch.zeros(2, 3, 4).shape
    yield repr(size), repr(size[1:]), repr(size + (5,)), size.numel(), size == (2, 3, 4)  # noqa: RUF005
    devices = torch.device("cpu"), torch.device("cuda:1"), torch.device("cuda", 0), torch.ones(1).device
    yield [(str(device), repr(device), device.type, device.index) for device in devices]
    yield devices[0] == devices[3], devices[0] == devices[1], raised(torch.device, "gpu")


@probe
def creation(torch):
    yield (
        torch.zeros(2, 1),
        torch.ones((2,), dtype=int),
        torch.zeros(size=[1]),
        torch.ones(()),
        torch.eye(2, 3),
    )
    yield [torch.full((2,), value) for value in (True, 3, 1.5)], torch.scalar_tensor(2)
    yield torch.arange(3), torch.arange(1, 2, 0.3), torch.arange(5, 0, -2), torch.arange(end=2.0)
    yield torch.arange(0), torch.arange(torch.tensor(3)), torch.arange(0, 3, dtype=torch.float16)
    yield torch.linspace(0, 1, 4), torch.linspace(2, 5, 1), torch.logspace(0, 2, 3), torch.linspace(0, 1, 0)
    yield (
        torch.tensor([[1, 2.5]]),
        torch.tensor([True]),
        torch.tensor(3),
        torch.tensor([]),
        torch.tensor(range(2)),
    )
    yield torch.tensor([torch.tensor(1.0), 2]), torch.tensor([1.7], dtype=torch.int32)
    yield (
        torch.Tensor([1, 2]),
        torch.Tensor(2, 0),
        torch.Tensor(),
        torch.LongTensor([3]),
        torch.FloatTensor(0, 2),
    )
    yield isinstance(torch.ones(1), torch.FloatTensor), isinstance(torch.ones(1), torch.LongTensor)
    x = torch.ones(2, dtype=torch.int16)
    yield (
        x.new_zeros(1, 2),
        x.new_ones((1,), dtype=torch.bool),
        x.new_full((2,), 7),
        x.new_tensor([4]),
        x.new([5]),
    )
    yield torch.zeros_like(x), torch.ones_like(x, dtype=torch.float64), torch.full_like(x, 3)
    yield torch.as_tensor(x) is x, torch.ones(1, requires_grad=True).requires_grad
    yield torch.arange(3, out=torch.empty(0)), torch.ones(2, out=torch.empty(2, dtype=torch.int8))
    yield raised(torch.arange, 0, 5, 0), raised(torch.arange, 5, 0), raised(torch.arange, float("inf"))
    yield (
        raised(torch.zeros, -1),
        raised(torch.zeros, 1.5),
        raised(torch.zeros),
        raised(torch.empty, 2**40, 2**40),
    )
    yield raised(torch.tensor, [[1, 2], [3]]), raised(torch.tensor, [1], requires_grad=True)
    yield raised(torch.tensor, [300], dtype=torch.uint8), raised(torch.ones, 1, dtype="float32")


@probe
def conversions(torch):
    x = torch.tensor([-1.5, 0, 2.5])
    yield x.long(), x.int(), x.short(), x.char(), x.abs().byte(), x.bool(), x.half(), x.bfloat16(), x.double()
    yield (
        x.to(torch.int8),
        x.to("cpu", torch.float64),
        x.to(x.long()),
        x.to(dtype=torch.bool),
        x.type_as(x.int()),
    )
    yield x.type(), x.type(torch.LongTensor), x.type("torch.DoubleTensor"), x.type(torch.int32)
    yield (
        x.float() is x,
        x.to("cpu") is x,
        x.cpu() is x,
        x.to(torch.float32, copy=True) is x,
        x.contiguous() is x,
    )
    yield x.element_size(), x.nbytes, x.is_floating_point(), x.is_cuda, x.nelement(), x.get_device()
    m = torch.arange(6).view(1, 2, 3)
    yield m.mT, m[0].T, m.view_as(m.mT), m.expand_as(torch.ones(2, 2, 3)).stride(), list(m[0]), reversed(m[0])
    yield m[0].nonzero(), torch.nonzero(m[0], as_tuple=True), x[0].nonzero(as_tuple=True)
    yield 4 in m, 9 in m, f"{x[0]:.2f} {m[0, 0, 1]} {x}", raised(iter, x[0]), raised(format, x, ".2f")


@probe
def layouts(torch):
    x = torch.arange(120.0).view(2, 3, 4, 5)
    last = x.contiguous(memory_format=torch.channels_last)
    for y in (x, last, x.permute(3, 0, 2, 1), x[:, ::2].mT, x[0, 0, 0].expand(2, 3, 4, 5)):
        yield y.is_contiguous(), y.is_contiguous(memory_format=torch.channels_last)
        made = y.clone(), torch.zeros_like(y), torch.empty_like(y), torch.rand_like(y), y.double()
        yield [each.stride() for each in made]
        yield (
            y.clone(memory_format=torch.contiguous_format).stride(),
            y.to(memory_format=torch.channels_last).stride(),
        )
    yield torch.empty(2, 3, 4, 5, memory_format=torch.channels_last).stride(), torch.equal(x, last)
    yield raised(x[0].contiguous, memory_format=torch.channels_last)
    yield pickle.loads(pickle.dumps(last)).stride(), copy.deepcopy(last).stride()


@probe
def printing(torch):
    nan, inf = float("nan"), float("inf")
    values = (
        *(1, 1.0, 0.5, True, nan, [], [[], []], [0.0, 0.0], [1, -20, 300], [True, False], [1.0, -2.0, 30.0]),
        *(
            [0.5, -12.25],
            [1e-5, 1.0],
            [1e9, 2e9],
            [1.0, 2000.0],
            [nan, inf, -inf],
            [nan, 1.0, -0.0],
            [inf, 0.25],
        ),
    )
    yield from (repr(torch.tensor(value)) for value in values)
    for kind in (torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.uint8, torch.bool):
        yield repr((torch.arange(4) * 1.3).to(kind)), repr(torch.empty(0, 2, dtype=kind))
    yield repr(torch.empty(0, dtype=torch.int64))
    for size in ((30,), (2, 3), (2, 2, 2), (2, 1, 2, 2), (1001,), (40, 40), (2, 600), (8, 130, 1), (2, 12)):
        yield repr(torch.randn(size)), repr(torch.randint(-500, 500, size))
    yield from (repr(torch.ones(n, dtype=torch.float64, requires_grad=True)) for n in (2, 9, 13, 17))
    yield repr(torch.ones(2, requires_grad=True) * 2), repr(torch.nn.Parameter(torch.ones(1)))
    yield repr(torch.tensor([[1.0, 3.0]]).max(1))
    options = (
        *({"precision": 2}, {"linewidth": 30}, {"threshold": 5, "edgeitems": 1}, {"profile": "short"}),
        *({"sci_mode": True}, {"sci_mode": False}),
    )
    for option in options:
        torch.set_printoptions(**option)
        try:
            yield repr(torch.arange(12).view(3, 4) / 7), repr(torch.tensor([1e-6, 12.0])), repr(torch.ones(2))
        finally:
            torch.set_printoptions(profile="default")


@probe
def numpy_arrays(torch):
    import numpy as np

    array = np.arange(6.0).reshape(2, 3)
    shared, copied = torch.from_numpy(array.T), torch.tensor(array)
    shared[0, 1] = 9
    array[0, 0] = -1
    yield (
        shared,
        shared.stride(),
        copied,
        array.tolist(),
        torch.as_tensor(array).data_ptr() == array.ctypes.data,
    )
    x = torch.arange(6, dtype=torch.int32).view(2, 3)
    view = x[:, 1:].numpy()
    view[0, 0] = 7
    yield (
        x,
        view.strides,
        str(view.dtype),
        np.asarray(x, dtype=np.float32).tolist(),
        torch.empty(0, 2).numpy().shape,
    )
    yield (
        torch.tensor(np.float64(2)),
        torch.tensor([np.float32(1), np.float32(2)]),
        torch.tensor(np.array(True)),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield torch.tensor([array[0], array[1]]), np.float32(2) * x, np.sqrt(torch.tensor([4.0]))
    yield torch.zeros(np.int64(2)), torch.arange(np.int32(2)), torch.full((1,), np.float32(1.5))
    yield raised(torch.from_numpy, array[::-1]), raised(torch.from_numpy, [1])
    yield raised(torch.from_numpy, np.array(["a"])), raised(torch.ones(1).bfloat16().numpy)
    yield raised(torch.ones(1, requires_grad=True).numpy)


# Random numbers. A wrong number of draws changes every later result.


@probe
def random_floats(torch):
    for kind in (torch.float32, torch.float64):
        yield torch.rand(5, dtype=kind), [torch.randn(n, dtype=kind) for n in (3, 15, 16, 21)]
        yield torch.empty(4, dtype=kind).uniform_(-2, 3), torch.empty(17, dtype=kind).normal_(1, 2)
        yield torch.empty(3, dtype=kind).exponential_(2)
    yield torch.empty(3, 2).t().uniform_(), torch.empty(5, 4).t().normal_(), torch.empty(40)[::2].normal_()
    yield torch.rand_like(torch.empty(2, 3).t()), torch.randn_like(torch.empty(20))
    mean, std = torch.arange(3.0), torch.arange(1.0, 4.0)
    yield torch.normal(mean, std), torch.normal(mean, 2.0), torch.normal(1.0, std), torch.normal(1, 2, (2,))
    yield raised(torch.empty(1).uniform_, 2, 1), raised(torch.empty(1).normal_, 0, -1)
    yield raised(torch.rand, 1, dtype=torch.int64)


@probe
def random_half_floats(torch):
    for kind in (torch.float16, torch.bfloat16):
        yield torch.rand(5, dtype=kind), torch.randn(3, dtype=kind), torch.randn(21, dtype=kind)


@probe
def random_integers(torch):
    yield torch.randint(10, (5,)), torch.randint(-5, 5, (2, 2)), torch.randint(low=1, high=3, size=(4,))
    yield torch.randint(2**30, (2,)), torch.randint(2**40, (2,)), torch.randint(9, (3,), dtype=torch.float32)
    yield torch.randperm(9), torch.randperm(0), torch.randperm(4, dtype=torch.int32)
    yield torch.randint_like(torch.empty(3), 7), torch.empty(3).random_(4), torch.empty(3).random_(4, 9)
    for kind in (torch.bool, torch.uint8, torch.int16, torch.int64, torch.float32, torch.float64):
        yield torch.empty(2, dtype=kind).random_()
    yield raised(torch.randint, 3, 3, (1,)), raised(torch.randint, 300, (1,), dtype=torch.uint8)


@probe
def random_choices(torch):
    weights = torch.rand(3, 9)
    yield torch.multinomial(weights, 1), weights[0].multinomial(4), torch.multinomial(weights, 5, True)
    yield torch.multinomial(weights[0], 1, True), torch.multinomial(torch.tensor([0.0, 1, 0, 2]), 6, True)
    yield torch.bernoulli(weights), torch.empty(9).bernoulli_(0.3), weights.double().t().bernoulli()
    for bad in ([float("nan"), 1], [-1.0, 2], [0.0, 0], [float("inf"), 1]):
        yield raised(torch.multinomial, torch.tensor(bad), 1)
    yield raised(torch.multinomial, weights, 10), raised(torch.bernoulli, weights + 1)


@probe
def generators(torch):
    generator = torch.Generator()
    yield generator.initial_seed(), torch.rand(2, generator=generator)
    for seed in (7, -1, 2**40 + 3):
        yield generator.manual_seed(seed).initial_seed(), torch.randint(99, (2,), generator=generator)
    torch.randn(1)  # Leaves the second number of a pair waiting.
    state = torch.get_rng_state()
    yield torch.randn(2)
    torch.set_rng_state(state)
    yield torch.randn(2), torch.initial_seed()
    yield torch.rand(2, generator=pickle.loads(pickle.dumps(generator))), torch.rand(2, generator=generator)


@probe
def initialisers(torch):
    init = torch.nn.init
    for fill in (
        init.uniform_,
        init.normal_,
        init.xavier_uniform_,
        init.xavier_normal_,
        init.ones_,
        init.zeros_,
    ):
        yield fill(torch.empty(3, 2, 3))
    yield init.kaiming_uniform_(torch.empty(2, 3), a=0.2), init.constant_(torch.empty(1), 3)
    yield init.kaiming_normal_(torch.empty(4, 2, 2), mode="fan_out", nonlinearity="relu")
    yield init.trunc_normal_(torch.empty(20), 0.1, 1.5), init.trunc_normal_(torch.empty(9), a=1.0, b=1.8)
    yield (
        init.orthogonal_(torch.empty(2, 2, 2), 2),
        init.orthogonal_(torch.empty(4, 3)),
        init.eye_(torch.empty(2, 3)),
    )
    yield [init.calculate_gain(name) for name in ("conv2d", "tanh", "relu", "leaky_relu", "selu")]
    yield raised(init.xavier_normal_, torch.empty(3)), raised(init.calculate_gain, "gelu")


# Modules.


def run_layer(layer, *inputs):
    output = layer(*inputs)
    output.sin().sum().backward()
    return repr(layer), output, layer.state_dict(), [parameter.grad for parameter in layer.parameters()]


@probe
def layers(torch):
    nn = torch.nn
    for layer, size in (
        (nn.Linear(3, 2), (2, 3)),
        (nn.Linear(3, 6, bias=False), (3,)),
        (nn.LayerNorm(3), (2, 3)),
        (nn.LayerNorm((2, 3), bias=False), (1, 2, 3)),
        (nn.RMSNorm(3), (2, 3)),
        (nn.GroupNorm(2, 4), (1, 4, 3)),
        (nn.BatchNorm1d(2), (4, 2)),
        (nn.BatchNorm1d(2, momentum=None, affine=False), (2, 2, 3)),
        (nn.BatchNorm2d(2).eval(), (1, 2, 2, 2)),
        (nn.BatchNorm2d(2, track_running_stats=False).eval(), (1, 2, 2, 2)),
        (nn.Conv1d(2, 2, 3, padding=1, groups=2), (1, 2, 4)),
        (nn.Conv1d(1, 1, 2, padding="same", padding_mode="circular"), (1, 1, 4)),
        (nn.Conv2d(2, 1, (1, 2), stride=2, dilation=(1, 2), bias=False), (1, 2, 3, 4)),
        (nn.Conv2d(1, 1, 3, padding=(1, 0), padding_mode="reflect"), (1, 1, 3, 3)),
        (nn.MaxPool1d(2), (1, 1, 5)),
        (nn.MaxPool2d(3, 2, 1, ceil_mode=True), (1, 1, 4, 4)),
        (nn.AvgPool1d(2, 1, 1), (1, 1, 3)),
        (nn.AvgPool2d(2, divisor_override=3), (1, 1, 4, 4)),
        (nn.AdaptiveAvgPool1d(2), (1, 1, 5)),
        (nn.AdaptiveAvgPool2d((1, None)), (1, 1, 3, 2)),
        (nn.Dropout(0.3).eval(), (2,)),
        (nn.Dropout2d(0.0), (1, 1, 1, 2)),
        (nn.Flatten(), (1, 2, 2)),
        (nn.Unflatten(1, (2, 1)), (1, 2)),
        (nn.Identity(5, unused=True), (1,)),
    ):
        yield run_layer(layer, torch.randn(size, requires_grad=True))
    yield run_layer(nn.Embedding(4, 2, padding_idx=-1), torch.tensor([3, 1, 1]))
    frozen = nn.Embedding.from_pretrained(torch.eye(2))
    yield frozen(torch.tensor([1])), frozen.weight.requires_grad
    yield raised(nn.Conv2d, 3, 4, 1, groups=2), raised(nn.GroupNorm, 2, 3), raised(nn.Dropout, 2)
    yield raised(nn.BatchNorm1d(3), torch.ones(1, 3)), raised(nn.BatchNorm2d(3), torch.ones(2, 3))


@probe
def activations_and_losses(torch):
    nn, x = torch.nn, torch.linspace(-7, 7, 6).view(2, 3)
    names = (
        "ReLU ReLU6 SiLU Mish SELU Hardsigmoid Hardswish LeakyReLU ELU Hardtanh GELU Softplus Sigmoid Tanh"
    )
    others = nn.ReLU(True), nn.LeakyReLU(0.2, True), nn.GELU("tanh"), nn.Softmax(0), nn.LogSoftmax(1)
    for layer in (*(getattr(nn, name)() for name in names.split()), *others, nn.LogSigmoid()):
        yield repr(layer), layer(x.clone())
    target, classes, weight = torch.rand(2, 3), torch.tensor([2, 0]), torch.rand(3)
    for loss in (
        nn.L1Loss(reduction="sum"),
        nn.MSELoss(reduction="none"),
        nn.SmoothL1Loss(beta=3),
        nn.HuberLoss(delta=2),
    ):
        yield repr(loss), loss(x, target)
    yield nn.BCELoss(weight)(x.sigmoid(), target), nn.BCEWithLogitsLoss(pos_weight=weight)(x, target)
    yield nn.KLDivLoss(reduction="batchmean")(x, target), nn.NLLLoss(ignore_index=0)(x, classes)
    smoothed = nn.CrossEntropyLoss(weight, label_smoothing=0.1)
    yield smoothed(x, classes), list(smoothed.state_dict())


@probe
def containers(torch):
    nn = torch.nn
    chain = nn.Sequential(collections.OrderedDict(a=nn.ReLU(), b=nn.Tanh(), c=nn.Sigmoid()))
    yield repr(chain[1:]), repr(chain[-1]), repr(chain.b), len(chain), raised(lambda: chain[3])
    chain = nn.Sequential(nn.ReLU()).append(nn.Tanh()).insert(0, nn.Sigmoid()) + nn.Sequential(nn.GELU())
    del chain[1]
    chain[0] = nn.SiLU()
    yield repr(chain), chain(torch.ones(1)), raised(nn.Sequential, [nn.ReLU()])
    stack = nn.ModuleList(nn.Sequential(nn.Linear(1, 1)) for _ in range(3))
    stack += [nn.ReLU(), nn.Sequential()]
    yield repr(stack), repr(stack[2:4]), repr(stack.pop(0)), list(stack.state_dict()), repr(stack[-2])
    table = nn.ModuleDict({"z": nn.ReLU(), "a": nn.Linear(1, 1)})
    table["m"] = table.pop("z")
    yield repr(table), list(table), "z" in table, hasattr(table, "z"), list(table.state_dict())
    weights = nn.ParameterList([torch.ones(2, 3)]).append(nn.Parameter(torch.ones(1)))
    named = nn.ParameterDict({"b": torch.ones(2), "a": torch.ones(1)})
    yield (
        repr(weights),
        repr(named),
        list(weights.state_dict()),
        list(named.state_dict()),
        weights[-1],
        named["b"],
    )


def tied_network(torch):
    nn = torch.nn
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2, bias=False))
    net[2].weight = net[0].weight
    net.register_buffer("scratch", torch.zeros(1), persistent=False)
    return net


@probe
def module_members(torch):
    nn, net = torch.nn, tied_network(torch)
    yield [
        [name for name, _ in each]
        for each in (net.named_parameters(), net.named_buffers(), net.named_modules())
    ]
    yield list(net.state_dict()), len(list(net.named_parameters(remove_duplicate=False)))
    yield (
        net.get_parameter("2.weight") is net[0].weight,
        net.get_buffer("1.running_var"),
        repr(net.get_submodule("0")),
    )
    for clone in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        yield clone[2].weight is clone[0].weight, clone[0].weight is net[0].weight, repr(clone[0].bias)
    net.double().eval().requires_grad_(False)
    yield net.state_dict(), net[2].weight is net[0].weight, net[1].training, net[0].bias.requires_grad
    layer = net[0]
    layer._parameters["weight"] = torch.ones(1)
    layer._buffers.update(extra=torch.zeros(1))
    del layer._parameters["bias"]
    yield layer.weight, layer.extra, hasattr(layer, "bias")
    layer.extra = nn.Parameter(torch.ones(1))
    layer.weight = None
    yield list(layer._parameters), list(layer._buffers), layer.weight
    layer._parameters = {"other": layer.extra}
    yield hasattr(layer, "extra"), layer.other
    yield raised(setattr, layer, "other", torch.ones(1)), raised(setattr, net, "scratch", 3)
    yield raised(net.register_buffer, "a.b", None), raised(net.register_buffer, "forward", None)
    yield raised(net.get_parameter, "1.running_var"), raised(net.train, "yes"), raised(net.to, torch.int64)
    yield raised(nn.Module()), raised(setattr, nn.Module.__new__(nn.Module), "layer", nn.ReLU())


@probe
def module_wrappers(torch):
    class Wrapper(torch.nn.Module):
        def __getattr__(self, name):
            inner = super().__getattr__("inner")
            return inner if name == "inner" else getattr(inner, name)

    wrapper = Wrapper()
    wrapper.inner = torch.nn.Linear(3, 1)
    yield wrapper.in_features, wrapper.weight, raised(getattr, wrapper, "absent")


@probe
def module_loading(torch):
    net, state = tied_network(torch), tied_network(torch).state_dict()
    yield repr(net.load_state_dict(state)), net.state_dict()
    yield net.load_state_dict({"0.bias": torch.ones(2), "0.x": 1, "9.y": 2, "scratch": 3}, strict=False)[1]
    net.load_state_dict({key: value.double() for key, value in state.items()}, assign=True)
    yield net[0].bias, type(net[0].bias).__name__, net[0].bias.requires_grad
    yield raised(net.load_state_dict, {}), raised(net.load_state_dict, "model.pt")
    yield raised(net.load_state_dict, {**state, "0.bias": torch.ones(3)}, strict=False)

    class Counter(torch.nn.Module):
        count = 4

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    outer, calls = torch.nn.Sequential(Counter()), []
    outer.register_state_dict_pre_hook(lambda module, prefix, keep_vars: calls.append("save"))
    outer[0].register_load_state_dict_pre_hook(lambda module, state, prefix, *_: calls.append(prefix))
    outer.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
    yield (
        outer.state_dict(),
        repr(outer.load_state_dict({"0._extra_state": 9, "junk": 0})),
        outer[0].count,
        calls,
    )


@probe
def module_hooks(torch):
    layer, x, seen = torch.nn.Linear(2, 1), torch.ones(1, 2, requires_grad=True), []
    with (
        layer.register_forward_pre_hook(lambda module, args: args[0] * 2),
        layer.register_forward_hook(lambda module, args, output: output + 1),
        layer.register_forward_hook(
            lambda module, args, kwargs, output: output * 3, prepend=True, with_kwargs=True
        ),
    ):
        yield layer(x)
    with layer.register_forward_hook(lambda module, args, output: seen.append(output), always_call=True):
        yield layer(x), raised(layer, torch.ones(5)), seen[:]
    layer.register_full_backward_pre_hook(lambda module, grad_output: (grad_output[0] * 2,))
    layer.register_full_backward_hook(
        lambda module, grad_input, grad_output: seen.append((grad_input, grad_output))
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for input in (x, x.detach()):
            layer(input).sum().backward()
            yield seen.pop(), x.grad, layer.bias.grad


# Autograd.


@probe
def grad_modes(torch):
    enabled = torch.is_grad_enabled
    for mode in (torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)):
        with mode():
            inside = enabled(), torch.is_inference_mode_enabled(), torch.enable_grad()(enabled)()
        yield inside, mode()(lambda: enabled())(), enabled()

    @torch.no_grad
    def states():
        yield (yield enabled())
        yield enabled()

    generator = states()
    yield next(generator), enabled(), generator.send(5), next(generator), enabled()


@probe
def gradients(torch):
    x, unused = torch.tensor([1.0, 2.0], requires_grad=True), torch.ones(1, requires_grad=True)
    grad, y = torch.autograd.grad, x**3
    (first,) = grad(y, x, torch.ones(2), create_graph=True)
    yield first, grad(first.sum(), [x, unused], allow_unused=True, retain_graph=True), x.grad
    yield grad(y.sum(), unused, materialize_grads=True, retain_graph=True), raised(grad, y.sum(), unused)
    with x.register_hook(lambda gradient: gradient * 10):
        (x * unused).sum().backward(inputs=[x])
    torch.autograd.backward([x * 2, x.sum()], [torch.ones(2), None])
    yield x.grad, unused.grad, copy.deepcopy(x).grad, raised(copy.deepcopy, x * 2)
    yield raised((x * 2).backward), raised((x * 2).backward, torch.ones(3)), raised(x.detach().sum().backward)
    yield raised(x.detach().register_hook, print), raised((x * 2).requires_grad_, False)


@probe
def custom_functions(torch):
    class Split(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale, other):
            grown, signs = (x * scale).exp(), x.sign()
            ctx.save_for_backward(grown, None)
            ctx.mark_non_differentiable(signs)
            ctx.scale = scale
            return grown, x + other, signs, "label"

        @staticmethod
        def backward(ctx, first, second, signs, label):
            grown, _ = ctx.saved_tensors
            return first * grown * ctx.scale + second, None, second if ctx.needs_input_grad[2] else None

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(x, power=3):
            return x**power

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.power = inputs[1]

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.power * ctx.saved_tensors[0] ** (ctx.power - 1), None

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(2))
            return x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, gradient):
            return gradient * 5

    x = torch.tensor([0.5, -1.0], dtype=torch.float64, requires_grad=True)
    outputs = Split.apply(x, 2, torch.ones(2))
    yield outputs, outputs[2].requires_grad, repr(outputs[1]), torch.autograd.grad(outputs[0].sum(), x)
    yield torch.autograd.gradcheck(Cube.apply, (x,)), torch.autograd.gradgradcheck(Cube.apply, (x,))
    yield torch.autograd.gradgradcheck(lambda v: Split.apply(v, 2, v)[:2], (x,))
    yield raised(torch.autograd.gradcheck, lambda v: Double.apply(v + 0), (x,))
    y = x + 0
    yield Double.apply(y) is y, y, (first := torch.autograd.grad(y.square().sum(), x, create_graph=True))
    yield raised(first[0].sum().backward)
    cubed = Cube.apply(y := x + 0)
    y.add_(1)
    yield raised(cubed.sum().backward), Cube.apply(x.detach()).requires_grad


# Optimizers.

OPTIMIZERS = (
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True, "maximize": True}),
    ("Adam", {"lr": 0.1, "eps": 0.01}),
    ("Adam", {"lr": 0.1, "betas": (0.4, 0.5), "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.2}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("Adadelta", {"eps": 0.01, "weight_decay": 0.1}),
)


@probe
def optimizers(torch):
    for name, settings in OPTIMIZERS:
        steady, sometimes, never = (torch.randn(size, requires_grad=True) for size in (3, 2, 1))
        groups = [{"params": [steady, sometimes]}, {"params": never, "lr": 0.5}]
        optimizer = getattr(torch.optim, name)(groups, **settings)
        for step in range(6):
            optimizer.zero_grad()
            (steady.sin().sum() + (sometimes.square().sum() if step % 3 else 0)).backward()
            optimizer.step()
        yield steady, sometimes, never, optimizer.state_dict(), repr(optimizer)
    sgd = torch.optim.SGD
    yield raised(sgd, []), raised(sgd, steady), raised(sgd, [steady * 2]), raised(sgd, [steady], lr=-1)
    yield raised(sgd, torch.nn.Linear(1, 1)), raised(sgd, [{"params": [steady]}, {"params": [steady]}])
    yield raised(torch.optim.Adam, [steady], betas=(0.9, 1.0)), raised(sgd, [steady], nesterov=True)


@probe
def clipping(torch):
    parameters = [torch.ones(size, requires_grad=True) for size in (3, (2, 2), 1)]
    for limit, order in ((100, 2), (1, 2), (1, 1), (0.5, "inf")):
        for parameter in parameters[:2]:
            parameter.grad = torch.randn_like(parameter)
        yield torch.nn.utils.clip_grad_norm_(parameters, limit, order), [each.grad for each in parameters]
    torch.nn.utils.clip_grad_value_(parameters, 0.1)
    yield parameters[0].grad, torch.nn.utils.clip_grad_norm_(parameters[2], 1)
    parameters[0].grad[0] = float("inf")
    yield raised(torch.nn.utils.clip_grad_norm_, parameters, 1, error_if_nonfinite=True)


SCHEDULES = (
    lambda lr, o: lr.LambdaLR(o, [lambda n: 0.9**n, lambda n: n / 5]),
    lambda lr, o: lr.MultiplicativeLR(o, lambda n: 1 / n),
    lambda lr, o: lr.StepLR(o, 3, 0.5),
    lambda lr, o: lr.MultiStepLR(o, [0, 2, 2, 5], 0.5),
    lambda lr, o: lr.ExponentialLR(o, 0.8),
    lambda lr, o: lr.ConstantLR(o, 0.25, 4),
    lambda lr, o: lr.LinearLR(o, 0.1, 0.9, 4),
    lambda lr, o: lr.PolynomialLR(o, 6, 2),
    lambda lr, o: lr.CosineAnnealingLR(o, 3, 0.01),
    lambda lr, o: lr.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    lambda lr, o: lr.OneCycleLR(o, [1, 2], 10),
    lambda lr, o: lr.OneCycleLR(
        o, 1, epochs=2, steps_per_epoch=5, anneal_strategy="linear", three_phase=True
    ),
    lambda lr, o: lr.SequentialLR(
        o, [lr.LinearLR(o, 0.1, 1, 3), lr.ConstantLR(o), lr.CosineAnnealingLR(o, 4)], [3, 5]
    ),
    lambda lr, o: lr.ChainedScheduler(
        [lr.ConstantLR(o, 0.5, 3), lr.CosineAnnealingLR(o, 9), lr.StepLR(o, 4)]
    ),
)


@probe
def schedules(torch):
    def start(schedule):
        groups = [{"params": torch.ones(1, requires_grad=True), "lr": rate} for rate in (0.1, 1.0)]
        optimizer = torch.optim.Adam(groups)
        return optimizer, schedule(torch.optim.lr_scheduler, optimizer)

    for schedule in SCHEDULES:
        (optimizer, scheduler), history = start(schedule), []
        for step in range(9):
            if step == 4:  # Resumes from a checkpoint.
                saved = optimizer.state_dict(), scheduler.state_dict()
                optimizer, scheduler = start(schedule)
                optimizer.load_state_dict(saved[0])
                scheduler.load_state_dict(saved[1])
            history.append([*scheduler.get_last_lr(), optimizer.param_groups[0]["betas"][0]])
            optimizer.step()
            scheduler.step()
        yield history
    optimizer, scheduler = start(lambda lr, o: lr.ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=0.005))
    yield [(scheduler.step(loss), scheduler.get_last_lr()) for loss in (3, 2, 2, 2, 2, 2, 2, 1, 1)]
    optimizer, scheduler = start(SCHEDULES[9])
    yield [(scheduler.step(epoch), scheduler.get_last_lr()) for epoch in (0.5, 2, 5.5, 7.25)]
    optimizer, scheduler = start(SCHEDULES[4])
    yield torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5, last_epoch=2).get_last_lr()


@probe
def compiled_modules(torch):
    net = tied_network(torch)
    fast = torch.compile(net, backend="eager")
    fast.note = 3
    fast.eval()
    yield list(fast.state_dict()), fast._orig_mod is net, net.note, net.training, fast.training, fast.scratch
    yield repr(fast), len(list(fast.parameters())), len(fast), bool(fast)


if __name__ == "__main__":
    import torch

    rows = (f'"{name}": [\n' + ",\n".join(map(json.dumps, results(name, torch))) + "]" for name in PROBES)
    ANSWERS.write_text("{" + ",\n".join(rows) + "}\n")
