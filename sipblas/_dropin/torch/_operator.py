"""Any block as a PyTorch operator, `sipblas::trunk_block`, which graphs can hold."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from sipblas._blocks import _diffusion, _linear, _multiplication, _transition
from sipblas._blocks.attention import _classes
from sipblas._blocks.outer_product._weights import Weights
from sipblas._call._dtypes import DType
from sipblas._call._tensors import mark_written, numpy_dtype, to_array
from sipblas._dropin import _events
from sipblas._dropin.torch._follow import Wanted, follow
from sipblas._dropin.torch._formulas import ATTENDING, FORMULAS
from sipblas._dropin.torch._private import constant, is_recorded
from sipblas._models import LAYOUTS
from sipblas._models._model import MEAN

_HOMES = _classes, _diffusion, _linear, _multiplication, _transition
_CLASSES = {MEAN: Weights} | {k: v for home in _HOMES for k, v in vars(home).items()}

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
    if not is_recorded():
        return _compute(x, mask, pair, weights, description, dtype, autocast)
    # With no type written into it, a trace follows the type of later inputs.
    named = None if dtype == x.dtype else dtype
    return torch.ops.sipblas.trunk_block(x, mask, pair, weights, description, named, autocast)


def formula(description: str, weights: Sequence[Any], *operands: Any) -> Any:
    """The block in plain PyTorch, on tensors of one type."""
    return FORMULAS[_class_name(description)](_arguments(description, weights), *operands)


def is_binary(mask: torch.Tensor | None) -> bool:
    return mask is None or mask.dtype == torch.bool or bool(((mask == 0) | (mask == 1)).all())


@cache
def _class_name(description: str) -> str:
    return LAYOUTS[json.loads(description)[0]].block


def _arguments(description: str, weights: Sequence[Any]) -> dict[str, Any]:
    name, keys, options = json.loads(description)
    return LAYOUTS[name].arranged(dict(zip(keys, weights, strict=True)), options)


def _constructor(wanted: Wanted) -> tuple[Any, dict[str, Any]]:
    arguments = _arguments(wanted.description, [each.detach() for each in wanted.weights])
    if (name := _class_name(wanted.description)) == MEAN:
        # `Weights` has a layer norm only if it is given a scale or an offset.
        arguments.setdefault("norm_scale", np.ones(arguments["left_w"].shape[-1]))
    return _CLASSES[name], arguments


def _built(wanted: Wanted) -> Any:
    cls, arguments = _constructor(wanted)
    return cls._packed_only(arguments, wanted.bfloat16, torch.get_num_threads())


def unpacked(wanted: Wanted) -> Any:
    """A block with a copy of its parameters, which another rank can pack for its own tier."""
    cls, arguments = _constructor(wanted)
    return cls(**arguments)


def packed(blocks: Sequence[Wanted]) -> list[Any]:
    return follow(_built, blocks)


def rounding(x: torch.dtype, result: torch.dtype | None, autocast: bool) -> torch.dtype:
    """The type to which a block may round, as in `storage_type`."""
    return (result or x) if autocast or result in (None, x) else torch.float32


def storage_of(x: Any, result: torch.dtype | None, autocast: bool) -> DType:
    name: str = numpy_dtype(rounding(x.dtype, result, autocast))
    return np.dtype(name)


def update(block: Any, x: Any, mask: Any, pair: Any, dtype: Any, autocast: bool) -> Any:
    operands = (x, mask) if pair is None else (x, mask, pair)
    workers = torch.get_num_threads()
    return block._evaluate(*operands, dtype=dtype, workers=workers, autocast=autocast)


def add_update(
    target: Any, block: Any, x: Any, mask: Any, pair: Any, dtype: Any, autocast: bool
) -> None:
    """Add to a contiguous tensor what `update` would give."""
    given = (x, mask) if pair is None else (x, mask, pair)
    operands = [None if each is None else to_array("x", each) for each in given]
    array = to_array("x", target)
    block._add(operands, array, storage_of(x, dtype, autocast), torch.get_num_threads())
    mark_written(target, array)


def copied(tensor: Any, dtype: torch.dtype) -> Any:
    return torch.empty(tensor.shape, dtype=dtype, device="cpu").copy_(tensor)


def _compute(x: Any, mask: Any, pair: Any, weights: list[Any], description: str, *rest: Any) -> Any:
    wanted = Wanted(description, weights, rounding(x.dtype, *rest) == torch.bfloat16)
    with torch.no_grad(), _events.running(_class_name(description)):
        return update(packed([wanted])[0], x, mask, pair, *rest)


def _run(x: Any, mask: Any, pair: Any, weights: list[Any], description: str, *rest: Any) -> Any:
    if _class_name(description) not in ATTENDING or is_binary(mask):
        return _compute(x, mask, pair, weights, description, *rest)
    # A graph has no module to fall back on, but a trial has shown that this is its formula.
    operands = [None if each is None else each.float() for each in (x, mask, pair)]
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        update = formula(description, [each.float() for each in weights], *operands)
    return update.to(rest[0] or x.dtype).contiguous()


def result_shape(description: str, weights: Sequence[Any], x: Any) -> tuple[int, ...]:
    name, keys, _ = json.loads(description)
    is_mean = LAYOUTS[name].block == MEAN
    key, _ = LAYOUTS[name].sources()["outer_w" if is_mean else "out_w"]
    positions = (*x.shape[:-3], x.shape[-2], x.shape[-2]) if is_mean else x.shape[:-1]
    return (*positions, weights[keys.index(key)].shape[0])


def _empty(x: Any, mask: Any, pair: Any, weights: list[Any], description: str, *rest: Any) -> Any:
    return x.new_empty(result_shape(description, weights, x), dtype=rest[0])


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
