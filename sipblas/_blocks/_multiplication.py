"""The triangle multiplicative update."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from sipblas._blocks import _arrays, _triangles
from sipblas._blocks._block import COLUMNS, ROWS, Run, Sharding, Update, cached
from sipblas._call._dtypes import FLOAT16, FLOAT32, Array


@dataclass(eq=False, repr=False)
class TriangleMultiplication(Update):
    """The triangle multiplicative update. Immutable and picklable.

    With ``x`` normalised, ``a = mask * sigmoid(left_gate(x)) * left(x)``, and ``b`` likewise from
    the right layers. For each channel, ``t[i, j]`` is the sum over ``k`` of ``a[i, k] * b[j, k]``
    (outgoing) or of ``a[k, i] * b[k, j]`` (incoming). The update is
    ``sigmoid(out_gate(x)) * out(layer_norm(t))``.

    A call takes ``x`` of shape (..., n, n, c) and returns (..., n, n, c_out). Where the mask, of
    shape (..., n, n), is 0 the pair adds nothing to any other, whatever it holds.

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

    left_w: Annotated[Any, "hidden c"]
    left_gate_w: Annotated[Any, "hidden c"]
    right_w: Annotated[Any, "hidden c"]
    right_gate_w: Annotated[Any, "hidden c"]
    out_w: Annotated[Any, "c_out hidden"]
    out_gate_w: Annotated[Any, "c_out c"]
    _: KW_ONLY
    direction: Annotated[str, "outgoing", "incoming"]
    left_b: Annotated[Any, "hidden"] = None
    left_gate_b: Annotated[Any, "hidden"] = None
    right_b: Annotated[Any, "hidden"] = None
    right_gate_b: Annotated[Any, "hidden"] = None
    out_b: Annotated[Any, "c_out"] = None
    out_gate_b: Annotated[Any, "c_out"] = None
    norm_scale: Annotated[Any, "c"] = None
    norm_offset: Annotated[Any, "c"] = None
    center_scale: Annotated[Any, "hidden"] = None
    center_offset: Annotated[Any, "hidden"] = None
    eps: float = 1e-5

    _SHAPES: ClassVar = {"x": "n n c", "mask": "n n", "out": "n n c_out"}
    _PAYS_FOR_SHARDS: ClassVar = True

    @cached
    def _layers(self, bfloat16: bool) -> Any:
        return [
            self._linear(name, "center" if name == "out" else "norm", bfloat16)
            for name in ("left", "left_gate", "right", "right_gate", "out", "out_gate")
        ]

    def _sharding(self, held: int) -> Sharding:
        """Each rank has all the terms of its sums."""
        axis = ROWS if self.direction == "outgoing" else COLUMNS
        return Sharding(axis, axis, axis)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        (x, mask, update), outgoing = arrays, self.direction == "outgoing"
        x, mask = _arrays.readable(x), _arrays.dense(mask if outgoing else mask.T)
        # The factors may pass float16's range before the layer norm brings their sums back.
        storage = FLOAT32 if run.storage == FLOAT16 else run.storage
        with _arrays.writable(update) as out:
            _triangles.multiply_pairs(
                x, mask, outgoing, self.eps, out, run._replace(storage=storage)
            )
