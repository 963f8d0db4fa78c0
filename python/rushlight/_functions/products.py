"""Products and distances that follow from the matrix product and the norm."""

from __future__ import annotations

from functools import reduce
from typing import Any

from .._dtypes import bool_, float32
from .._shapes import Size
from .._tensor import Tensor
from .support import (
    deliver,
    method,
    method_and_in_place,
    ops,
    require_rank,
    require_tensors,
    summary,
    unpacked,
    wrap_dim,
)

__all__ = [
    "addbmm",
    "addmv",
    "addr",
    "chain_matmul",
    "corrcoef",
    "cov",
    "dist",
    "einsum",
    "inner",
    "kron",
    "rsub",
    "tensordot",
    "vander",
    "vdot",
]


def _conjugate(tensor: Tensor) -> Tensor:
    return tensor.conj() if tensor.is_complex() else tensor


def _numbered_equation(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Reads `a, [0, 1], b, [1, 2], [0, 2]`, in which the last list is optional."""
    letters: dict[Any, str] = dict(enumerate("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"))
    letters[...] = "..."

    def spelled(labels: Any) -> str:
        if not isinstance(labels, (tuple, list)) or not all(label in letters for label in labels):
            raise ValueError(f"einsum: expected a list of labels from 0 to 51 or ..., not {labels!r}")
        return "".join(letters[label] for label in labels)

    equation = ",".join(map(spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{equation}->{spelled(arguments[-1])}", arguments[:-1:2]
    return equation, arguments[::2]


def einsum(equation: Any, *operands: Any) -> Tensor:
    """Multiplies the operands and sums over the labels that the result lacks, as in `'bij,bjk->bik'`.

    Instead of an equation, a list of numbers may follow each operand.
    """
    if isinstance(equation, Tensor):
        equation, operands = _numbered_equation((equation, *operands))
    return ops["_einsum"](equation, unpacked("einsum", operands))


def rsub(input: Tensor, other: Any, *, alpha: Any = None) -> Tensor:
    """other - alpha * input."""
    require_tensors("rsub", input)
    return ops["sub"](other, input) if alpha is None else ops["sub"](other, input, alpha=alpha)


@method
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The norm of order `p` of the difference."""
    return ops["sub"](input, other).norm(p)


@method
def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors, with the first conjugated."""
    require_tensors("vdot", input, other)
    return ops["dot"](_conjugate(input), other, out=out)


@method_and_in_place
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """beta * input + alpha * (mat @ vec)."""
    require_tensors("addmv", input)
    require_rank("addmv", "vec", vec, 1)
    column = ops["addmm"](input.unsqueeze(-1), mat, vec.unsqueeze(1), beta=beta, alpha=alpha)
    return deliver("addmv", column.squeeze(1), out)


@method_and_in_place
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """beta * input + alpha * (batch1 @ batch2).sum(0)."""
    require_rank("addbmm", "batch1", batch1, 3)
    require_rank("addbmm", "batch2", batch2, 3)
    if batch1.size(0) != batch2.size(0) or batch1.size(2) != batch2.size(1):
        raise RuntimeError(f"addbmm: cannot multiply {list(batch1.shape)} by {list(batch2.shape)}")
    left, right = batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1)
    return ops["addmm"](input, left, right, beta=beta, alpha=alpha, out=out)


@method_and_in_place
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""
    require_tensors("addr", input, vec1, vec2)
    dtype = ops["cat"]([x.new_empty(0) for x in (input, vec1, vec2)]).dtype  # Complex dtypes promote too.
    if not (dtype.is_floating_point or dtype.is_complex) and float in (type(beta), type(alpha)):
        raise RuntimeError(f"addr: beta and alpha must be integers for {dtype} tensors")
    wide = float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype
    result = ops["outer"](vec1.to(wide), vec2.to(wide)) * alpha
    input = input.to(wide).expand(result.shape)
    # A zero beta ignores the input, even its NaNs.
    result = result + input.where(input.new_full((), beta != 0, dtype=bool_), False) * beta
    return deliver("addr", result.to(dtype), out)


def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The product of matrices."""
    if not matrices:
        raise RuntimeError("chain_matmul: needs at least one matrix")
    first, *others = unpacked("chain_matmul", matrices)
    return deliver("chain_matmul", reduce(ops["mm"], others, first.clone()), out)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Sums products over two lists of dimensions, or over the last `dims` of `a` and the first of `b`."""
    require_tensors("tensordot", a, b)
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, (tuple, list)):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: dims must be from 0 to {min(a.ndim, b.ndim)}, but is {dims}")
        dims = range(-dims, 0), range(dims)
    if len(dims) != 2 or len(dims[0]) != len(dims[1]):
        raise RuntimeError(f"tensordot: dims must be two lists of one length, not {dims}")
    in_a, in_b = ([wrap_dim("tensordot", dim, x.ndim) for dim in listed] for x, listed in zip((a, b), dims))
    for first, second in zip(in_a, in_b):
        if a.size(first) == b.size(second):
            continue
        if a.size(first) != 1 and b.size(second) != 1:
            raise RuntimeError(
                f"tensordot: dimension {first} of {list(a.shape)} and {second} of {list(b.shape)} differ"
            )
        a, b = a.sum(first, keepdim=True, dtype=a.dtype), b.sum(second, keepdim=True, dtype=b.dtype)
    left = a.movedim(in_a, list(range(-len(in_a), 0)))
    right = b.movedim(in_b, list(range(len(in_b))))
    rows, inner, columns = (
        left.shape[: a.ndim - len(in_a)],
        right.shape[: len(in_b)],
        right.shape[len(in_b) :],
    )
    product = left.reshape(rows.numel(), inner.numel()).mm(right.reshape(inner.numel(), columns.numel()))
    return deliver("tensordot", product.view(rows + columns), out)


@method
def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Sums products over the last dimension of each."""
    require_tensors("inner", input, other)
    if input.ndim == 0 or other.ndim == 0:
        return ops["mul"](input, other, out=out)
    if input.size(-1) != other.size(-1):
        raise RuntimeError(f"inner: the last sizes of {list(input.shape)} and {list(other.shape)} differ")
    return tensordot(input, other, ([-1], [-1]), out)


@method
def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a block `x * other` for each element `x` of `input`."""
    require_tensors("kron", input, other)
    rank = max(input.ndim, other.ndim)
    outer, block = ((1,) * (rank - x.ndim) + tuple(x.shape) for x in (input, other))
    spread = input.reshape([n for size in outer for n in (size, 1)])
    product = spread * other.reshape([n for size in block for n in (1, size)])
    return deliver("kron", product.reshape(Size(m * n for m, n in zip(outer, block))), out)


def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The powers of a vector from `N - 1` down to 0, as columns."""
    require_rank("vander", "x", x, 1)
    count = x.size(0) if N is None else N
    if count < 0:
        raise RuntimeError(f"vander: N must not be negative, but is {count}")
    powers = ops["pad"](x.unsqueeze(1).expand(-1, count), (1, 0), value=1)[:, :count].cumprod(1)
    return powers if increasing else powers.flip(1)


def _observation_weights(name: str, weights: Tensor, count: int, is_whole: bool) -> Tensor:
    if weights.ndim > 1 or weights.numel() != count or weights.is_floating_point() == is_whole:
        kind = "integers" if is_whole else "floats"
        raise RuntimeError(f"cov: {name} must be {count} {kind}, but is {summary(weights)}")
    if (weights < 0).any():
        raise RuntimeError(f"cov: {name} must not be negative")
    return weights


@method
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariance matrix of the rows. `fweights` repeat the columns, and `aweights` weigh them."""
    require_tensors("cov", input)
    if input.ndim > 2 or input.dtype is bool_:
        raise RuntimeError(f"cov: input must be a matrix or a vector of numbers, but is {summary(input)}")
    rows = input if input.ndim == 2 else input.reshape(1, input.numel())
    count = rows.size(1)
    weights = rows.new_ones(count, dtype=bool_)
    if fweights is not None:
        weights = weights * _observation_weights("fweights", fweights, count, True)
    if aweights is not None:
        weights = weights * _observation_weights("aweights", aweights, count, False)
    total = weights.sum()
    if (fweights is not None or aweights is not None) and count and total == 0:
        raise RuntimeError("cov: the weights add up to zero")
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    return (centred.mm(_conjugate((centred * weights).t())) / (total - lost).clamp(min=0)).squeeze()


@method
def corrcoef(input: Tensor) -> Tensor:
    """The matrix of correlations between the rows."""
    covariance = cov(input)
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = covariance.diagonal().sqrt()
    scaled = covariance / deviations.unsqueeze(1) / deviations
    return scaled if scaled.is_complex() else scaled.clamp(-1, 1)
