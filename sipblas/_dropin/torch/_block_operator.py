"""Any block as a PyTorch operator, `sipblas::trunk_block`, which graphs can hold."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from sipblas._blocks import _multiplication, _transition
from sipblas._blocks.attention import _msa, _single, _triangle
from sipblas._dropin.torch._follow import follow
from sipblas._dropin.torch._formulas import ATTENDING, FORMULAS
from sipblas._dropin.torch._gradients import gradients
from sipblas._dropin.torch._kind import is_binary
from sipblas._dropin.torch._private import constant
from sipblas._models import LAYOUTS
from sipblas._models._model import Layout

_CLASSES = vars(_msa) | vars(_single) | vars(_triangle) | vars(_multiplication) | vars(_transition)

# Saved graphs hold this name and schema. An argument can be added only last, with a default.
# `block` is JSON: the name of a layout, the key of each weight, and the constructor's options.
_NAME = "sipblas::trunk_block"
torch.library.define(
    _NAME,
    "(Tensor x, Tensor? mask, Tensor? pair, Tensor[] weights, str block, ScalarType? dtype, "
    "bool autocast) -> Tensor",
)


@constant
def describe(layout: str, keys: tuple[str, ...], options: tuple[tuple[str, Any], ...]) -> str:
    """The operator's `block`."""
    return json.dumps([layout, keys, dict(options)])


def operator(
    block: str, weights: list[Any], dtype: torch.dtype, x: Any, mask: Any, pair: Any
) -> Any:
    """The block in sipblas."""
    # With no type written into it, a trace follows the type of later inputs.
    named = None if dtype == x.dtype else dtype
    autocast = torch.is_autocast_enabled("cpu")
    return torch.ops.sipblas.trunk_block(x, mask, pair, weights, block, named, autocast)


def formula(block: str, weights: Sequence[Any], x: Any, mask: Any, pair: Any) -> Any:
    """The block in plain PyTorch, on tensors of one type."""
    class_name, arguments = _arguments(block, weights)
    return FORMULAS[class_name](arguments, x, mask, pair)


def _arguments(block: str, weights: Sequence[Any]) -> tuple[str, dict[str, Any]]:
    name, keys, options = json.loads(block)
    layout = LAYOUTS[name]
    return layout.block, layout.arranged(dict(zip(keys, weights, strict=True)), options)


@lru_cache(256)
def _layout_of(block: str) -> Layout:
    return LAYOUTS[json.loads(block)[0]]


def _built(weights: Sequence[Any], block: str) -> Any:
    class_name, arguments = _arguments(block, [each.detach() for each in weights])
    return _CLASSES[class_name](**arguments)


def _run(x: Any, mask: Any, pair: Any, weights: list[Any], block: str, *rest: Any) -> Any:
    dtype, autocast = rest
    operands = (x, mask) if pair is None else (x, mask, pair)
    with torch.no_grad():
        # A graph has no module to fall back on, but a trial has shown that this is its formula.
        if _layout_of(block).block in ATTENDING and not is_binary(mask):
            wide = [None if each is None else each.float() for each in (x, mask, pair)]
            with torch.autocast("cpu", enabled=False):
                update = formula(block, [each.float() for each in weights], *wide)
            return update.to(dtype or x.dtype).contiguous()
        return follow(_built, weights, block)._evaluate(
            *operands, dtype=dtype, workers=torch.get_num_threads(), autocast=autocast
        )


def _empty_result(x: Any, mask: Any, pair: Any, weights: list[Any], block: str, *rest: Any) -> Any:
    c_out = _arguments(block, weights)[1]["out_w"].shape[0]
    return x.new_empty((*x.shape[:-1], c_out), dtype=rest[0])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    *operands, weights, ctx.block, _, _ = inputs
    ctx.save_for_backward(*operands, *weights)


def _gradients(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    def compute(x: Any, mask: Any, pair: Any, *weights: Any) -> Any:
        return formula(ctx.block, weights, x, mask, pair)

    needed = [each is not None and each.requires_grad for each in ctx.saved_tensors]
    found = gradients(compute, ctx.saved_tensors, needed, gradient)
    return *found[:3], found[3:], None, None, None


torch.library.impl(_NAME, "cpu", _run)
torch.library.register_fake(_NAME, _empty_result)
torch.library.register_autograd(_NAME, _gradients, setup_context=_remember)
