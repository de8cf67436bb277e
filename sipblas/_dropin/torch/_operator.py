"""Any block as a PyTorch operator, `sipblas::trunk_block`, which graphs can hold."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from sipblas._blocks import _multiplication, _transition
from sipblas._blocks.attention import _classes
from sipblas._blocks.outer_product._weights import Weights
from sipblas._dropin.torch._follow import follow
from sipblas._dropin.torch._formulas import ATTENDING, FORMULAS
from sipblas._dropin.torch._private import constant
from sipblas._models import LAYOUTS
from sipblas._models._model import MEAN

_CLASSES = vars(_classes) | vars(_multiplication) | vars(_transition) | {MEAN: Weights}

# Saved graphs hold this name and schema. An argument can be added only last, with a default.
# `block` is a description in JSON: a layout's name, each weight's key, and the block's options.
_NAME = "sipblas::trunk_block"
torch.library.define(
    _NAME,
    "(Tensor x, Tensor? mask, Tensor? pair, Tensor[] weights, str block, ScalarType? dtype, "
    "bool autocast) -> Tensor",
)


@constant
def describe(layout: str, keys: tuple[str, ...], options: tuple[tuple[str, Any], ...]) -> str:
    """Make the operator's description of a block."""
    return json.dumps([layout, keys, dict(options)])


def operator(
    description: str, weights: list[Any], dtype: torch.dtype, x: Any, mask: Any, pair: Any
) -> Any:
    """The block in sipblas. Only a graph needs the registered operator, which checks the mask."""
    autocast = torch.is_autocast_enabled("cpu")
    if not (torch.compiler.is_compiling() or torch.jit.is_tracing()):  # type: ignore[attr-defined, no-untyped-call]
        return _compute(x, mask, pair, weights, description, dtype, autocast)
    # With no type written into it, a trace follows the type of later inputs.
    named = None if dtype == x.dtype else dtype
    return torch.ops.sipblas.trunk_block(x, mask, pair, weights, description, named, autocast)


def formula(description: str, weights: Sequence[Any], x: Any, mask: Any, pair: Any) -> Any:
    """The block in plain PyTorch, on tensors of one type."""
    return FORMULAS[_class_name(description)](_arguments(description, weights), x, mask, pair)


def is_binary(mask: torch.Tensor | None) -> bool:
    return mask is None or mask.dtype == torch.bool or bool(((mask == 0) | (mask == 1)).all())


@cache
def _class_name(description: str) -> str:
    return LAYOUTS[json.loads(description)[0]].block


def _arguments(description: str, weights: Sequence[Any]) -> dict[str, Any]:
    name, keys, options = json.loads(description)
    return LAYOUTS[name].arranged(dict(zip(keys, weights, strict=True)), options)


def _built(weights: Sequence[Any], description: str) -> Any:
    arguments = _arguments(description, [each.detach() for each in weights])
    if _class_name(description) == MEAN:
        # `Weights` has a layer norm only if it is given a scale or an offset.
        arguments.setdefault("norm_scale", np.ones(arguments["left_w"].shape[-1]))
    return _CLASSES[_class_name(description)](**arguments)


def _compute(x: Any, mask: Any, pair: Any, weights: list[Any], description: str, *rest: Any) -> Any:
    (dtype, autocast), operands = rest, (x, mask) if pair is None else (x, mask, pair)
    with torch.no_grad():
        return follow(_built, weights, description)._evaluate(
            *operands, dtype=dtype, workers=torch.get_num_threads(), autocast=autocast
        )


def _run(x: Any, mask: Any, pair: Any, weights: list[Any], description: str, *rest: Any) -> Any:
    if _class_name(description) not in ATTENDING or is_binary(mask):
        return _compute(x, mask, pair, weights, description, *rest)
    # A graph has no module to fall back on, but a trial has shown that this is its formula.
    operands = [None if each is None else each.float() for each in (x, mask, pair)]
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        update = formula(description, [each.float() for each in weights], *operands)
    return update.to(rest[0] or x.dtype).contiguous()


def _empty(x: Any, mask: Any, pair: Any, weights: list[Any], description: str, *rest: Any) -> Any:
    arguments = _arguments(description, weights)
    if _class_name(description) == MEAN:
        shape = (*x.shape[:-3], x.shape[-2], x.shape[-2], arguments["outer_w"].shape[0])
    else:
        shape = (*x.shape[:-1], arguments["out_w"].shape[0])
    return x.new_empty(shape, dtype=rest[0])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    *operands, weights, ctx.description, _, _ = inputs
    ctx.save_for_backward(*operands, *weights)


def _gradients(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    """These are the formula's, in float32."""
    needed = [each is not None and each.requires_grad for each in ctx.saved_tensors]
    higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view of each keeps the gradients apart if one tensor is given twice.
        tensors: list[Any] = [t if t is None else t.float().view_as(t) for t in ctx.saved_tensors]
        result = formula(ctx.description, tensors[3:], *tensors[:3])
    wanted = [t for t, need in zip(tensors, needed, strict=True) if need]
    found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=higher_order))
    x, mask, pair, *weights = [next(found) if need else None for need in needed]
    return x, mask, pair, weights, None, None, None


torch.library.impl(_NAME, "cpu", _run)
torch.library.register_fake(_NAME, _empty)
torch.library.register_autograd(_NAME, _gradients, setup_context=_remember)

# Graphs of formats 1 and 2 name the outer product mean so. It is a call of the operator above.
_STORED_NAME = "sipblas::outer_product_mean"
_STORED_WEIGHTS = "left_w right_w outer_w left_b right_b outer_b norm_scale norm_offset"
torch.library.define(
    _STORED_NAME,
    "(Tensor act, Tensor? mask, Tensor left_w, Tensor right_w, Tensor outer_w, Tensor? left_b, "
    "Tensor? right_b, Tensor? outer_b, Tensor? norm_scale, Tensor? norm_offset, "
    "str variant, ScalarType? dtype, bool autocast) -> Tensor",
)


def _stored_mean(act: Any, mask: Any, *rest: Any) -> Any:
    *tensors, variant, dtype, autocast = rest
    names = _STORED_WEIGHTS.split()
    sources = LAYOUTS["openfold.opm"].sources()
    held = {sources[name][0]: t for name, t in zip(names, tensors, strict=True) if t is not None}
    description = describe("openfold.opm", tuple(held), (("variant", variant),))
    return torch.ops.sipblas.trunk_block(
        act, mask, None, [*held.values()], description, dtype, autocast
    )


torch.library.impl(_STORED_NAME, "CompositeImplicitAutograd", _stored_mean)
