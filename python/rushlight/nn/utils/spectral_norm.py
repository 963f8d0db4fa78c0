"""A weight divided by its greatest singular value, which power iteration estimates."""

from __future__ import annotations

from typing import Any

from ..._grad_mode import no_grad
from ..._tensor import Tensor
from ..functional import normalize
from ._computed_weight import ComputedWeight


def output_dim(module: Any, dim: int | None) -> int:
    """The weight's dimension of outputs."""
    return int(getattr(module, "transposed", False) is True) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """A row for each output."""
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def random_directions(matrix: Tensor, eps: float) -> list[Tensor]:
    """The first guesses at the left and the right singular vector."""
    return [normalize(matrix.new_empty(size).normal_(), dim=0, eps=eps) for size in matrix.shape]


@no_grad()
def iterate(matrix: Tensor, left: Tensor, right: Tensor, count: int, eps: float) -> None:
    """Improves the singular vectors in place, `left` first."""
    for _ in range(count):
        left.copy_(normalize(matrix.mv(right), dim=0, eps=eps))
        right.copy_(normalize(matrix.t().mv(left), dim=0, eps=eps))


def divide_by_norm(weight: Tensor, matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """It saves copies of the vectors, which a second call before `backward` changes."""
    return weight / left.clone().dot(matrix.mv(right.clone()))


class SpectralNorm(ComputedWeight):
    """The hook that `spectral_norm` adds."""

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        if n_power_iterations <= 0:
            raise ValueError(
                f"spectral_norm: n_power_iterations must be positive, but is {n_power_iterations}"
            )
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Any, do_power_iteration: bool | None = None) -> Tensor:
        weight, left, right = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = as_matrix(weight, self.dim)
        if module.training if do_power_iteration is None else do_power_iteration:
            iterate(matrix.t(), right, left, self.n_power_iterations, self.eps)
        return divide_by_norm(weight, matrix, left, right)


class SpectralNormStateDictHook:
    """Marks a state dict as holding `_v`, without which mark PyTorch takes it for its oldest format."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Any, state_dict: Any, prefix: str, local_metadata: dict[str, Any]) -> None:
        local_metadata.setdefault("spectral_norm", {})[self.fn.name + ".version"] = 1


class SpectralNormLoadStateDictPreHook:
    """Modules that PyTorch pickled hold one of these, which reads its oldest format. Here it refuses that."""

    fn: SpectralNorm

    def __call__(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        key = prefix + self.fn.name
        if key in state_dict and key + "_v" not in state_dict and key + "_u" in state_dict:
            raise NotImplementedError(f"spectral_norm: {key} was saved without {key}_v, before PyTorch 1.0")


def spectral_norm(
    module: Any, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Any:
    """Makes a weight `name_orig` divided by its spectral norm. Each call in training refines the norm."""
    hook = SpectralNorm(name, n_power_iterations, output_dim(module, dim), eps)
    weight = hook._take_weight(module)
    module.register_parameter(name + "_orig", weight)
    setattr(module, name, weight.data)  # Initialisers that run later still reach it.
    for suffix, vector in zip(("_u", "_v"), random_directions(as_matrix(weight.data, hook.dim), eps)):
        module.register_buffer(name + suffix, vector)
    module.register_state_dict_post_hook(SpectralNormStateDictHook(hook))
    return module


def remove_spectral_norm(module: Any, name: str = "weight") -> Any:
    """Makes the weight an ordinary parameter again, with its present value."""
    hook = SpectralNorm._take_hook(module, name)
    hook._freeze(module, hook.compute_weight(module, False), "_orig", "_u", "_v")
    for key in [key for key, each in module._state_dict_hooks.items() if getattr(each, "fn", None) is hook]:
        del module._state_dict_hooks[key]
    return module
