"""Layer norm, and cuEquivariance's two functions for the triangles."""

from typing import Any

import numpy as np

from sipblas._blocks import _arrays, _positions
from sipblas._blocks._multiplication import TriangleMultiplication
from sipblas._blocks.attention import _bare
from sipblas._call import _tensors
from sipblas._call._arguments import as_flag, as_real_array, as_scalar
from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array, native
from sipblas._call._signature import Signature

_LAYER_NORM = Signature(
    "layer_norm",
    "real x(c), optional real weak scale(c), optional real weak offset(c) -> stored (c)",
)
_ATTENTION = Signature(
    "triangle_attention",
    "real q(n, h, i, d), real k(n, h, j, d), real v(n, h, j, d), real weak bias(one, h, i, j), "
    "optional real weak mask(n, one, one, j) -> stored (n, h, i, d)",
)
# cuEquivariance puts this in the place of a masked logit.
_MASKED_LOGIT = -1e9


def layer_norm(
    x: Any,
    scale: Any = None,
    offset: Any = None,
    *,
    eps: float = 1e-5,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Normalise the last axis: ``scale * (x - mean) / sqrt(variance + eps) + offset``.

    Parameters
    ----------
    x : array_like, shape (..., c)
    scale, offset : array_like, shape (c,), optional
    eps : float, optional
    out, dtype, workers : optional
        As in `Transition.__call__`.

    Examples
    --------
    >>> sipblas.trunk.layer_norm(np.array([60000, 15000], np.float16))
    array([ 1., -1.], dtype=float16)
    """
    eps = _arrays.not_negative("eps", eps)
    call = _LAYER_NORM.bind(x, scale, offset, out=out, dtype=dtype, workers=workers)
    (x, *affine), [result] = call.inputs, call.results
    for name, vector in zip(("scale", "offset"), affine, strict=True):
        if vector is not None and vector.ndim > 1:
            raise ValueError(f"{name} must have shape (c,), got {vector.shape}")
    if result.size:
        scale, offset = (
            _arrays.dense(np.full(x.shape[-1], default) if vector is None else vector)
            for vector, default in zip(affine, (1, 0), strict=True)
        )
        for _, line, plain in _arrays.as_lines(x, result):
            _positions.layer_norm(line, scale, offset, eps, plain, call.workers)
    return call.finish()


def triangle_attention(
    q: Any,
    k: Any,
    v: Any,
    bias: Any,
    mask: Any = None,
    scale: float | None = None,
    return_aux: bool = False,
    *,
    kv_lengths: Any = None,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute ``softmax(scale * q @ k.T + bias) @ v``, in cuEquivariance's layouts.

    The logits are never stored.

    Parameters
    ----------
    q : array_like, shape (..., n, heads, queries, width)
    k, v : array_like, shape (..., n, heads, keys, width)
    bias : array_like, shape (..., 1, heads, queries, keys)
    mask : array_like, shape (..., n, 1, 1, keys), optional
        True keeps a key. Where none is kept, the result is the mean of `v`. An additive mask is
        refused.
    scale : float, optional
        By default ``1 / sqrt(width)``.
    return_aux : bool, optional
        Also return the logits' log-sum-exp and their maximum, in float32, for each query.
    kv_lengths : array_like of int, shape (..., n, 1, 1, 1), optional
        In place of `mask`: how many keys are kept, from the first on. Where none is, the results
        are 0.
    out, dtype, workers : optional
        As in `Transition.__call__`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, heads, queries, width)
        It has at least five axes, unless it is `out`.
    """
    factor = None if scale is None else as_scalar("scale", scale)
    if factor is not None and factor.imag:
        raise ValueError(f"scale must be real, got {scale!r}")
    return_aux, like = as_flag("return_aux", return_aux), q
    if kv_lengths is not None:
        if mask is not None:
            raise ValueError("at most one of mask and kv_lengths must be given")
        mask = _prefix_mask(kv_lengths, as_real_array("k", k))
    call = _ATTENTION.bind(q, k, v, bias, mask, out=out, dtype=dtype, workers=workers, one=1)
    (q, k, v, bias, mask), [result] = call.inputs, call.results
    (n, _, _, width), keys = q.shape[-4:], k.shape[-2]
    if result.size and not keys:
        raise ValueError(f"k must have at least one key, got shape {k.shape}")
    scale = max(width, 1) ** -0.5 if factor is None else factor.real
    rounds = all(native(array.dtype) == BFLOAT16 for array in (q, k, v, result))
    aux = [np.zeros(result.shape[:-1], FLOAT32) for _ in range(2 * return_aux)]
    mask = _arrays.attention_mask(mask, (n, 1, 1, keys))
    batch = _arrays.each_in_batch([q, k, v, bias, mask, result, *aux], [4] * 6 + [3] * len(aux))
    for q, k, v, bias, mask, each, *logits in batch if result.size else ():
        with np.errstate(invalid="ignore"):
            shown = mask.astype(bool)
        _bare.attend([q, k, v, bias[0], shown], [each, *logits], scale, rounds, call.workers)
        keyless = ~shown.any((1, 2, 3))
        for array in logits if kv_lengths is None else [each, *logits]:
            array[keyless] = _MASKED_LOGIT if kv_lengths is None else 0
    results = [call.finish(), *(map(_tensors.from_array, aux) if _tensors.is_tensor(like) else aux)]
    if result.ndim == 4:
        results = [each if each is out else each[None] for each in results]
    return tuple(results) if return_aux else results[0]


def _prefix_mask(kv_lengths: Any, k: Array) -> Array:
    lengths = as_real_array("kv_lengths", kv_lengths)
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"kv_lengths must hold integers, got dtype {lengths.dtype}")
    if k.ndim < 4 or lengths.shape[-4:] != (k.shape[-4], 1, 1, 1):
        raise ValueError(
            f"kv_lengths must have shape (..., n, 1, 1, 1) beside k of shape {k.shape}, "
            f"got {lengths.shape}"
        )
    if (least := lengths.min(initial=0)) < 0:
        raise ValueError(f"kv_lengths must not be negative, got {least}")
    mask: Array = np.arange(k.shape[-2]) < lengths
    return mask


def triangle_multiplicative_update(
    x: Any,
    direction: str = "outgoing",
    mask: Any = None,
    norm_in_weight: Any = None,
    norm_in_bias: Any = None,
    p_in_weight: Any = None,
    p_in_bias: Any = None,
    g_in_weight: Any = None,
    g_in_bias: Any = None,
    norm_out_weight: Any = None,
    norm_out_bias: Any = None,
    p_out_weight: Any = None,
    p_out_bias: Any = None,
    g_out_weight: Any = None,
    g_out_bias: Any = None,
    eps: float = 1e-5,
    precision: Any = None,
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute the update of a `TriangleMultiplication`, with cuEquivariance's arguments.

    The weights are packed again at each call; the class does that once.

    Parameters
    ----------
    x : array_like, shape (..., n, n, c)
    direction : {"outgoing", "incoming"}, optional
    mask : array_like, shape (..., n, n), optional
    norm_in_weight, norm_in_bias, norm_out_weight, norm_out_bias : array_like, optional
    p_in_weight, g_in_weight : array_like, shape (2 * hidden, c)
        The left half first. The four matrices must be given: sipblas draws no random ones.
    p_out_weight : array_like, shape (c_out, hidden)
    g_out_weight : array_like, shape (c_out, c)
    p_in_bias, g_in_bias, p_out_bias, g_out_bias : array_like, optional
    eps : float, optional
    precision : optional
        Ignored. It picks among a GPU's approximations of float32.
    out, dtype, workers : optional
        As in `Transition.__call__`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, n, c_out)
    """
    block = TriangleMultiplication(
        **_sides("w", "p_in_weight", p_in_weight),
        **_sides("gate_w", "g_in_weight", g_in_weight),
        **({} if p_in_bias is None else _sides("b", "p_in_bias", p_in_bias)),
        **({} if g_in_bias is None else _sides("gate_b", "g_in_bias", g_in_bias)),
        out_w=as_real_array("p_out_weight", p_out_weight),
        out_gate_w=as_real_array("g_out_weight", g_out_weight),
        direction=direction,
        out_b=p_out_bias,
        out_gate_b=g_out_bias,
        norm_scale=norm_in_weight,
        norm_offset=norm_in_bias,
        center_scale=norm_out_weight,
        center_offset=norm_out_bias,
        eps=eps,
    )
    return block(x, mask, out=out, dtype=dtype, workers=workers)


def _sides(suffix: str, name: str, value: Any) -> dict[str, Any]:
    array = as_real_array(name, value)
    if array.ndim == 0 or len(array) % 2:
        raise ValueError(f"{name} must have an even number of rows, got shape {array.shape}")
    return {f"left_{suffix}": array[: len(array) // 2], f"right_{suffix}": array[len(array) // 2 :]}
