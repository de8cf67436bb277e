"""The layer as a PyTorch operator, `sipblas::outer_product_mean`, which graphs can hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from sipblas._blocks.outer_product._layer import evaluate
from sipblas._blocks.outer_product._weights import Weights
from sipblas._dropin.torch._follow import follow
from sipblas._dropin.torch._gradients import gradients

# The order in which the operator takes its weights.
WEIGHTS = (
    "left_w",
    "right_w",
    "outer_w",
    "left_b",
    "right_b",
    "outer_b",
    "norm_scale",
    "norm_offset",
)
NORM_EPS, COUNT_EPS = 1e-5, 1e-3

# Saved graphs hold this name and schema. An argument can be added only last, with a default.
_NAME = "sipblas::outer_product_mean"
torch.library.define(
    _NAME,
    "(Tensor act, Tensor? mask, Tensor left_w, Tensor right_w, Tensor outer_w, Tensor? left_b, "
    "Tensor? right_b, Tensor? outer_b, Tensor? norm_scale, Tensor? norm_offset, "
    "str variant, ScalarType? dtype, bool autocast) -> Tensor",
)


def operator(
    variant: str, weights: Sequence[Any], dtype: torch.dtype, act: torch.Tensor, mask: Any
) -> Any:
    """The layer in sipblas."""
    # With no type written into it, a trace follows the type of later inputs.
    named = None if dtype == act.dtype else dtype
    autocast = torch.is_autocast_enabled("cpu")
    return torch.ops.sipblas.outer_product_mean(act, mask, *weights, variant, named, autocast)


def formula(variant: str, weights: Sequence[Any], act: torch.Tensor, mask: Any) -> Any:
    """The layer in plain PyTorch, on tensors of one type."""
    left_w, right_w, outer_w, left_b, right_b, outer_b, scale, offset = weights
    mask = act.new_ones(act.shape[:-1]) if mask is None else mask
    x = functional.layer_norm(act, act.shape[-1:], scale, offset, NORM_EPS)
    left = functional.linear(x, left_w, left_b) * mask[..., None]
    right = functional.linear(x, right_w, right_b) * mask[..., None]
    # A few rows at a time, as the outer products are far larger than the result.
    products = (torch.einsum("...sic,...sje->...ijce", rows, right) for rows in left.split(16, -2))
    total = torch.cat([each.flatten(-2) @ outer_w.T for each in products], -3)
    count, bias = (mask.mT @ mask)[..., None], 0 if outer_b is None else outer_b
    if variant == "boltz":
        return total / count.clamp(min=1) + bias
    return (total + bias) / (count + COUNT_EPS)


def _packed(tensors: Sequence[Any], variant: str) -> Weights:
    named = {k: v.detach() for k, v in zip(WEIGHTS, tensors, strict=True) if v is not None}
    # Weights has a layer norm only if it is given a scale or an offset.
    named.setdefault("norm_scale", np.ones(named["left_w"].shape[-1]))
    return Weights(**named, variant=variant)


def _run(act: torch.Tensor, mask: Any, *rest: Any) -> Any:
    *tensors, variant, dtype, autocast = rest
    weights, workers = follow(_packed, tensors, variant), torch.get_num_threads()
    with torch.no_grad():
        return evaluate(act, mask, weights, dtype=dtype, workers=workers, autocast=autocast)


def _empty_result(act: torch.Tensor, mask: Any, *rest: Any) -> torch.Tensor:
    _, _, outer_w, *_, dtype, _ = rest
    batch = (act[..., 0] if mask is None else act[..., 0] * mask).shape[:-2]
    return act.new_empty((*batch, act.shape[-2], act.shape[-2], outer_w.shape[0]), dtype=dtype)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    *tensors, ctx.variant, _, _ = inputs
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    def compute(act: Any, mask: Any, *weights: Any) -> Any:
        return formula(ctx.variant, weights, act, mask)

    return tuple(gradients(compute, ctx.saved_tensors, ctx.needs_input_grad, gradient))


torch.library.impl(_NAME, "cpu", _run)
torch.library.register_fake(_NAME, _empty_result)
torch.library.register_autograd(_NAME, _gradients, setup_context=_remember)
