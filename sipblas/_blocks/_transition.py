"""The feed-forward block."""

from typing import Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays, _positions
from sipblas._blocks._block import Block, packed
from sipblas._call._dtypes import Array, DType
from sipblas._call._signature import Signature


class Transition(Block):
    """A layer norm and two linear layers, with ReLU or SwiGLU between them. Immutable, picklable.

    With ``x`` normalised, the update is ``out(relu(hidden(x)))``, or with a gate
    ``out(silu(gate(x)) * hidden(x))``.

    Parameters
    ----------
    hidden_w : array_like, shape (hidden, c)
    out_w : array_like, shape (c_out, hidden)
    gate_w : array_like, shape (hidden, c), optional
    hidden_b, gate_b, out_b : array_like, optional
        The biases.
    norm_scale, norm_offset : array_like, shape (c,), optional
    eps : float, optional
        The layer norm's.

    Examples
    --------
    >>> block = sipblas.trunk.Transition([[1, 0], [0, 1]], [[2, 3]], eps=0)
    >>> block(np.array([5, 1], np.float32))
    array([2.], dtype=float32)
    """

    _AXES: ClassVar = {
        "hidden_w": "hidden c",
        "out_w": "c_out hidden",
        "gate_w": "hidden c",
        "hidden_b": "hidden",
        "gate_b": "hidden",
        "out_b": "c_out",
        "norm_scale": "c",
        "norm_offset": "c",
    }
    _SIGNATURE = Signature("Transition", "real x(c), optional real weak mask() -> stored (c_out)")

    def __init__(
        self,
        hidden_w: Any,
        out_w: Any,
        *,
        gate_w: Any = None,
        hidden_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        eps: float = 1e-5,
    ) -> None:
        required = "hidden_w out_w" + " gate_w" * (gate_b is not None)
        self._keep(locals(), required, eps=_arrays.not_negative("eps", eps))

    def __call__(
        self,
        x: Any,
        mask: Any = None,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update, of shape (..., c_out).

        Parameters
        ----------
        x : array_like, shape (..., c)
            In bfloat16, float16 or float32. Other types need `dtype`.
        mask : array_like, shape (...), optional
            Multiplies the update, as in OpenFold.
        out : ndarray or Tensor, optional
            Where to put the update.
        dtype : {bfloat16, float16, float32}, optional
            Its type, if not that of the input.
        workers : int, optional
            Threads for this call; negative values count back from all.
        """
        return self._evaluate(x, mask, out=out, dtype=dtype, workers=workers)

    def _pack(self, bfloat16: bool) -> Any:
        return (
            packed(*self._linear("hidden", "norm"), bfloat16),
            None if self.gate_w is None else packed(*self._linear("gate", "norm"), bfloat16),
            packed(*self._linear("out", None), bfloat16),
        )

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        (x, mask), batch = inputs, result.shape[:-1]
        x = _arrays.one_line(np.broadcast_to(_arrays.readable(x), (*batch, x.shape[-1])))
        factors = None if mask is None else _arrays.dense(np.broadcast_to(mask, batch))
        hidden, gate, output = layers
        with _arrays.writable(result, contiguous=True) as out:
            _positions.transition(
                x, factors, hidden, gate, output, self.eps, _arrays.one_line(out), workers
            )
