"""Attention within the single representation."""

from typing import Any, ClassVar

from sipblas._blocks import _arrays
from sipblas._blocks.attention._base import AXES, PAIR_AXES, REQUIRED, Attention
from sipblas._blocks.attention._bias import blocked_bias
from sipblas._call._arguments import as_flag
from sipblas._call._dtypes import Array, DType
from sipblas._call._signature import Signature


class PairBiasAttention(Attention):
    """Attention within the single representation, with a bias from the pair representation.

    It is `RowAttention` for one sequence.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w, out_w, heads, q_b, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    bias_w, pair_scale, pair_offset : optional
        As in `RowAttention`. Without `bias_w`, the pair is the bias itself, with the heads last.
    normalize : bool, optional
        False if the caller applies the layer norm of ``x``, as in Boltz 2 and ESMFold.
    """

    _AXES: ClassVar = AXES | PAIR_AXES
    _MASK_AXES: ClassVar = (-2,)
    _SIGNATURE = Signature(
        "PairBiasAttention",
        "real x(n, c), real weak mask(n), real weak pair(n, n, c_z) -> stored (n, c_out)",
    )

    def __init__(
        self,
        q_w: Any,
        k_w: Any,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        bias_w: Any = None,
        *,
        heads: int,
        q_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        pair_scale: Any = None,
        pair_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
        normalize: bool = True,
    ) -> None:
        normalize = as_flag("normalize", normalize)
        if not (normalize or (norm_scale is None and norm_offset is None)):
            raise ValueError("norm_scale and norm_offset must be None if normalize is False")
        required = REQUIRED + " bias_w" * (pair_scale is not None or pair_offset is not None)
        self._keep_heads(locals(), required, normalize=normalize)
        self._sizes.setdefault("c_z", self._sizes["heads"])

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
        """Compute the update, of shape (..., n, c_out).

        Parameters
        ----------
        x : array_like, shape (..., n, c)
        mask : array_like, shape (..., n), or None
            As in `ColumnAttention.__call__`.
        pair : array_like, shape (..., n, n, c_z)
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, pair, out=out, dtype=dtype, workers=workers)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (2, 1, 3, 2), strict=True)
        for x, mask, pair, update in _arrays.each_in_batch(result.shape[:-2], *arrays):
            if self.bias_w is None:
                bias = blocked_bias(pair.transpose(2, 0, 1))
            else:
                bias = self._bias(pair, layers, workers)
            layers.run(x[None], mask[None], bias, update[None], workers)
