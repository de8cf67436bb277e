"""The first half of the outer product mean: two projections, and the normaliser."""

from typing import Any, NamedTuple

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks._block import storage_type
from sipblas._blocks.outer_product import _masks
from sipblas._blocks.outer_product._project import project
from sipblas._blocks.outer_product._weights import Weights, activations
from sipblas._call._arguments import as_index, as_real_array
from sipblas._call._dtypes import BFLOAT16, Array
from sipblas._call._signature import Signature


class Projections(NamedTuple):
    """What `projections` returns."""

    left: Any
    right: Any
    norm: Any


class LeftAndRightMul(NamedTuple):
    """What `calc_left_and_right_mul` returns."""

    left_proj: Any
    right_proj: Any
    left_proj_: Any
    right_proj_: Any
    norm: Any


Projections.__module__ = LeftAndRightMul.__module__ = "sipblas.opm"

# s counts sequences, r the shard's residues, g all residues, and c and i channels.
_MASKED = "stored left(r, i, s), stored right(r, i, s), real norm(r, g)"
_PROJECTIONS = Signature("projections", f"real act(s, r, c), real weak mask(s, g) -> {_MASKED}")
_LEFT_AND_RIGHT_MUL = Signature(
    "calc_left_and_right_mul",
    "real input_act(r, s, c), real weak mask(g, s) -> "
    f"stored left_proj(i, r, s), stored right_proj(i, r, s), {_MASKED}",
)


def projections(
    act: Any,
    mask: Any,
    weights: Weights,
    *,
    res_offset: int = 0,
    dtype: Any = None,
    workers: int | None = None,
) -> Projections:
    """Apply the layer norm, both projections, their biases and the mask, in one pass.

    Parameters
    ----------
    act : array_like, shape (n_seq, n_res, c_m)
        As in `outer_product_mean`.
    mask : array_like, shape (n_seq, n_res_gather), or None
        Boolean or real. Where it is 0 the projections are 0, whatever `act` holds.
    weights : Weights
    res_offset : int, optional
        For a shard: the residue of `mask` at which `act` starts.
    dtype, workers : optional
        As in `outer_product_mean`. The type is that of the projections.

    Returns
    -------
    Projections
        ``left`` and ``right``, each (n_res, c_i, n_seq), and ``norm``, which is
        (n_res, n_res_gather) and always float32. They are tensors if `act` is one.

    Examples
    --------
    >>> weights = sipblas.opm.Weights(np.ones((1, 4)), np.ones((1, 4)))
    >>> act = np.ones((3, 1, 4), np.float32)
    >>> sipblas.opm.projections(act, [[1], [0], [1]], weights).left
    array([[[4., 0., 4.]]], dtype=float32)
    """
    array = activations("act", act, weights, "n_seq, n_res")
    n_seq, n_res, _ = array.shape
    first = _offset("res_offset", res_offset)
    mask = np.ones((n_seq, n_res), bool) if mask is None else as_real_array("mask", mask)
    if mask.ndim != 2 or len(mask) != n_seq or mask.shape[1] < first + n_res:
        raise ValueError(
            f"mask must have shape ({n_seq}, {first + n_res} or more) to hold act's {n_res} "
            f"residues from res_offset={first}, got {mask.shape}"
        )
    call = _PROJECTIONS.bind(array, mask, dtype=dtype, workers=workers, like=act, i=weights.c_i)
    _project_shard(array, mask.T, first, weights, weights.layer_norm, call.results, call.workers)
    return Projections._make(call.finish())


def calc_left_and_right_mul(
    input_act: Any,
    mask: Any,
    weights: Weights,
    *,
    mask_bias: int = 0,
    dtype: Any = None,
    workers: int | None = None,
) -> LeftAndRightMul:
    """The projections in the layouts of KuTACC's operator of this name.

    Parameters
    ----------
    input_act : array_like, shape (n_res, n_seq, c_m)
        Activations that are already normalised: the weights' layer norm is not applied.
    mask : array_like, shape (n_res_gather, n_seq), or None
    weights : Weights
    mask_bias : int, optional
        Where this shard starts in `mask`, in elements: its first residue times n_seq.
    dtype, workers : optional
        As in `projections`.

    Returns
    -------
    LeftAndRightMul
        ``left_proj`` and ``right_proj``, unmasked, (c_i, n_res, n_seq); ``left_proj_`` and
        ``right_proj_``, masked, (n_res, c_i, n_seq); and ``norm``, (n_res, n_res_gather), float32.
    """
    array = activations("input_act", input_act, weights, "n_res, n_seq")
    if array.size == 0:
        raise ValueError(f"input_act must have positive sizes, got shape {array.shape}")
    n_res, n_seq, _ = array.shape
    first, misplaced = divmod(_offset("mask_bias", mask_bias), n_seq)
    if misplaced:
        raise ValueError(f"mask_bias must be a multiple of n_seq, {n_seq}, got {mask_bias}")
    mask = np.ones((n_res, n_seq), bool) if mask is None else as_real_array("mask", mask)
    if mask.ndim != 2 or mask.shape[1] != n_seq or len(mask) < first + n_res:
        raise ValueError(
            f"mask must have shape ({first + n_res} or more, {n_seq}) to hold input_act's "
            f"{n_res} residues from mask_bias={mask_bias}, got {mask.shape}"
        )
    call = _LEFT_AND_RIGHT_MUL.bind(
        array, mask, dtype=dtype, workers=workers, like=input_act, i=weights.c_i
    )
    left, right, *masked, norm = call.results
    results = [*masked, left.swapaxes(0, 1), right.swapaxes(0, 1), norm]
    _project_shard(array.swapaxes(0, 1), mask, first, weights, False, results, call.workers)
    return LeftAndRightMul._make(call.finish())


def _project_shard(
    act: Array,
    mask: Array,
    first: int,
    weights: Weights,
    normalize: bool,
    results: list[Array],
    workers: int,
) -> None:
    """Fill the projections, and last the normaliser. `mask` is (n_res_gather, n_seq)."""
    *targets, norm = results
    n_seq, n_res, _ = act.shape
    mask = _arrays.dense(mask)
    own_mask = mask[first : first + n_res]
    layer = weights._projection(normalize, storage_type(act.dtype, targets[0].dtype) == BFLOAT16)
    project(act, np.arange(n_seq), np.arange(n_res), own_mask, layer, normalize, targets, workers)
    _masks.normaliser(own_mask, mask, norm, workers)


def _offset(name: str, value: Any) -> int:
    number = as_index(name, value)
    if number < 0:
        raise ValueError(f"{name} must not be negative, got {number}")
    return number
