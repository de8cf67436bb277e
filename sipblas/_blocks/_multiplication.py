"""The triangle multiplicative update."""

from typing import Any, ClassVar

from sipblas._blocks import _arrays, _triangles
from sipblas._blocks._block import Block, one_of, packed
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import FLOAT16, FLOAT32, Array, DType
from sipblas._call._signature import Signature


class TriangleMultiplication(Block):
    """The triangle multiplicative update. Immutable and picklable.

    With ``x`` normalised, ``a = mask * sigmoid(left_gate(x)) * left(x)``, and ``b`` likewise from
    the right layers. For each channel, ``t[i, j]`` is the sum over ``k`` of ``a[i, k] * b[j, k]``
    (outgoing) or of ``a[k, i] * b[k, j]`` (incoming). The update is
    ``sigmoid(out_gate(x)) * out(layer_norm(t))``.

    Parameters
    ----------
    left_w, left_gate_w, right_w, right_gate_w : array_like, shape (hidden, c)
    out_w : array_like, shape (c_out, hidden)
    out_gate_w : array_like, shape (c_out, c)
    direction : {"outgoing", "incoming"}
    left_b, left_gate_b, right_b, right_gate_b, out_b, out_gate_b : array_like, optional
        The biases.
    norm_scale, norm_offset : array_like, shape (c,), optional
    center_scale, center_offset : array_like, shape (hidden,), optional
        Of the layer norm of ``t``.
    eps : float, optional
        Of both layer norms.
    """

    _AXES: ClassVar = {
        **dict.fromkeys(["left_w", "left_gate_w", "right_w", "right_gate_w"], "hidden c"),
        "out_w": "c_out hidden",
        "out_gate_w": "c_out c",
        **dict.fromkeys(["left_b", "left_gate_b", "right_b", "right_gate_b"], "hidden"),
        **dict.fromkeys(["out_b", "out_gate_b"], "c_out"),
        **dict.fromkeys(["norm_scale", "norm_offset"], "c"),
        **dict.fromkeys(["center_scale", "center_offset"], "hidden"),
    }
    _SIGNATURE = Signature(
        "TriangleMultiplication", "real x(n, n, c), real weak mask(n, n) -> stored (n, n, c_out)"
    )

    def __init__(
        self,
        left_w: Any,
        left_gate_w: Any,
        right_w: Any,
        right_gate_w: Any,
        out_w: Any,
        out_gate_w: Any,
        *,
        direction: str,
        left_b: Any = None,
        left_gate_b: Any = None,
        right_b: Any = None,
        right_gate_b: Any = None,
        out_b: Any = None,
        out_gate_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        center_scale: Any = None,
        center_offset: Any = None,
        eps: float = 1e-5,
    ) -> None:
        self._keep(
            locals(),
            "left_w left_gate_w right_w right_gate_w out_w out_gate_w",
            direction=one_of("direction", direction, "outgoing", "incoming"),
            eps=_arrays.not_negative("eps", eps),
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
            Where it is 0 the pair adds nothing to any other, whatever it holds.
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, out=out, dtype=dtype, workers=workers)

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        x = as_real_array("x", operands[0])
        return x, _arrays.mask_or_ones(operands[1], x.shape[-3:-1])

    def _pack(self, bfloat16: bool) -> Any:
        return [
            packed(*self._linear(name, "center" if name == "out" else "norm"), bfloat16)
            for name in ("left", "left_gate", "right", "right_gate", "out", "out_gate")
        ]

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        outgoing = self.direction == "outgoing"
        # The factors may pass float16's range before the layer norm brings their sums back.
        storage = FLOAT32 if storage == FLOAT16 else storage
        arrays = zip([*inputs, result], (3, 2, 3), strict=True)
        for x, mask, update in _arrays.each_in_batch(result.shape[:-3], *arrays):
            with _arrays.writable(update) as out:
                _triangles.multiplicative_update(
                    _arrays.readable(x),
                    _arrays.dense(mask if outgoing else mask.T),
                    outgoing,
                    layers,
                    self.eps,
                    storage,
                    out,
                    workers,
                )
