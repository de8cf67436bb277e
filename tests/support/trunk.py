"""The trunk's blocks with random weights, and in float64, straight from their definitions."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np
from scipy.special import expit, softmax

from sipblas import trunk
from tests.support import random, relative_error
from tests.support.opm import TOLERANCE

# Name -> its class and options, and the axes of its input, mask and pair.
FORMS = {
    "relu": (trunk.Transition, {"gate_w": None, "gate_b": None}, "snc", "sn"),
    "swiglu": (trunk.Transition, {}, "snc", "sn"),
    "outgoing": (trunk.TriangleMultiplication, {"direction": "outgoing"}, "nnc", "nn"),
    "incoming": (trunk.TriangleMultiplication, {"direction": "incoming"}, "nnc", "nn"),
    **{
        f"{node}{variant}": (
            trunk.TriangleAttention,
            {"node": node, "variant": f"alphafold{variant or 2}"},
            "nnc",
            "nn",
        )
        for node in ("starting", "ending")
        for variant in ("", "3")
    },
    "row": (trunk.RowAttention, {}, "snc", "sn", "nnz"),
    "column": (trunk.ColumnAttention, {"heads": ...}, "snc", "sn"),
    "global": (trunk.GlobalAttention, {}, "snc", "sn"),
    "single": (trunk.PairBiasAttention, {"heads": ...}, "nc", "n", "nnz"),
    "given bias": (
        trunk.PairBiasAttention,
        {"heads": ..., "normalize": False}
        | dict.fromkeys(["bias_w", "pair_scale", "pair_offset", "norm_scale", "norm_offset"]),
        *("nc", "n", "nnh"),
    ),
    "averaging": (trunk.PairWeightedAveraging, {}, "snc", "nn", "nnz"),
}


def random_case(rng, form, dtype=np.float32, s=5, n=13, c=10, heads=3, width=6, **changes):
    """A block, and its input, ragged mask and any pair. One line of the mask is all zeros."""
    cls, options, *operands = FORMS[form]
    sizes = {"c": c, "c_z": 7, "c_out": c + 1, "heads": heads, "width": width}
    sizes |= dict.fromkeys(["hidden", "inner"], heads * width)
    arguments = {}
    for field in fields(cls):
        if get_args(field.type)[:1] == (Any,):
            shape = [sizes[axis] for axis in get_args(field.type)[1].split()]
            arguments[field.name] = random(rng, shape, np.float32) / np.sqrt(np.prod(shape[1:]))
    options = {key: heads if value is ... else value for key, value in options.items()}
    # With 1e9, a logit past 32 would still show in a line that has no key.
    options |= {"inf": 1e30} if "v_w" in arguments else {}
    lengths = {"s": s, "n": n, "c": c, "z": 7, "h": heads}
    x, mask, *pair = ([lengths[axis] for axis in axes] for axes in operands)
    mask = rng.random(mask) < 0.8
    if mask.ndim == 2:
        mask[3:4] = mask[:, 2:3] = False
    arrays = [random(rng, shape, dtype) for shape in (x, *pair)]
    return cls(**arguments | options | changes), (arrays[0], mask, *arrays[1:])


def layer_norm(x, scale=None, offset=None, eps=1e-5):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)
    return x * (1 if scale is None else scale) + (0 if offset is None else offset)


def _norm(block, name, x):
    return layer_norm(
        x, getattr(block, f"{name}_scale"), getattr(block, f"{name}_offset"), block.eps
    )


def _linear(block, name, x):
    bias = getattr(block, f"{name}_b", None)
    return x @ getattr(block, f"{name}_w").T + (0 if bias is None else bias)


def weights_of(logits, mask):
    """A line with no key gets the plain mean."""
    logits = np.where(mask.any(-1, keepdims=True), np.where(mask, logits, -np.inf), 0)
    return softmax(logits, -1)


def _attention(block, x, mask, bias):
    """Along the second axis of x. The mask is (lines, queries, keys); the bias has heads last."""
    heads = block._sizes["heads"]
    width = len(block.gate_w) // heads

    def split(name, x):
        return _linear(block, name, x).reshape(*x.shape[:2], -1, width).swapaxes(1, 2)

    logits, queries = np.zeros((1, 1, 1, 1)), x
    if isinstance(block, trunk.GlobalAttention):
        queries = mask @ x / (mask.sum(-1, keepdims=True) + block.count_eps)
    if not isinstance(block, trunk.PairWeightedAveraging):
        logits = split("q", queries) @ split("k", x).swapaxes(-1, -2) / np.sqrt(width)
    if bias is not None:
        logits = logits + bias.transpose(2, 0, 1)
    attended = (weights_of(logits, mask[:, None] != 0) @ split("v", x)).swapaxes(1, 2)
    attended = attended.reshape(*attended.shape[:2], -1)
    return _linear(block, "out", expit(_linear(block, "gate", x)) * attended)


def exact(block, x, mask, pair=None):
    x, mask = x.astype(float), mask.astype(float)
    x = _norm(block, "norm", x) if getattr(block, "normalize", True) else x
    if isinstance(block, trunk.Transition):
        hidden = _linear(block, "hidden", x)
        if block.gate_w is None:
            return _linear(block, "out", np.maximum(hidden, 0)) * mask[..., None]
        gate = _linear(block, "gate", x)
        return _linear(block, "out", gate * expit(gate) * hidden) * mask[..., None]
    if isinstance(block, trunk.TriangleMultiplication):
        a, b = (
            mask[..., None] * expit(_linear(block, f"{side}_gate", x)) * _linear(block, side, x)
            for side in ("left", "right")
        )
        order = (2, 0, 1) if block.direction == "outgoing" else (2, 1, 0)
        t = _norm(
            block,
            "center",
            (a.transpose(order) @ b.transpose(order).swapaxes(-1, -2)).transpose(1, 2, 0),
        )
        return expit(_linear(block, "out_gate", x)) * _linear(block, "out", t)
    if isinstance(block, (trunk.ColumnAttention, trunk.GlobalAttention)):
        return _attention(block, x.swapaxes(0, 1), mask.T[:, None], None).swapaxes(0, 1)
    if isinstance(block, trunk.TriangleAttention):
        bias, third = _linear(block, "bias", x), block.variant == "alphafold3"
        if block.node == "starting":
            return _attention(block, x, (mask.T if third else mask)[:, None], bias)
        bias = bias if third else bias.swapaxes(0, 1)
        return _attention(block, x.swapaxes(0, 1), mask.T[:, None], bias).swapaxes(0, 1)
    bias = pair.astype(float)
    if block.bias_w is not None:
        bias = _linear(block, "bias", _norm(block, "pair", bias))
    if isinstance(block, trunk.PairBiasAttention):
        return _attention(block, x[None], mask[None, None], bias)[0]
    averages = isinstance(block, trunk.PairWeightedAveraging)
    return _attention(block, x, mask[None] if averages else mask[:, None], bias)


def assert_close(result, right):
    assert relative_error(result, right) <= TOLERANCE[result.dtype.name]
