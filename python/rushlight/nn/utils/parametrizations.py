"""Ready-made parametrizations."""

from __future__ import annotations

import functools
from typing import Any

from ... import _C, linalg
from ..._creation import eye
from ..._dtypes import finfo
from ..._tensor import Tensor
from ..functional import pad
from ..init import _orthonormal_columns
from ..modules.module import Module
from .parametrize import register_parametrization
from .spectral_norm import as_matrix, divide_by_norm, iterate, output_dim, random_directions
from .weight_norm import _weight_norm, norm_except_dim

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _weight_norm(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except_dim(weight, 2, self.dim), weight


def _rename_old_keys(name: str, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
    for index, key in enumerate((f"{prefix}{name}_g", f"{prefix}{name}_v")):
        if key in state_dict:
            state_dict[f"{prefix}parametrizations.{name}.original{index}"] = state_dict.pop(key)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Computes a weight from its length along `dim` and its direction. It also loads `_g` and `_v` keys."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_old_keys, name))
    return module


class _SpectralNorm(Module):
    _FIRST_ITERATIONS = 15

    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(
                f"spectral_norm: n_power_iterations must be positive, but is {n_power_iterations}"
            )
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = as_matrix(weight.detach(), dim)
            for name, vector in zip(("_u", "_v"), random_directions(matrix, eps)):
                self.register_buffer(name, vector)
            iterate(matrix, self._u, self._v, self._FIRST_ITERATIONS, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return weight / weight.norm().clamp(min=self.eps)
        matrix = as_matrix(weight, self.dim)
        if self.training:
            iterate(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return divide_by_norm(weight, matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Module:
    """Divides a weight by its spectral norm. Each read in training improves the estimate."""
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"spectral_norm: {type(module).__name__} has no parameter or buffer {name!r}")
    return register_parametrization(
        module, name, _SpectralNorm(weight, n_power_iterations, output_dim(module, dim), eps)
    )


def _identity_like(matrix: Tensor) -> Tensor:
    return eye(*matrix.shape[-2:], dtype=matrix.dtype, device=matrix.device)


class _Orthogonal(Module):
    """`base` times an orthogonal matrix that the parameter's lower triangle chooses."""

    def __init__(self, orthogonal_map: str) -> None:
        super().__init__()
        self.orthogonal_map = orthogonal_map
        self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        rows, columns = X.shape[-2:]
        if rows < columns:
            return self.forward(X.mT).mT
        if self.orthogonal_map == "householder":
            below = X.tril(-1)
            reflected = linalg.householder_product(below, 2 / (1 + below.square().sum(-2)))
            return self.base @ (reflected * X.diagonal(0, -2, -1).int().unsqueeze(-2))
        lower = pad(X.tril(), (0, rows - columns))
        skew, identity = lower - lower.mT, _identity_like(lower)
        if self.orthogonal_map == "cayley":
            return self.base @ linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]
        return self.base @ linalg.matrix_exp(skew)[..., :columns]

    def right_inverse(self, Q: Tensor) -> Tensor:
        rows, columns = Q.shape[-2:]
        if rows < columns:
            return self.right_inverse(Q.mT).mT
        if rows > columns:
            self.base = _orthonormal_columns(
                _C.operators["cat"]([Q, Q.new_empty((*Q.shape[:-1], rows - columns)).normal_()], -1)
            )
        else:
            error = (Q.mT @ Q - _identity_like(Q)).abs().max()
            self.base = Q.clone() if error <= 10 * rows * finfo(Q.dtype).eps else _orthonormal_columns(Q)
        return -_identity_like(Q).expand(Q.shape).contiguous()


def orthogonal(
    module: Module,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> Module:
    """Keeps a weight's rows or columns orthonormal, by 'matrix_exp', 'cayley' or 'householder'."""
    if not isinstance(weight := getattr(module, name, None), Tensor) or weight.ndim < 2:
        raise ValueError(
            f"orthogonal: {name!r} of {type(module).__name__} is not a matrix or a batch of them"
        )
    if orthogonal_map not in (None, "matrix_exp", "cayley", "householder"):
        raise ValueError(f"orthogonal: no map is called {orthogonal_map!r}")
    if not use_trivialization:
        raise NotImplementedError("orthogonal: Rushlight does not support use_trivialization=False")
    default = "matrix_exp" if weight.size(-2) == weight.size(-1) else "householder"
    return register_parametrization(module, name, _Orthogonal(orthogonal_map or default), unsafe=True)
