"""A linear layer by itself, as a stack has some between its blocks."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from sipblas._blocks import _arrays, _passes
from sipblas._blocks._block import Block, Run, cached
from sipblas._blocks._steps import WITHOUT_NORM, Layer
from sipblas._call._dtypes import BFLOAT16, Array


@dataclass(eq=False, repr=False)
class Linear(Block):
    """It takes no mask."""

    out_w: Annotated[Any, "c_out c"]
    out_b: Annotated[Any, "c_out"] = None

    _SHAPES: ClassVar = {"x": "c", "mask": "", "out": "c_out"}

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        return operands

    @cached
    def _layers(self, bfloat16: bool) -> Layer:
        return self._linear("out", None, bfloat16)

    def _fill(self, arrays: list[Array], run: Run) -> None:
        stages, bfloat16 = [(WITHOUT_NORM, None, None)], run.storage == BFLOAT16
        for _, line, out in _arrays.as_lines(arrays[0], arrays[-1]):
            left = _passes.pack("left", line, stages, bfloat16, run.workers)
            _passes.run([_passes.Product(left, run.layers, out, adds=run.adds)], run.workers)
