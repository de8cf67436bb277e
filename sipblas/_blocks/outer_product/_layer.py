"""The whole layer, and its second half."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sipblas._blocks.outer_product import _arguments, _masks, _prepared
from sipblas._blocks.outer_product._contraction import Contraction, copy_projection
from sipblas._blocks.outer_product._projections import project
from sipblas._blocks.outer_product._ranks import Alone, Ranks
from sipblas._blocks.outer_product._weights import Weights
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import BFLOAT16, Array
from sipblas._call._overflow import noting_overflow
from sipblas._call._signature import Signature
from sipblas._call._slices import blocks
from sipblas._gemm._panels import has_bfloat16

Progress = Callable[[int, int], object]

# s counts sequences, r and g residues, and c, i and z the channels before, within and after.
_LAYER = Signature(
    "outer_product_mean", "real act(s, r, c), real weak mask(s, g) -> stored (r, g, z)"
)
_CONTRACT = Signature(
    "contract", "real left(r, i, s), real right(g, i, s), real weak norm(r, g) -> stored (r, g, z)"
)


def outer_product_mean(
    act: Any,
    mask: Any,
    weights: Weights,
    *,
    comm: Any = None,
    progress: Progress | None = None,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute the outer product mean of an alignment.

    Parameters
    ----------
    act : array_like, shape (..., n_seq, n_res, c_m)
        The activations, in bfloat16, float16 or float32. Other types need `dtype`.
    mask : array_like, shape (..., n_seq, n_res), or None
        Boolean or real. Where it is 0 the position adds nothing, whatever `act` holds.
        Leading axes broadcast against those of `act`.
    weights : Weights
    comm : mpi4py.MPI.Intracomm, optional
        Each rank passes its own residues of `act`, in rank order, and the whole mask, and gets
        its own rows. An error on one rank is raised on all.
    progress : callable, optional
        Called as ``progress(done, total)`` on the calling thread as rows of the result finish.
    out : ndarray or Tensor, optional
        Where to put the result. After Ctrl-C it is partly written.
    dtype : {bfloat16, float16, float32}, optional
        The result's type, if not that of `act`.
    workers : int, optional
        Threads for this call; negative values count back from all.

    Returns
    -------
    ndarray or Tensor, shape (..., n_res, n_res, c_z)

    Examples
    --------
    >>> weights = sipblas.opm.Weights([[4]], [[4]], [[1]], variant="boltz")
    >>> sipblas.opm.outer_product_mean(np.ones((5120, 1, 1), np.float16), None, weights)
    array([[[16.]]], dtype=float16)
    """
    return evaluate(act, mask, weights, comm, progress, out, dtype, workers)


def evaluate(
    act: Any,
    mask: Any,
    weights: Weights,
    comm: Any = None,
    progress: Progress | None = None,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
    *,
    autocast: bool = False,
) -> Any:
    """outer_product_mean. With `autocast`, a bfloat16 result is enough to round the factors."""
    ranks = Alone() if comm is None else Ranks(comm)
    with ranks.together():
        c_z = _arguments.output_channels(weights)
        array = _arguments.activations("act", act, weights, "..., n_seq, n_res")
        if not (progress is None or callable(progress)):
            raise TypeError(f"progress must be callable or None, got {progress!r}")
    n_seq, n_own, c_m = array.shape[-3:]
    starts = np.cumsum([0, *ranks.exchange(n_own)])
    core = n_seq, int(starts[-1])

    with ranks.together():
        mask = np.broadcast_to(True, core) if mask is None else as_real_array("mask", mask)
        if mask.shape[-2:] != core:
            raise ValueError(
                f"mask must have shape (..., {core[0]}, {core[1]}) to match act, got {mask.shape}"
            )
        call = _LAYER.bind(array, mask, out=out, dtype=dtype, workers=workers, like=act, z=c_z)
        (array, mask), [result] = call.inputs, call.results
        batch = result.shape[:-3]
        acts = np.broadcast_to(array, (*batch, n_seq, n_own, c_m))
        masks = np.broadcast_to(mask, batch + core)
    ranks.agree(
        lambda: {
            "the shape of mask": masks.shape,
            "the checksum of mask": _masks.checksum(masks),
            "the checksums of weights": _prepared.fingerprint(weights),
        }
    )
    rounds = _arguments.may_round_factors(BFLOAT16 if autocast else array.dtype, result.dtype)
    bfloat16 = all(ranks.exchange(rounds and has_bfloat16()))

    rows = math.prod(batch) * n_own
    layer = _Layer(weights, ranks, starts, bfloat16, call.workers, progress, rows)
    for index in np.ndindex(batch):
        layer.fill(result[index], acts[index], masks[index])
    return call.finish()


@dataclass
class _Layer:
    """What the alignments of one batch share. Rank r has residues starts[r] to starts[r + 1]."""

    weights: Weights
    ranks: Alone
    starts: Array
    bfloat16: bool
    workers: int
    progress: Progress | None
    total_rows: int
    rows_done: int = 0

    def fill(self, out: Array, act: Array, mask: Array) -> None:
        weights, ranks, workers = self.weights, self.ranks, self.workers
        first = self.starts[ranks.rank]
        with ranks.together():
            sequences, cols = _masks.shown(mask)
            starts = np.searchsorted(cols, self.starts)
            own = slice(*starts[ranks.rank :][:2])
            rows = cols[own] - first
            contraction = Contraction(weights, rows, cols, len(sequences), self.bfloat16, workers)
            sides = contraction.left, contraction.right[own]
            packed = _prepared.projection(weights, weights.layer_norm, self.bfloat16)
            for (piece,) in blocks(rows.shape, _masks.PIECE // max(len(sequences), 1)):
                shown = sequences, rows[piece], _masks.by_residue(mask, sequences, cols[own][piece])
                targets = [side[piece] for side in sides]
                project(act, *shown, packed, weights.layer_norm, targets, workers)
        ranks.gather(contraction.right, starts)

        def norm_of(band: Array) -> Array:
            return _masks.band_normaliser(mask, sequences, band + first, cols, workers)

        with ranks.together():
            contraction.run(out, norm_of, self._report)

    def _report(self, rows: int) -> None:
        self.rows_done += rows
        if self.progress is not None:
            self.progress(self.rows_done, self.total_rows)


def contract(
    left: Any,
    right: Any,
    norm: Any,
    weights: Weights,
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Finish the layer from its projections: outer products, output layer and normaliser.

    Parameters
    ----------
    left : array_like, shape (n_left, c_i, n_seq)
    right : array_like, shape (n_right, c_i, n_seq)
    norm : array_like, shape (n_left, n_right)
        As `projections` returns them.
    weights : Weights
    out, dtype, workers : optional
        As in `outer_product_mean`. The default type is that of `left` and `right` together.

    Returns
    -------
    ndarray or Tensor, shape (n_left, n_right, c_z)

    Examples
    --------
    >>> weights = sipblas.opm.Weights([[2]], [[3]], [[1]], variant="boltz")
    >>> left, right, norm = sipblas.opm.projections(np.ones((4, 1, 1), np.float32), None, weights)
    >>> sipblas.opm.contract(left, right, norm, weights)
    array([[[6.]]], dtype=float32)
    """
    c_z = _arguments.output_channels(weights)
    sides = [as_real_array("left", left), as_real_array("right", right)]
    for name, side in zip(("left", "right"), sides, strict=True):
        if side.ndim != 3 or side.shape[1:] != (weights.c_i, sides[0].shape[-1]):
            raise ValueError(
                f"{name} must have shape (n_{name}, c_i, n_seq), with the weights' c_i of "
                f"{weights.c_i} and one n_seq; got {sides[0].shape} and {sides[1].shape}"
            )
    norm, shape = as_real_array("norm", norm), (len(sides[0]), len(sides[1]))
    if norm.shape != shape:
        raise ValueError(f"norm must have shape (n_left, n_right), {shape}, got {norm.shape}")
    call = _CONTRACT.bind(*sides, norm, out=out, dtype=dtype, workers=workers, like=left, z=c_z)
    (*sides, norm), [result] = call.inputs, call.results

    # Masked positions have left their mark as zeros. Integers are the fast way to find them.
    with noting_overflow():
        used: list[Any] = [(s.view(np.uint16) if s.itemsize == 2 else s).any(axis=1) for s in sides]
        sequences = np.flatnonzero(used[0].any(axis=0) | used[1].any(axis=0))
        rows, cols = (np.flatnonzero(used[i].any(axis=1) | norm.any(axis=1 - i)) for i in range(2))
    if sequences.size == 0:
        # The normaliser still divides the bias.
        sides = [np.zeros((n, weights.c_i, 1), bool) for n in shape]
        sequences = np.arange(1)
    bfloat16 = _arguments.may_round_factors(call.common, result.dtype)
    contraction = Contraction(weights, rows, cols, len(sequences), bfloat16, call.workers)
    copy_projection(sides[0], rows, sequences, contraction.left)
    copy_projection(sides[1], cols, sequences, contraction.right)
    contraction.run(
        result, lambda band: _arguments.as_float32(norm[np.ix_(band, cols)]), lambda _: None
    )
    return call.finish()
