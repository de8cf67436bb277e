"""Attention within an alignment: along its columns, or along its rows with a pair's bias."""

from typing import Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks.attention._averaging import Averaging
from sipblas._blocks.attention._base import AXES, PAIR_AXES, REQUIRED, Attention
from sipblas._blocks.attention._bias import blocked_bias
from sipblas._blocks.attention._pooled import PooledAttention
from sipblas._call._dtypes import Array, DType
from sipblas._call._signature import Signature


class ColumnAttention(Attention):
    """Attention between the sequences of an alignment, at each residue. Immutable and picklable.

    With ``x`` normalised, each head has the weights
    ``softmax(q(x) . k(x) / sqrt(width) + inf * (mask - 1))`` over the keys. The update is
    ``out(sigmoid(gate(x)) * (weights @ v(x)))``.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w : array_like, shape (heads * width, c)
        Each head's rows are together.
    out_w : array_like, shape (c_out, heads * width)
    heads : int
    q_b, gate_b, out_b : array_like, optional
        The biases.
    norm_scale, norm_offset : array_like, shape (c,), optional
    eps : float, optional
        The layer norm's.
    inf : float, optional
        It shows only where every key is masked, and all then count. From about 1e9 on the logits
        are rounded away, which gives the plain mean of the values.
    """

    _AXES: ClassVar = AXES
    _SIGNATURE = Signature(
        "ColumnAttention", "real x(s, n, c), real weak mask(s, n) -> stored (s, n, c_out)"
    )

    def __init__(
        self,
        q_w: Any,
        k_w: Any,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        *,
        heads: int,
        q_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
    ) -> None:
        self._keep_heads(locals(), REQUIRED)

    def __call__(
        self,
        x: Any,
        mask: Any = None,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update, of shape (..., n_seq, n_res, c_out).

        Parameters
        ----------
        x : array_like, shape (..., n_seq, n_res, c)
        mask : array_like, shape (..., n_seq, n_res), optional
            A key adds nothing where it is 0, whatever it holds, unless all keys are masked.
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, out=out, dtype=dtype, workers=workers)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3), strict=True)
        for each in _arrays.each_in_batch(result.shape[:-3], *arrays):
            x, mask, update = (array.swapaxes(0, 1) for array in each)
            layers.run(x, mask, None, update, workers)


class GlobalAttention(Attention):
    """Column attention with one query for each residue, as in AlphaFold's extra MSA stack.

    The query is ``q(sum(mask * x) / (sum(mask) + count_eps))``, over the sequences. All heads share
    the keys and values. The rest, and the call, are as in `ColumnAttention`.

    Parameters
    ----------
    q_w, gate_w : array_like, shape (heads * width, c)
    k_w, v_w : array_like, shape (width, c)
    out_w, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    count_eps : float, optional
    """

    _AXES: ClassVar = {k: v for k, v in AXES.items() if k != "q_b"} | {
        "k_w": "width c",
        "v_w": "width c",
    }
    _SIGNATURE = Signature(
        "GlobalAttention", "real x(s, n, c), real weak mask(s, n) -> stored (s, n, c_out)"
    )

    def __init__(
        self,
        q_w: Any,
        k_w: Any,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        *,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
        count_eps: float = 1e-10,
    ) -> None:
        numbers = {"eps": eps, "inf": inf, "count_eps": count_eps}
        self._keep(
            locals(), REQUIRED, **{k: _arrays.not_negative(k, v) for k, v in numbers.items()}
        )
        self._sizes["heads"], rest = divmod(self._sizes["inner"], self._sizes["width"])
        if rest:
            raise ValueError(
                f"q_w must have whole heads of k_w's {len(self.k_w)} rows, got {len(self.q_w)} rows"
            )

    def _loop(self, *shared: Any) -> PooledAttention:
        return PooledAttention(*shared, count_epsilon=self.count_eps)

    __call__ = ColumnAttention.__call__
    _fill = ColumnAttention._fill


class RowAttention(Attention):
    """Attention between the residues of each sequence, with a bias from the pair representation.

    Query ``i`` and key ``j`` have ``bias(layer_norm(pair[i, j]))`` added to their logits. The rest
    is as in `ColumnAttention`.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w, out_w, q_b, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    bias_w : array_like, shape (heads, c_z)
    pair_scale, pair_offset : array_like, shape (c_z,), optional
        Of the pair's layer norm.
    """

    _AXES: ClassVar = AXES | PAIR_AXES
    _SIGNATURE = Signature(
        "RowAttention",
        "real x(s, n, c), real weak mask(s, n), real weak pair(n, n, c_z) -> stored (s, n, c_out)",
    )

    def __init__(
        self,
        q_w: Any,
        k_w: Any,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        bias_w: Any,
        *,
        q_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        pair_scale: Any = None,
        pair_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
    ) -> None:
        self._keep_heads(locals(), f"{REQUIRED} bias_w")

    def __call__(
        self,
        x: Any,
        mask: Any,
        pair: Any,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update, of shape (..., n_seq, n_res, c_out).

        Parameters
        ----------
        x, mask, out, dtype, workers
            As in `ColumnAttention.__call__`.
        pair : array_like, shape (..., n_res, n_res, c_z)
        """
        return self._evaluate(x, mask, pair, out=out, dtype=dtype, workers=workers)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3, 3), strict=True)
        for x, mask, pair, update in _arrays.each_in_batch(result.shape[:-3], *arrays):
            layers.run(x, mask, self._bias(pair, layers, workers), update, workers)


class PairWeightedAveraging(Attention):
    """`RowAttention` without queries and keys, so that all sequences have the same weights.

    Parameters
    ----------
    v_w, gate_w, out_w, bias_w, gate_b, out_b, norm_scale, norm_offset, pair_scale, pair_offset
        As in `RowAttention`.
    eps, inf : float, optional
        As in `ColumnAttention`.
    """

    _AXES: ClassVar = {k: v for k, v in AXES.items() if k[:2] not in ("q_", "k_")} | PAIR_AXES
    _MASK_AXES: ClassVar = -2, -2
    _SIGNATURE = Signature(
        "PairWeightedAveraging",
        "real x(s, n, c), real weak mask(n, n), real weak pair(n, n, c_z) -> stored (s, n, c_out)",
    )

    def __init__(
        self,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        bias_w: Any,
        *,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        pair_scale: Any = None,
        pair_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
    ) -> None:
        self._keep_heads(locals(), "v_w gate_w out_w bias_w")

    def __call__(
        self,
        x: Any,
        mask: Any,
        pair: Any,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update, of shape (..., n_seq, n_res, c_out).

        Parameters
        ----------
        x : array_like, shape (..., n_seq, n_res, c)
        mask : array_like, shape (..., n_res, n_res), or None
            Of the pairs, with the keys last. A residue that is masked for all queries adds nothing
            to those that have a key, whatever it holds.
        pair : array_like, shape (..., n_res, n_res, c_z)
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, pair, out=out, dtype=dtype, workers=workers)

    def _loop(self, *shared: Any) -> Averaging:
        return Averaging(*shared)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3, 3), strict=True)
        for x, mask, pair, update in _arrays.each_in_batch(result.shape[:-3], *arrays):
            weights, [kept] = self._bias(pair, layers, workers), blocked_bias(mask[None])
            with np.errstate(all="ignore"):
                shown = kept != 0
                hidden = ~shown & shown.any(axis=1, keepdims=True)
                weights += np.where(kept == 1, 0, np.float32(self.inf) * (kept - 1))
                np.copyto(weights, -np.inf, where=hidden)
                weights -= weights.max(axis=2, keepdims=True)
                np.exp(weights, out=weights)
                weights /= weights.sum(axis=2, keepdims=True)
            layers.run(x, shown.any(axis=(0, 2)), weights, update, workers)
