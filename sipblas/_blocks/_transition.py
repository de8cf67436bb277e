"""The feed-forward block."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays, _passes, _positions
from sipblas._blocks._block import Run, Sharding, Update, cached
from sipblas._call._dtypes import BFLOAT16, Array

# In passes, the threads share all hidden activations. So many of them take 16 MiB.
_MOST_SHARED = 1 << 22


@dataclass(eq=False, repr=False)
class Transition(Update):
    """A layer norm and two linear layers, with ReLU or SwiGLU between them. Immutable, picklable.

    With ``x`` normalised, the update is ``out(relu(hidden(x)))``, or with a gate
    ``out(silu(gate(x)) * hidden(x))``.

    A call takes ``x`` of shape (..., c) and returns (..., c_out). A mask of shape (...) multiplies
    the update, as in OpenFold.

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

    hidden_w: Annotated[Any, "hidden c"]
    out_w: Annotated[Any, "c_out hidden"]
    _: KW_ONLY
    gate_w: Annotated[Any, "hidden c"] = None
    hidden_b: Annotated[Any, "hidden"] = None
    gate_b: Annotated[Any, "hidden"] = None
    out_b: Annotated[Any, "c_out"] = None
    norm_scale: Annotated[Any, "c"] = None
    norm_offset: Annotated[Any, "c"] = None
    eps: float = 1e-5

    _SHAPES: ClassVar = {"x": "c", "mask": "", "out": "c_out"}

    def __post_init__(self) -> None:
        if self.gate_w is None and self.gate_b is not None:
            raise TypeError("gate_w must be given with gate_b, got None")
        super().__post_init__()

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        return operands

    @cached
    def _layers(self, bfloat16: bool) -> Any:
        return (
            self._linear("hidden", "norm", bfloat16),
            None if self.gate_w is None else self._linear("gate", "norm", bfloat16),
            self._linear("out", None, bfloat16),
        )

    def _sharding(self, held: int) -> Sharding:
        return Sharding(held, held, held)

    def _fill(self, arrays: list[Array], run: Run) -> None:
        (x, mask, result), batch = arrays, arrays[-1].shape[:-1]
        if not result.size:
            return
        for index, line, out in _arrays.as_lines(np.broadcast_to(x, batch + x.shape[-1:]), result):
            factors = None if mask is None else _arrays.dense(np.broadcast_to(mask, batch)[index])
            hidden = run.layers[0]
            is_short = line.shape[1] * hidden.outputs <= _MOST_SHARED
            if is_short and hidden.exceeds_cache:
                self._in_passes(line, factors, out, run)
            else:
                _positions.transition(
                    line, factors, run.layers, self.eps, out, run.adds, run.workers
                )

    def _in_passes(self, line: Array, mask: Array | None, out: Array, run: Run) -> None:
        (hidden, gate, output), bfloat16 = run.layers, run.storage == BFLOAT16
        left = _passes.pack("left", line, [(self.eps, None, None)], bfloat16, run.workers)
        inner = _passes.left_matrix("inner", line.shape[1], hidden.outputs, bfloat16)
        first = _passes.Product(left, hidden, inner, "swiglu" if gate else "relu", gate=gate)
        _passes.run([first], run.workers)
        _passes.run([_passes.Product(inner, output, out, mask=mask, adds=run.adds)], run.workers)
