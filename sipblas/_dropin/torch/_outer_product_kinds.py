"""Each model's outer product mean, as a kind for the drop-in."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from sipblas._dropin.torch._kind import FLOATS, Kind
from sipblas._dropin.torch._outer_product_operator import COUNT_EPS, NORM_EPS, formula, operator
from sipblas._models import OUTER_PRODUCTS
from sipblas._models._model import OuterProduct


def _update(mean: Callable[..., Any], act: Any, mask: Any) -> Any:
    return mean(act, mask)


def _added(mean: Callable[..., Any], act: Any, mask: Any, pairs: Any) -> Any:
    return mean(act, mask).add_(pairs)


def _added_in_place(mean: Callable[..., Any], act: Any, mask: Any, pairs: list[Any]) -> list[Any]:
    pairs[0] += mean(act, mask)
    return pairs


def _fits(weights: Sequence[Any], act: Any, mask: Any, pairs: Any = None) -> bool:
    """Models broadcast a mask in different ways, so it must have its full shape."""
    left_w, _, outer_w, *_ = weights
    if left_w is None or outer_w is None or not isinstance(act, torch.Tensor):
        return False
    if act.dtype not in FLOATS or act.dim() < 3 or act.shape[-1:] != left_w.shape[1:]:
        return False
    if mask is not None and (getattr(mask, "shape", None) != act.shape[:-1] or mask.is_complex()):
        return False
    result = (*act.shape[:-3], act.shape[-2], act.shape[-2], outer_w.shape[0])
    return pairs is None or (pairs[0] if isinstance(pairs, list) else pairs).shape == result


def _short(rank: int) -> tuple[int, ...]:
    return (*(2,) * (rank - 3), 7, 6)


def _sample(
    count: int, generator: torch.Generator, weights: Sequence[Any], lengths: tuple[int, ...]
) -> tuple[torch.Tensor, ...]:
    left_w, _, outer_w, *_ = weights
    *batch, n_seq, n_res = lengths
    act = torch.randn(*batch, n_seq, n_res, left_w.shape[1], generator=generator)
    # The layer norm's epsilon shows only where the variance is as small.
    act *= torch.logspace(1, -3, n_seq)[:, None, None]
    mask = 2 * torch.rand(act.shape[:-1], generator=generator)
    # A hidden sequence, a hidden residue, and a residue whose counts are below 1.
    mask[..., 3:4, :] = mask[..., 2:3] = 0
    mask[..., 1:2] /= 16
    pairs = torch.randn(*batch, n_res, n_res, len(outer_w), generator=generator)
    return (act, mask, pairs)[:count]


def _kind(name: str, family: OuterProduct) -> Kind:
    methods: dict[str, Callable[..., Any]] = {"forward": _update}
    if family.adds:
        methods = {"forward": _added, "inplace": _added_in_place}
    count, variant = 2 + family.adds, family.variant
    linears = family.left, family.right, family.output
    steps = {f"native_layer_norm({NORM_EPS:g})"}
    constants = {f"{family.norm}.eps": NORM_EPS}
    if variant == "boltz":
        steps |= {"clamp(1)", "clamp_min(1)"}
    else:
        constants["eps"] = COUNT_EPS
    return Kind(
        name=name,
        weights=(
            *(f"{child}.{key}" for key in ("weight", "bias") for child in linears),
            *(f"{family.norm}.{key}" for key in ("weight", "bias")),
        ),
        methods=methods,
        operand_count=count,
        formula=partial(formula, variant),
        operator=partial(operator, variant),
        fits=_fits,
        short=_short,
        sample=partial(_sample, count),
        steps=frozenset(steps),
        constants=constants,
    )


OUTER_PRODUCT_MEANS = tuple(_kind(name, family) for name, family in OUTER_PRODUCTS.items())
