"""The whole outer product mean, and its second half."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks._block import Run, storage_type
from sipblas._blocks._ranks import Ranks
from sipblas._blocks.outer_product import _masks
from sipblas._blocks.outer_product._contraction import Contraction, copy_projection
from sipblas._blocks.outer_product._weights import Weights, activations, require_weights
from sipblas._call._dtypes import BFLOAT16
from sipblas._call._overflow import noting_overflow
from sipblas._call._signature import Signature
from sipblas._gemm._panels import has_bfloat16
from sipblas._machine._threads import default_threads

_CONTRACT = Signature(
    "contract",
    "real left(n_left, c_i, n_seq), real right(n_right, c_i, n_seq), "
    "real weak norm(n_left, n_right) -> stored (n_left, n_right, c_z)",
    batched=False,
)


def outer_product_mean(
    act: Any,
    mask: Any,
    weights: Weights,
    *,
    comm: Any = None,
    progress: Callable[[int, int], object] | None = None,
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
    ranks, done = Ranks(comm), 0

    def report(rows: int) -> None:
        nonlocal done
        done += rows
        if progress is not None:
            progress(done, math.prod(result.shape[:-2]))

    with ranks.together():
        require_weights(weights, needs_output=True)
        array = activations("act", act, weights, "..., n_seq, n_res")
        if not (progress is None or callable(progress)):
            raise TypeError(f"progress must be callable or None, got {progress!r}")
        core = array.shape[-3], ranks.starts(array.shape[-2])[-1]
        call = weights._bind((array, _masks.checked(mask, core)), act, out, dtype, workers)
        [result], inputs, threads = call.results, call.inputs, call.workers
        if ranks.size > 1:
            ranks.agree(
                {
                    "the shape of mask": (shape := result.shape[:-3] + core),
                    "the checksum of mask": _masks.checksum(np.broadcast_to(inputs[1], shape)),
                    "the checksums of weights": weights._checksums(),
                }
            )
            share = ranks.share_of_cores()
            threads = threads or min(share, default_threads())
        storage = storage_type(array.dtype, result.dtype)
        layers = weights._layers(storage == BFLOAT16 and has_bfloat16())
        weights._fill([*inputs, result], Run(layers, storage, threads, ranks=ranks), report)
    return call.finish()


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
    """Finish the block from its projections: outer products, output layer and normaliser.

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
    require_weights(weights, needs_output=True)
    sizes: dict[str, Any] = {"c_i": weights.c_i, "c_z": weights.c_z}
    call = _CONTRACT.bind(left, right, norm, out=out, dtype=dtype, workers=workers, **sizes)
    (*sides, norm), [result] = call.inputs, call.results

    # Masked positions have left their mark as zeros. Integers are the fast way to find them.
    with noting_overflow():
        used: list[Any] = [(s.view(np.uint16) if s.itemsize == 2 else s).any(axis=1) for s in sides]
        sequences = np.flatnonzero(used[0].any(axis=0) | used[1].any(axis=0))
        rows, cols = (np.flatnonzero(used[i].any(axis=1) | norm.any(axis=1 - i)) for i in range(2))
    if sequences.size == 0:
        # The normaliser still divides the bias.
        sides = [np.zeros((n, weights.c_i, 1), bool) for n in norm.shape]
        sequences = np.arange(1)
    bfloat16 = storage_type(call.common, result.dtype) == BFLOAT16
    contraction = Contraction(weights, rows, cols, len(sequences), bfloat16, call.workers)
    copy_projection(sides[0], rows, sequences, contraction.left)
    copy_projection(sides[1], cols, sequences, contraction.right)
    contraction.run(
        result, lambda band: _arrays.dense(norm[np.ix_(rows[band], cols)]), lambda _: None
    )
    return call.finish()
