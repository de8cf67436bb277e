"""Attention within the pair representation."""

from typing import Any, ClassVar

from sipblas._blocks import _arrays
from sipblas._blocks._block import one_of
from sipblas._blocks.attention._base import AXES, REQUIRED, Attention
from sipblas._call._dtypes import Array, DType
from sipblas._call._signature import Signature


class TriangleAttention(Attention):
    """Attention along the rows or the columns of the pair representation, which biases it too.

    At the starting node, query ``(i, j)`` and key ``(i, k)`` have ``bias(x[j, k])`` added to their
    logits. The ending node is the same on the transposed pairs and mask. The rest is as in
    `ColumnAttention`.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w, out_w, q_b, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    bias_w : array_like, shape (heads, c)
    node : {"starting", "ending"}
    variant : {"alphafold2", "alphafold3", "openfold3"}, optional
        AlphaFold 3 transposes the mask at both nodes, and the bias at neither. "openfold3" is
        AlphaFold 2's with the bias transposed, as with OpenFold3's ``transpose_bias=True``.
    """

    _AXES: ClassVar = AXES | {"bias_w": "heads c"}
    _SIGNATURE = Signature(
        "TriangleAttention", "real x(n, n, c), real weak mask(n, n) -> stored (n, n, c_out)"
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
        node: str,
        q_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
        variant: str = "alphafold2",
    ) -> None:
        self._keep_heads(
            locals(),
            f"{REQUIRED} bias_w",
            node=one_of("node", node, "starting", "ending"),
            variant=one_of("variant", variant, "alphafold2", "alphafold3", "openfold3"),
        )

    def __call__(
        self,
        x: Any,
        mask: Any = None,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update, of shape (..., n, n, c_out).

        Parameters
        ----------
        x : array_like, shape (..., n, n, c)
        mask : array_like, shape (..., n, n), optional
            As in `ColumnAttention.__call__`.
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, out=out, dtype=dtype, workers=workers)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3), strict=True)
        for pair, mask, update in _arrays.each_in_batch(result.shape[:-3], *arrays):
            x = pair = _arrays.readable(pair)
            ends, third = self.node == "ending", self.variant == "alphafold3"
            if ends:
                x, update = x.swapaxes(0, 1), update.swapaxes(0, 1)
            biasing = {"alphafold2": x, "alphafold3": pair, "openfold3": x.swapaxes(0, 1)}
            bias = self._bias(biasing[self.variant], layers, workers)
            layers.run(x, mask.T if ends or third else mask, bias, update, workers)
