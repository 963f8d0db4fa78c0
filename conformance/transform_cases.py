"""Prints, as JSON, what function transforms, autocast and checkpoints give. It runs on either framework."""

import contextlib
import json
import warnings

import torch
import torch.autograd.functional
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import nn
from torch.autograd import forward_ad
from torch.func import functional_call, grad, grad_and_value, stack_module_state, vmap
from torch.utils._pytree import tree_leaves

r = torch.randn
# The cases also use these.
jacrev, jacfwd, hessian = torch.func.jacrev, torch.func.jacfwd, torch.func.hessian
jvp, vjp = torch.func.jvp, torch.func.vjp
checkpoint = torch.utils.checkpoint.checkpoint
checkpoint_sequential = torch.utils.checkpoint.checkpoint_sequential


def per_sample(model, *shape):
    parameters = {name: p.detach() for name, p in model.named_parameters()}

    def loss(parameters, x):
        return tree_leaves(functional_call(model, parameters, x[None]))[0].sin().sum()

    return vmap(grad_and_value(loss), (None, 0))(parameters, r(*shape))


def ensemble(make, *shape):
    models, x = [make() for _ in range(3)], r(*shape)
    parameters, buffers = stack_module_state(models)
    results = vmap(lambda *state: functional_call(models[0], state, x))(parameters, buffers)
    results.sin().sum().backward()
    return results, buffers, [p.grad for p in parameters.values()]


def adapted(weight, x):
    """One step of learning inside the function that is differentiated."""
    step = grad(lambda w: (x @ w).tanh().square().sum())(weight)
    return (x @ (weight - 0.1 * step)).square().sum()


def dual(function, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(x, r(x.shape)))))


def trained(forward, dtype):
    model = nn.Sequential(nn.Linear(6, 6), nn.LayerNorm(6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 3))
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.05), torch.amp.GradScaler("cpu", 2.0**20)
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype or torch.bfloat16, enabled=dtype is not None):
            loss = F.cross_entropy(forward(model, r(16, 6, requires_grad=True)), torch.randint(3, (16,)))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return [each.to(dtype or each.dtype) for each in model.state_dict().values()], scaler.get_scale()


def attend(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


TRANSFORMS = """
per_sample(nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.AvgPool2d(2)), 3, 2, 8, 8)
per_sample(nn.Sequential(nn.ConvTranspose2d(2, 4, 3, 2, groups=2), nn.Conv2d(4, 2, 1)), 3, 2, 4, 4)
per_sample(nn.Conv3d(2, 3, 2), 3, 2, 3, 3, 3)
per_sample(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), 3, 5, 8)
per_sample(nn.InstanceNorm1d(3, affine=True), 2, 3, 5)
ensemble(lambda: nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.Linear(4, 2)), 5, 2, 6)
vmap(grad(lambda w, i: F.embedding(i, w).square().sum()), (None, 0))(r(5, 3), torch.randint(5, (4, 6)))
vmap(vmap(attend, (0, None, None)), (None, 0, 0))(r(2, 2, 4, 8), r(3, 2, 4, 8), r(3, 2, 4, 8))
vmap(grad(lambda *a: attend(*a).sin().sum(), (0, 1, 2)))(r(3, 2, 4, 8), r(3, 2, 4, 8), r(3, 2, 4, 8))
vmap(vmap(F.conv2d, (None, 0)), (0, None))(r(2, 1, 2, 4, 4), r(3, 2, 2, 3, 3))
jacrev(F.conv2d, (0, 1))(r(1, 2, 3, 3), r(2, 2, 2, 2))
jacfwd(F.conv2d, (0, 1))(r(1, 2, 3, 3), r(2, 2, 2, 2))
jacfwd(lambda x: F.layer_norm(x, (3,)).softmax(0).cumsum(1))(r(2, 3))
jacfwd(lambda x: attend(x, x, x))(r(2, 3))
hessian(lambda x, w: F.cross_entropy(x @ w, torch.tensor([0, 1])), (0, 1))(r(2, 3), r(3, 2))
jacfwd(jacfwd(jacrev(lambda x: x.prod().sin())))(r(2))
grad(lambda w, xs: vmap(adapted, (None, 0))(w, xs).mean())(r(3, 2), r(4, 5, 3))
jvp(grad(lambda x: x.sort().values.diff().pow(3).sum()), (r(5),), (r(5),))
vmap(vjp(lambda x: x.topk(2).values, r(5))[1])(r(3, 2))
vmap(torch.linalg.solve, (None, 0))(r(3, 3) + 3 * torch.eye(3), r(4, 3))
vmap(grad(lambda a: torch.linalg.cholesky(a @ a.T + torch.eye(3)).sum()))(r(4, 3, 3))
vmap(torch.linalg.inv)(r(4, 3, 3) + 3 * torch.eye(3))
vmap(jacrev(torch.linalg.svdvals))(r(2, 3, 2))
hessian(torch.linalg.det)(r(2, 2))
jacfwd(lambda a: torch.linalg.eigvalsh(a + a.T))(r(3, 3))
vmap(lambda x: torch.fft.rfft(x).abs())(r(3, 8))
vmap(lambda z: (z * z.conj()).real)(torch.complex(r(3, 2), r(3, 2)))
torch.view_as_real(grad(lambda z: (z * z).abs().sum())(torch.complex(r(2), r(2))))
torch.view_as_real(jvp(torch.exp, (torch.complex(r(2), r(2)),), (torch.complex(r(2), r(2)),))[1])
vmap(grad(lambda x: torch.fft.irfft(torch.fft.rfft(x) ** 2).sin().sum()))(r(3, 8))
vmap(lambda x: torch.distributions.Categorical(logits=x, validate_args=False).entropy())(r(3, 4))
vmap(lambda x: torch.distributions.Normal(x, 2.0).log_prob(x * x))(r(3, 2))
vmap(lambda x: x + torch.rand(2), randomness="different")(r(3, 2))
vmap(lambda x: x + torch.rand(2), randomness="same")(r(3, 2))
vmap(lambda x: x.clone().t_().unsqueeze_(0).mul_(2))(r(3, 2, 4))
vmap(lambda i: F.one_hot(i, 4))(torch.randint(4, (3, 2)))
torch.autograd.functional.hessian(lambda a, b: (a * b).sin().sum(), (r(2), r(2)))
torch.autograd.functional.jacobian(lambda a: (a.exp(), a.sum()), r(2, 2), vectorize=True)
torch.autograd.functional.hvp(lambda a: a.cumprod(0).sum(), r(3), r(3))
dual(lambda x: F.gelu(x).mean(0), r(2, 3))
trained(lambda model, x: model(x), torch.float16)
trained(lambda model, x: checkpoint(model, x, use_reentrant=False), None)
trained(lambda model, x: checkpoint_sequential(model, 2, x, use_reentrant=True), None)
"""

# Only dtypes are compared. `f` is float32 and `b` bfloat16, both positive definite; `t` holds labels.
UNDER_AUTOCAST = """
f @ f; f.mm(f); f.addmm(f, f); f[None].bmm(f[None]); f.addbmm(f[None], f[None]); f.mv(f[0]); f[0].dot(f[0])
torch.einsum("ij,jk", f, f); torch.einsum("ij->i", f); torch.tensordot(f, f, 1); torch.inner(f, f); f.kron(f)
F.linear(b, f); F.conv1d(f, f[..., None]); F.prelu(f, f[0]); attend(f, f, f); F.embedding(t, f)
F.conv3d(f.view(1, 4, 2, 2), f.view(2, 1, 2, 2, 2)); F.conv_transpose2d(f[None], f[None, None])
F.cross_entropy(b, t); F.nll_loss(b, t); F.mse_loss(b, f); F.l1_loss(b, b); F.kl_div(b, b); F.huber_loss(b, b)
F.smooth_l1_loss(b, b); F.binary_cross_entropy_with_logits(b, b); F.soft_margin_loss(b, b)
F.poisson_nll_loss(b, b); F.hinge_embedding_loss(b, b); F.margin_ranking_loss(b, b, b)
F.multi_margin_loss(b, t)
F.cosine_embedding_loss(b, b, b[0]); F.triplet_margin_loss(b, b, b); F.multilabel_margin_loss(b[0], t)
F.ctc_loss(b[:, None], t[None, 1:3], [4], [2]); F.grid_sample(b[None, None], b.view(1, 2, 4, 2))
F.avg_pool3d(b.view(1, 4, 2, 2), 2); F.max_pool3d(b.view(1, 4, 2, 2), 2); F.max_pool2d(b[None], 2)
F.adaptive_avg_pool3d(b.view(1, 4, 2, 2), 2); F.adaptive_max_pool3d(b.view(1, 4, 2, 2), 2)
F.pad(b, (1, 1), "reflect"); F.pad(b, (1, 1)); F.softmax(b, 1); F.layer_norm(b, (4,), f[0], f[0])
F.group_norm(b, 2, f[0], f[0]); F.rms_norm(b, (4,), f[0]); F.batch_norm(b, f[0] + 0, f[0].abs(), f[0], f[0])
torch.cat([b, f]); b.sum(); b.prod(); b.trace(); b.quantile(0.5); torch.cdist(b, b); f.index_copy(0, t, b)
torch.linalg.inv(b); torch.linalg.cholesky(b); torch.linalg.solve(b, b); torch.linalg.svd(b)
torch.linalg.qr(b)
torch.linalg.eigh(b); torch.linalg.eigvalsh(b); torch.linalg.svdvals(b); torch.linalg.lstsq(b, b)[0]
torch.inverse(b); torch.pinverse(b); torch.cholesky_solve(b, b); torch.svd(b); torch.pinverse(f)
torch.linalg.inv(f); torch.linalg.solve(f, f); torch.linalg.det(f); torch.linalg.matrix_power(f, 2)
torch.fft.rfft(b); torch.fft.fft(f); torch.fft.fft2(b); torch.polar(b, b); f.cfloat() @ f.cfloat()
nn.MultiheadAttention(4, 2)(f, f, f)[0]; nn.GRU(4, 4)(f)[0]
nn.TransformerEncoderLayer(4, 2, 8)(f); nn.LSTMCell(4, 4)(f); F.bilinear(f, f, f[None])
"""


def described(value, with_elements):
    if not isinstance(value, torch.Tensor):
        return ["number", [], [value]]
    elements = value.detach().flatten().tolist() if with_elements else []
    return [str(value.dtype).split(".")[-1], list(value.shape), elements]


def outcome(text, is_cast):
    torch.manual_seed(0)
    f = torch.eye(4) + 0.25
    try:
        with torch.autocast("cpu") if is_cast else contextlib.nullcontext():
            result = eval(text, {**globals(), "f": f, "b": f.bfloat16(), "t": torch.arange(4)})
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return [described(each, not is_cast) for each in tree_leaves(result)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    casts = UNDER_AUTOCAST.strip().replace("\n", "; ").split("; ")
    results = {text: outcome(text, False) for text in TRANSFORMS.strip().splitlines()}
    print(json.dumps(results | {f"autocast: {text}": outcome(text, True) for text in casts}))
