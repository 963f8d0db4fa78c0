"""Linear algebra, special functions, complex tensors and distributions."""

import copy
import io
import math
import pickle

import mathematics
import numpy
import pytest

import rushlight as torch
from rushlight import distributions, linalg, nn, special
from rushlight.testing import assert_close

ANSWERS = mathematics.recorded()


@pytest.mark.parametrize("text", mathematics.load())
def test_same_as_pytorch(text):
    expected = ANSWERS[mathematics.checksum(text)]
    assert mathematics.differences(mathematics.outcome(torch, text), expected) == []
    assert mathematics.differences(mathematics.outcome(torch, text, torch.compile), expected) == []


def doubles(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


SMOOTH = {
    "inv": linalg.inv,
    "det": linalg.det,
    "slogdet": lambda a: linalg.slogdet(a)[1],
    "solve": lambda a: linalg.solve(a, a.mT.sin()),
    "cholesky": lambda a: linalg.cholesky(a @ a.mT),
    "lu": lambda a: linalg.lu(a[:2])[2],
    "qr": lambda a: linalg.qr(a[:2])[1],
    "svd": lambda a: linalg.svd(a[:2], False)[2].square(),
    "eigh": lambda a: linalg.eigh(a + a.mT)[1].square(),
    "eigvals": lambda a: linalg.eigvals(a).abs().sum(),
    "pinv": lambda a: linalg.pinv(a[:2]),
    "matrix_exp": linalg.matrix_exp,
    "rfft": lambda a: torch.fft.rfft(a).abs(),
    "complex": lambda a: (torch.view_as_complex(a[:, :2].contiguous()).exp() * 1j).sum(0).real,
    "special": lambda a: a.exp().lgamma() + a.tanh().erfinv() + special.log_ndtr(a) + special.i1e(a),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_second_derivatives_and_transforms(name):
    function, a, batch = SMOOTH[name], doubles(3, 3), doubles(2, 3, 3)
    assert torch.autograd.gradgradcheck(function, (a.clone().requires_grad_(),), atol=1e-4)
    assert_close(torch.vmap(function)(batch), torch.stack([function(each) for each in batch]))
    assert_close(torch.func.jacfwd(function)(a), torch.func.jacrev(function)(a))
    assert_close(torch.compile(function, fullgraph=True)(a), function(a))


def test_a_singular_determinant_has_its_cofactors_for_a_gradient():
    a = torch.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
    a.det().backward()
    assert_close(a.grad, torch.tensor([[4.0, -2.0], [-2.0, 1.0]]))


def test_a_failed_factorization_raises_when_a_compiled_call_ends():
    with pytest.raises(linalg.LinAlgError, match="leading minor of order 2"):
        torch.compile(lambda a: linalg.cholesky(a * 4), fullgraph=True)(torch.ones(2, 2))


@pytest.mark.parametrize("a", [torch.ones(50, 40), torch.eye(64).repeat(2, 2), torch.zeros(30, 30)])
def test_repeated_singular_values(a):
    u, values, vh = linalg.svd(a, full_matrices=False)
    assert_close(u * values @ vh, a)
    assert_close(u.T @ u, torch.eye(len(values)))
    assert_close(linalg.svdvals(a), values)


def test_special_functions_keep_their_relative_accuracy():
    x = torch.linspace(-5, 26, 200, dtype=torch.float64)
    exact = torch.tensor([math.erfc(each) for each in x.tolist()], dtype=torch.float64)
    assert_close(x.erfc(), exact, rtol=2e-13, atol=0)
    assert_close(special.ndtri(special.ndtr(-x[40:])), -x[40:], rtol=1e-13, atol=0)
    x = torch.logspace(-200, 200, 100, dtype=torch.float64)
    exact = torch.tensor([math.lgamma(each) for each in x.tolist()], dtype=torch.float64)
    assert_close(x.lgamma(), exact, rtol=1e-14, atol=0)


def test_a_long_transform_of_prime_length():
    x = doubles(100_003)
    assert_close(torch.fft.rfft(x), torch.from_numpy(numpy.fft.rfft(x.numpy())))


def test_rotary_embedding_is_one_plan():
    def rotate(x, turns):
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * turns.view(1, x.size(1), 1, -1)).flatten(3).type_as(x)

    x, angles = torch.randn(2, 5, 3, 8), torch.outer(torch.arange(5), torch.rand(4))
    turned = torch.compile(rotate, fullgraph=True)(x, torch.polar(torch.ones_like(angles), angles))
    cos, sin, even, odd = angles.cos()[:, None], angles.sin()[:, None], x[..., ::2], x[..., 1::2]
    assert_close(turned, torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(3))


def test_complex_views_share_memory():
    array = numpy.zeros((2, 2), numpy.complex64)
    z = torch.from_numpy(array)
    z[0], z[1, 0] = 1j, torch.tensor(2.0)
    z.imag[1] += 3
    z.T[1].mul_(numpy.complex64(2j))
    assert array.tolist() == z.tolist() == z.numpy().tolist() == [[1j, -2], [2 + 3j, -6]]
    assert (z.T.stride(), z[1].storage_offset(), z.numel(), len(z), z[0, 0].item()) == ((1, 2), 2, 4, 2, 1j)
    assert z.view(torch.float32).view(torch.complex64).data_ptr() == z.data_ptr()


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3, dtype=torch.cfloat))
        self.register_buffer("turn", torch.tensor(1j))


def saved_and_loaded(module):
    torch.save(module.state_dict(), file := io.BytesIO())
    fresh = Spectral()
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    return fresh


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded]
)
def test_complex_parameters_are_copied(duplicate):
    module = Spectral()
    module.weight.data *= 2j
    twin = duplicate(module).float()
    assert isinstance(twin.weight, nn.Parameter) and twin.weight.requires_grad
    assert (twin.weight.tolist(), twin.turn.item()) == ([2j] * 3, 1j)


@pytest.mark.parametrize("name", ["Adam", "SGD", "RMSprop"])
def test_complex_parameters_train_as_pairs(name):
    z, pairs = nn.Parameter(torch.tensor([1 + 2j, -1j])), nn.Parameter(torch.tensor([[1.0, 2], [0, -1]]))
    optimizer = getattr(torch.optim, name)(
        [z, pairs], lr=0.01, **({} if name == "Adam" else {"momentum": 0.9})
    )
    for _ in range(3):
        optimizer.zero_grad()
        (z.abs().pow(3).sum() + pairs.norm(dim=1).pow(3).sum()).backward()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
    assert_close(torch.view_as_real(z), pairs)


def test_transforms_keep_values_complex():
    z = torch.view_as_complex(doubles(3, 3, 2)).requires_grad_()
    assert_close(torch.vmap(lambda row: (row * row).sum())(z), (z * z).sum(1))
    assert_close(torch.func.jvp(torch.exp, (z,), (z,))[1], z * z.exp())
    assert torch.autograd.gradcheck(lambda z: (z * z.conj().sin(), z.abs()), (z,))
    assert not torch.autograd.gradcheck(lambda z: z * z.detach(), (z,), raise_exception=False)


def test_autocast_keeps_full_precision_for_these():
    x, z = torch.eye(3), torch.eye(3) * 1j
    with torch.autocast("cpu", torch.bfloat16):
        results = linalg.inv(x @ x), torch.fft.fft(x @ x), z @ z
    assert [result.dtype for result in results] == [torch.float32, torch.complex64, torch.complex64]


def test_a_custom_function_and_a_hook_see_complex_gradients():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 2 * ctx.saved_tensors[0].conj()

    z, seen = torch.tensor([1 + 2j], requires_grad=True), []
    z.register_hook(seen.append)
    Square.apply(z).imag.sum().backward()
    assert z.grad.tolist() == seen[0].tolist() == [4 + 2j]


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda z: z.sum().backward(), RuntimeError, "a loss must be real"),
        (lambda z: z.erf(), NotImplementedError, "erf: Rushlight does not support"),
        (lambda z: z < 1, NotImplementedError, "lt: Rushlight does not support"),
        (lambda z: torch.ones(3)[z], IndexError, "cannot be an index"),
        (lambda z: setattr(torch.ones(2), "data", z), RuntimeError, "cannot become complex"),
        (lambda z: torch.view_as_complex(torch.ones(2, 3).T), RuntimeError, "contiguous"),
    ],
)
def test_complex_values_are_never_misread(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(torch.ones(2, dtype=torch.cfloat, requires_grad=True))


def test_validation_does_not_split_a_compiled_call():
    @torch.compile(fullgraph=True)
    def act(x):
        normal, choice = distributions.Normal(x, x + 1), distributions.Categorical(logits=x * 2)
        return normal.log_prob(normal.rsample()).sum() + choice.log_prob(choice.sample()) + choice.entropy()

    assert act(torch.rand(3)).isfinite()
    with pytest.raises(ValueError, match="constraint"):
        act(torch.full((3,), -2.0))
    with pytest.raises(ValueError, match="the parameter scale must satisfy"):
        distributions.Normal(0, -1)


@pytest.mark.parametrize("shape", [0.05, 1.0, 7.0, 900.0])
def test_a_gamma_draw_moves_so_that_its_quantile_stays(shape):
    torch.manual_seed(0)
    a = torch.full((20,), shape, dtype=torch.float64, requires_grad=True)
    draws = distributions.Gamma(a, 1.0).rsample()
    draws.sum().backward()
    gradient, a, x, step = a.grad, a.detach(), draws.detach(), 1e-5 * shape**0.5
    slope = (special.gammainc(a + step, x) - special.gammainc(a - step, x)) / (2 * step)
    expected = -slope / distributions.Gamma(a, 1.0).log_prob(x).exp()
    assert_close(gradient, expected, rtol=1e-5, atol=0)


def test_an_exponential_family_derives_its_entropy():
    class Waiting(distributions.ExponentialFamily):
        _natural_params, _mean_carrier_measure = (-torch.tensor([0.5, 3.0]),), 0

        def _log_normalizer(self, x):
            return -(-x).log()

    assert_close(Waiting((2,)).entropy(), distributions.Exponential(torch.tensor([0.5, 3.0])).entropy())


def test_distributions_import_by_pytorchs_paths(python):
    code = "from torch.distributions.normal import Normal; from torch.distributions.kl import kl_divergence"
    done = python("-m", "rushlight", "-c", f"{code}; print(kl_divergence(Normal(0, 1), Normal(1, 1)))")
    assert done.stdout == "tensor(0.5000)\n", done.stderr


def test_a_real_input_gets_a_real_gradient_through_view_as_complex():
    x = torch.zeros(1, 2, requires_grad=True)
    (gradient,) = torch.autograd.grad(torch.view_as_complex(x), x, torch.tensor([3 + 4j]))
    assert gradient.tolist() == [[3, 4]]
