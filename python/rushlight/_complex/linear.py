"""Operators that are linear in some arguments, so that the real operator can serve each part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._tensor import Tensor
from .functions import complex_result_type, joined
from .parts import FORMS, form_of, require_dtype, split

_ops = _C.operators
_MOST_EINSUM_OPERANDS = 8  # Each doubles the number of real products.

# The leading parameters of each. Those that hold values, not places or settings, have a star.
_PARTWISE = {
    "*input": "sum mean cumsum nansum flip roll repeat tile tril triu diag diag_embed trace gather "
    "index_select take take_along_dim _repeat_each",
    "*tensors": "cat concat concatenate stack",
    "condition *input *other": "where",
    "*input mask *value": "masked_fill",
    "*input mask *source": "masked_scatter",
    "*input dim index *src *value": "scatter scatter_add",
    "*input dim index *source": "index_add index_copy",
    "*input dim index *value": "index_fill",
    "*input pad mode *value": "pad",
}


def _partwise(name: str, parameters: Sequence[str]) -> Callable[..., Tensor]:
    """The form of an operator that only moves and adds elements."""
    starred = {key for place, word in enumerate(parameters) if word[0] == "*" for key in (place, word[1:])}

    def form(*args: Any, **kwargs: Any) -> Tensor:
        if kwargs.get("reduce") not in (None, "add") or isinstance(kwargs.get("alpha"), complex):
            raise NotImplementedError(f"{name}: Rushlight cannot multiply complex values here")
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        values = {key: given[key] for key in starred if given.get(key) is not None}
        operands = [item for value in values.values() for item in (value if name in _JOINS else [value])]
        wanted = given.pop("dtype", None)
        if wanted is not None and not wanted.is_complex:
            return _ops[name](args[0].to(wanted), *args[1:], **kwargs)
        if name not in (*_JOINS, "where") and wanted is None and args and not args[0].is_complex():
            raise RuntimeError(f"{name}: a complex value cannot be stored in a tensor of {args[0].dtype}")
        kind = wanted or (args[0].dtype if args and name not in (*_JOINS, "where") else None)
        kind = kind or complex_result_type(*operands)
        halves = {
            key: list(zip(*(split(item, kind) for item in value))) if name in _JOINS else split(value, kind)
            for key, value in values.items()
        }

        def part(which: int) -> Tensor:
            chosen = {**given, **{key: pair[which] for key, pair in halves.items()}}
            result = _ops[name](*[chosen.pop(place) for place in range(len(args))], **chosen)
            return result._to_dtype(kind.to_real())

        return joined(part(0), part(1))

    return form


_JOINS = _PARTWISE["*tensors"].split()
FORMS.update(
    {name: _partwise(name, words.split()) for words, names in _PARTWISE.items() for name in names.split()}
)


def _multiplied(name: str, product: Callable[..., Tensor], factors: Sequence[Tensor]) -> Tensor:
    """Expands a product that is linear in each factor."""
    require_dtype(name, *factors)

    def expand(chosen: tuple[Tensor, ...]) -> tuple[Tensor, Tensor | None]:
        if len(chosen) == len(factors):
            return product(*chosen), None
        factor = factors[len(chosen)]
        (a, b), (c, d) = expand((*chosen, factor.real)), expand((*chosen, factor.imag))
        return (a, c) if b is None or d is None else (a - d, b + c)

    real, imaginary = expand(())
    return joined(real, real if imaginary is None else imaginary)


def _bilinear(name: str, promotes: bool = False) -> Callable[..., Tensor]:
    def form(*args: Tensor, **kwargs: Tensor) -> Tensor:
        factors = [*args, *([kwargs.pop("input")] if "input" in kwargs else []), *kwargs.values()]
        if promotes:
            factors = [factor.to(complex_result_type(*factors)) for factor in factors]
        return _multiplied(name, _ops[name], factors)

    return form


FORMS.update({name: _bilinear(name) for name in ("matmul", "mm", "bmm", "mv", "dot")})
FORMS.update({name: _bilinear(name, promotes=True) for name in ("outer", "kron")})


@form_of("_einsum")
def _einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    if len(operands) > _MOST_EINSUM_OPERANDS:
        raise NotImplementedError(f"einsum: at most {_MOST_EINSUM_OPERANDS} operands may be complex")
    factors = [operand.to(complex_result_type(*operands)) for operand in operands]
    return _multiplied("einsum", lambda *parts: _ops["_einsum"](equation, parts), factors)


def _added_product(product: str) -> Callable[..., Tensor]:
    def form(input: Tensor, *args: Tensor, beta: Any = 1, alpha: Any = 1, **kwargs: Tensor) -> Tensor:
        result = alpha * _ops[product](*args, *(kwargs[key] for key in sorted(kwargs)))
        require_dtype(f"add{product}", result, input)
        return result if beta == 0 else result + beta * input.expand(result.shape)

    return form


FORMS.update(addmm=_added_product("mm"), baddbmm=_added_product("bmm"), addmv=_added_product("mv"))


def _layer(name: str) -> Callable[..., Tensor]:
    def form(input: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any) -> Tensor:
        require_dtype(name, input, weight, bias)
        result = _multiplied(name, lambda x, w: _ops[name](x, w, None, *args, **kwargs), (input, weight))
        if bias is None:
            return result
        return result + (bias if name == "linear" else bias.view(-1, *[1] * (weight.ndim - 2)))

    return form


_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
FORMS.update({name: _layer(name) for name in ("linear", *_CONVOLUTIONS)})
