"""The first half of the layer: two projections of the activations, and the normaliser."""

from typing import Any, NamedTuple

import numpy as np

from sipblas import _tensors
from sipblas._blocks import BLOCK_ELEMENTS, blocks
from sipblas._dtypes import FLOAT32, REAL_TYPES, Array
from sipblas._machine._threads import resolve_workers
from sipblas._operands import as_real_array
from sipblas.opm import _arguments, _masks, _panels, _prepared, _project
from sipblas.opm._weights import Weights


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
        The activations, in bfloat16, float16 or float32. Other types need `dtype`.
    mask : array_like, shape (n_seq, n_res_gather), or None
        Boolean or real. Where it is 0 the projections are 0, whatever `act` holds.
    weights : Weights
    res_offset : int, optional
        For a shard: the residue of `mask` at which `act` starts.
    dtype : {bfloat16, float16, float32}, optional
        The type of the projections, if not that of `act`.
    workers : int, optional
        Threads for this call; negative values count back from all.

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
    array = _arguments.activations("act", act, weights, "n_seq, n_res")
    n_seq, n_res, _ = array.shape
    first = _arguments.offset("res_offset", res_offset)
    mask = np.ones((n_seq, n_res), bool) if mask is None else as_real_array("mask", mask)
    if mask.ndim != 2 or len(mask) != n_seq or mask.shape[1] < first + n_res:
        raise ValueError(
            f"mask must have shape ({n_seq}, {first + n_res} or more) to hold act's {n_res} "
            f"residues from res_offset={first}, got {mask.shape}"
        )
    results = [
        _arguments.real_result((n_res, weights.c_i, n_seq), array.dtype, act, dtype)
        for _ in range(2)
    ]
    targets = [result.array for result in results]
    norm = _project_shard(array, mask.T, first, weights, weights.layer_norm, targets, workers)
    return Projections._make([*(result.finish() for result in results), _like(act, norm)])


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
    array = _arguments.activations("input_act", input_act, weights, "n_res, n_seq")
    if array.size == 0:
        raise ValueError(f"input_act must have positive sizes, got shape {array.shape}")
    n_res, n_seq, _ = array.shape
    first, misplaced = divmod(_arguments.offset("mask_bias", mask_bias), n_seq)
    if misplaced:
        raise ValueError(f"mask_bias must be a multiple of n_seq, {n_seq}, got {mask_bias}")
    mask = np.ones((n_res, n_seq), bool) if mask is None else as_real_array("mask", mask)
    if mask.ndim != 2 or mask.shape[1] != n_seq or len(mask) < first + n_res:
        raise ValueError(
            f"mask must have shape ({first + n_res} or more, {n_seq}) to hold input_act's "
            f"{n_res} residues from mask_bias={mask_bias}, got {mask.shape}"
        )
    shapes = 2 * [(weights.c_i, n_res, n_seq)] + 2 * [(n_res, weights.c_i, n_seq)]
    results = [_arguments.real_result(shape, array.dtype, input_act, dtype) for shape in shapes]
    targets = [r.array for r in results[2:]] + [r.array.swapaxes(0, 1) for r in results[:2]]
    norm = _project_shard(array.swapaxes(0, 1), mask, first, weights, False, targets, workers)
    return LeftAndRightMul._make([*(result.finish() for result in results), _like(input_act, norm)])


def _like(first: Any, array: Array) -> Any:
    return _tensors.from_array(array) if _tensors.is_tensor(first) else array


def _project_shard(
    act: Array,
    mask: Array,
    first: int,
    weights: Weights,
    normalize: bool,
    targets: list[Array],
    workers: int | None,
) -> Array:
    """Fill the targets and return the normaliser. `mask` is (n_res_gather, n_seq)."""
    workers = resolve_workers(workers)
    n_seq, n_res, _ = act.shape
    mask = _arguments.as_float32(mask)
    own_mask = mask[first : first + n_res]
    bfloat16 = _arguments.may_round_factors(act.dtype, targets[0].dtype)
    packed = _prepared.projection(weights, normalize, bfloat16)
    project(act, np.arange(n_seq), np.arange(n_res), own_mask, packed, normalize, targets, workers)
    return _masks.normaliser(own_mask, mask, workers)


def project(
    act: Array,
    sequences: Array,
    residues: Array,
    mask: Array,
    packed: tuple[_panels.Packed, Array],
    normalize: bool,
    targets: list[Array],
    workers: int | None,
) -> None:
    """_project.project for activations of any type and layout."""
    if act.dtype in REAL_TYPES and act.strides[-1] == act.itemsize:
        _project.project(act, sequences, residues, mask, *packed, normalize, targets, workers)
        return
    for across, down in blocks(mask.shape, 4 * BLOCK_ELEMENTS // act.shape[-1]):
        with np.errstate(all="ignore"):
            block = np.ascontiguousarray(act[np.ix_(sequences[down], residues[across])], FLOAT32)
        listed = np.arange(block.shape[0]), np.arange(block.shape[1])
        parts = [target[across, :, down] for target in targets]
        block_mask = _arguments.as_float32(mask[across, down])
        _project.project(block, *listed, block_mask, *packed, normalize, parts, workers)
