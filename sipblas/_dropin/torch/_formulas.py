"""The blocks in plain PyTorch: what a module's code is compared with, and what gives gradients.

Each takes the arguments of the block's constructor, and then its input, mask and pair.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import functional

from sipblas._dropin.torch._tuning import FORMULA_LINES
from sipblas._models._model import LAYER, MEAN

NORM_EPS, COUNT_EPS = 1e-5, 1e-3
Arguments = Mapping[str, Any]


def _linear(given: Arguments, name: str, x: Any) -> Any:
    return functional.linear(x, given[f"{name}_w"], given.get(f"{name}_b"))


def _norm(given: Arguments, name: str, x: Any) -> Any:
    scale, offset = given.get(f"{name}_scale"), given.get(f"{name}_offset")
    return functional.layer_norm(x, x.shape[-1:], scale, offset, NORM_EPS)


def _transition(given: Arguments, x: Any, mask: Any, pair: None) -> Any:
    x = _norm(given, "norm", x)
    hidden = _linear(given, "hidden", x)
    if "gate_w" in given:
        update = _linear(given, "out", functional.silu(_linear(given, "gate", x)) * hidden)
    else:
        update = _linear(given, "out", hidden.relu())
    return update if mask is None else update * mask[..., None]


def _multiplication(given: Arguments, x: Any, mask: Any, pair: None) -> Any:
    x, kept = _norm(given, "norm", x), 1 if mask is None else mask[..., None]
    a, b = (
        kept * _linear(given, f"{side}_gate", x).sigmoid() * _linear(given, side, x)
        for side in ("left", "right")
    )
    factors = "...ikc,...jkc" if given["direction"] == "outgoing" else "...kic,...kjc"
    total = _norm(given, "center", torch.einsum(f"{factors}->...ijc", a, b))
    return _linear(given, "out_gate", x).sigmoid() * _linear(given, "out", total)


def _mean(given: Arguments, x: Any, mask: Any, pair: None) -> Any:
    x, mask = _norm(given, "norm", x), torch.ones_like(x[..., 0]) if mask is None else mask
    left, right = (_linear(given, side, x) * mask[..., None] for side in ("left", "right"))
    lines = left.split(FORMULA_LINES, -2)
    products = (torch.einsum("...sic,...sje->...ijce", each, right) for each in lines)
    total = torch.cat([each.flatten(-2) @ given["outer_w"].T for each in products], -3)
    count, bias = (mask.mT @ mask)[..., None], given.get("outer_b", 0)
    if given.get("variant") == "boltz":
        return total / count.clamp(min=1) + bias
    return (total + bias) / (count + COUNT_EPS)


def _attend(given: Arguments, x: Any, mask: Any, bias: Any, queries: Any = None) -> Any:
    """Attend along the last axis of positions. The bias is (..., queries, keys, heads)."""
    if bias is not None:
        width = len(given["gate_w"]) // bias.shape[-1]
    else:
        width = len(given["gate_w"]) // given["heads"] if queries is None else len(given["k_w"])

    def by_head(name: str, source: Any) -> Any:
        return _linear(given, name, source).unflatten(-1, (-1, width)).transpose(-2, -3)

    logits: Any = 0 if bias is None else bias.movedim(-1, -3)
    if "q_w" in given:
        products = by_head("q", x if queries is None else queries) @ by_head("k", x).mT
        logits = logits + products / width**0.5
    if mask is not None:
        logits = logits + given["inf"] * (mask[..., None, None, :] - 1)
    attended = (torch.softmax(logits, -1) @ by_head("v", x)).transpose(-2, -3).flatten(-2)
    return _linear(given, "out", _linear(given, "gate", x).sigmoid() * attended)


def _attend_by_lines(given: Arguments, x: Any, mask: Any, bias: Any) -> Any:
    lines = x.split(FORMULA_LINES, -3)
    masks = [None] * len(lines) if mask is None else mask.split(FORMULA_LINES, -2)
    return torch.cat([_attend(given, *each, bias) for each in zip(lines, masks, strict=True)], -3)


def _pair_bias(given: Arguments, pair: Any) -> Any:
    return _linear(given, "bias", _norm(given, "pair", pair)) if "bias_w" in given else pair


def _transposed(x: Any, mask: Any) -> tuple[Any, Any]:
    return x.transpose(-2, -3), None if mask is None else mask.mT


def _triangle(given: Arguments, x: Any, mask: Any, pair: None) -> Any:
    if given["node"] == "ending":
        starting = {**given, "node": "starting"}
        return _triangle(starting, *_transposed(x, mask), None).transpose(-2, -3)
    x = _norm(given, "norm", x)
    bias = _linear(given, "bias", x)
    if given.get("variant") == "openfold3":
        bias = bias.transpose(-2, -3)
    return _attend_by_lines(given, x, mask, bias.unsqueeze(-4))


def _row(given: Arguments, x: Any, mask: Any, pair: Any) -> Any:
    bias = _pair_bias(given, pair).unsqueeze(-4)
    return _attend_by_lines(given, _norm(given, "norm", x), mask, bias)


def _column(given: Arguments, x: Any, mask: Any, pair: None) -> Any:
    x, mask = _transposed(_norm(given, "norm", x), mask)
    return _attend_by_lines(given, x, mask, None).transpose(-2, -3)


def _global(given: Arguments, x: Any, mask: Any, pair: None) -> Any:
    x, mask = _transposed(_norm(given, "norm", x), mask)
    kept = torch.ones_like(x[..., :1]) if mask is None else mask[..., None]
    mean = (kept * x).sum(-2, keepdim=True) / (kept.sum(-2, keepdim=True) + given["count_eps"])
    return _attend(given, x, mask, None, mean).transpose(-2, -3)


def _single(given: Arguments, x: Any, mask: Any, pair: Any) -> Any:
    x = _norm(given, "norm", x) if given.get("normalize", True) else x
    return _attend(given, x, mask, _pair_bias(given, pair))


def _averaging(given: Arguments, x: Any, mask: Any, pair: Any) -> Any:
    bias = _pair_bias(given, pair)
    if mask is not None:
        bias = bias + given["inf"] * (mask[..., None] - 1)
    return _attend(given, _norm(given, "norm", x), None, bias.unsqueeze(-4))


def in_windows(x: Any, queries: int, keys: int) -> Any:
    """Make (lines, n, c) into (lines, windows, keys, c), centred on runs of so many queries."""
    margin = (keys - queries) // 2
    padded = functional.pad(x, (0, 0, margin, margin + -x.shape[1] % queries))
    return padded.unfold(1, keys, queries).transpose(-1, -2)


def _adaptive(given: Arguments, name: str, x: Any, s: Any) -> Any:
    s, x = _norm(given, name, s), _norm({}, name, x)
    return _linear(given, f"{name}_times", s).sigmoid() * x + _linear(given, f"{name}_plus", s)


def _diffusion_layer(given: Arguments, x: Any, mask: Any, pair: Any, s: Any) -> Any:
    """The operands have the shapes that `DiffusionLayer` takes."""
    (queries, keys), (lines, n, _) = pair.shape[2:4], x.shape
    mask = torch.ones_like(x[..., 0]) if mask is None else mask

    def by_head(name: str, source: Any, length: int) -> Any:
        windows = in_windows(_linear(given, name, source), queries, length)
        return windows.unflatten(-1, (given["heads"], -1)).transpose(-2, -3)

    b = _adaptive(given, "first", x, s)
    source = _adaptive(given, "keys", b, s) if "keys_times_w" in given else b
    q, k, v = by_head("q", b, queries), by_head("k", source, keys), by_head("v", source, keys)
    if "bias_w" in given:
        is_normed = given.get("normalizes_pair", True)
        pair = _linear(
            given,
            "bias",
            _norm(given, "pair", pair) if is_normed else pair * given.get("pair_scale", 1),
        )
    logits = q @ k.mT / q.shape[-1] ** 0.5 + pair.repeat_interleave(lines // len(pair), 0).movedim(
        -1, 2
    )
    logits = (
        logits
        + given.get("inf", 1e9) * (in_windows(mask[..., None], queries, keys).mT - 1)[:, :, None]
    )
    attended = (logits.softmax(-1) @ v).transpose(-2, -3).flatten(-2).flatten(1, 2)[:, :n]
    update = _linear(given, "out", _linear(given, "gate", b).sigmoid() * attended)
    x = x + _linear(given, "out_gate", s).sigmoid() * update

    b = _adaptive(given, "second", x, s)
    hidden = functional.silu(_linear(given, "swish", b)) * _linear(given, "hidden", b)
    hidden = hidden * _linear(given, "factor", b) if "factor_w" in given else hidden
    update = _linear(given, "down_gate", s).sigmoid() * _linear(given, "down", hidden)
    return x + (update * mask[..., None] if given.get("masks_transition") else update)


FORMULAS: Mapping[str, Callable[..., Any]] = {
    MEAN: _mean,
    LAYER: _diffusion_layer,
    "Transition": _transition,
    "TriangleMultiplication": _multiplication,
    "TriangleAttention": _triangle,
    "RowAttention": _row,
    "ColumnAttention": _column,
    "GlobalAttention": _global,
    "PairBiasAttention": _single,
    "PairWeightedAveraging": _averaging,
}
# These add their mask to logits. The others multiply by it.
ATTENDING = frozenset(FORMULAS) - {MEAN, "Transition", "TriangleMultiplication"}
