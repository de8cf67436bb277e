"""A diffusion layer with random weights, and in float64, one window and head at a time."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np
from scipy.special import expit, softmax

from sipblas import bfloat16
from sipblas._blocks._diffusion import DiffusionLayer
from tests.support import random
from tests.support.trunk import layer_norm

_KEYS = dict.fromkeys(["keys_times_w", "keys_plus_w", "keys_times_b", "keys_scale"])
# Name -> the options of the layer, and its windows.
LAYERS = {
    "given bias": (_KEYS | dict.fromkeys(["bias_w", "pair_scale"]), None),
    "masked transition": (
        _KEYS | {"factor_w": None, "normalizes_pair": False, "masks_transition": True},
        None,
    ),
    "windows": ({"factor_w": None}, (8, 20)),
}


def random_layer(rng, form, dtype=np.float32, lines=2, n=21, c=10, heads=3, width=6, shared=False):
    """A layer and its operands: x, s, the pairs, a ragged mask, and the window."""
    options, window = LAYERS[form]
    sizes = {"c": c, "c_s": c - 1, "c_z": 5, "heads": heads, "inner": heads * width}
    sizes["hidden"], arguments = 2 * c + 1, {}
    for field in fields(DiffusionLayer):
        if get_args(field.type)[:1] == (Any,):
            shape = [sizes[axis] for axis in get_args(field.type)[1].split()]
            arguments[field.name] = random(rng, shape, np.float32) / np.sqrt(np.prod(shape[1:]))
    layer = DiffusionLayer(**arguments | options, heads=heads, inf=1e30)
    window, own = window or (n, n), 1 if shared else lines
    pair = own, -(-n // window[0]), *window, heads if layer.bias_w is None else 5
    x, s, pair = (random(rng, shape, dtype) for shape in [(lines, n, c), (own, n, c - 1), pair])
    mask = rng.random((lines, n)) < 0.8
    mask[-1, : n // 2 + 4] = False
    return layer, (x, s, pair, mask, window)


def applied(layer, x, s, pair, mask, window, workers=0):
    rounds, x = x.dtype == bfloat16, x.copy()
    parts = layer.conditioning(s, rounds, workers), layer.bias(pair, rounds, workers)
    layer.apply(x, *parts, mask, window, rounds, workers)
    return x


def exact(layer, x, s, pair, mask, window):
    x, s, pair = (each.astype(float) for each in (x, s, pair))

    def linear(name, source):
        bias = getattr(layer, f"{name}_b", None)
        return source @ getattr(layer, f"{name}_w").T + (0 if bias is None else bias)

    def adaptive(name, source):
        normed = layer_norm(s, getattr(layer, f"{name}_scale"))
        scale, shift = (linear(f"{name}_{part}", normed) for part in ("times", "plus"))
        return expit(scale) * layer_norm(source) + shift

    if layer.bias_w is not None:
        pair = linear(
            "bias", (layer_norm(pair) if layer.normalizes_pair else pair) * layer.pair_scale
        )
    b, (queries, keys), n = adaptive("first", x), window, x.shape[1]
    source = b if layer.keys_times_w is None else adaptive("keys", b)
    q, k, v = linear("q", b), linear("k", source), linear("v", source)
    attended, width = np.zeros_like(q), q.shape[-1] // layer.heads
    for line, index, head in np.ndindex(len(x), pair.shape[1], layer.heads):
        rows, own = (
            np.arange(index * queries, min((index + 1) * queries, n)),
            np.s_[head * width : (head + 1) * width],
        )
        columns = index * queries - (keys - queries) // 2 + np.arange(keys)
        is_inside, columns = ((columns >= 0) & (columns < n))[:, None], columns.clip(0, n - 1)
        logits = q[line, rows, own] @ (k[line, columns, own] * is_inside).T / width**0.5
        logits += pair[line % len(pair), index, : len(rows), :, head]
        logits -= layer.inf * ~(mask[line, columns] & is_inside[:, 0])
        attended[line, rows, own] = softmax(logits, -1) @ (v[line, columns, own] * is_inside)
    x = x + expit(linear("out_gate", s)) * linear("out", expit(linear("gate", b)) * attended)
    b = adaptive("second", x)
    hidden = linear("swish", b) * expit(linear("swish", b)) * linear("hidden", b)
    hidden = hidden if layer.factor_w is None else hidden * linear("factor", b)
    update = expit(linear("down_gate", s)) * linear("down", hidden)
    return x + (update * mask[..., None] if layer.masks_transition else update)
