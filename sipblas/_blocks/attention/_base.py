"""What the classes of gated attention share: their parameters, and how those are packed."""

from typing import Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks._block import Block, packed
from sipblas._blocks._steps import WITHOUT_NORM
from sipblas._blocks.attention._bias import pair_bias
from sipblas._blocks.attention._heads import HEAD_MULTIPLE
from sipblas._blocks.attention._lines import LineLoop
from sipblas._blocks.attention._self import SelfAttention
from sipblas._call._arguments import as_index, as_real_array
from sipblas._call._dtypes import Array

AXES = {
    **dict.fromkeys(["q_w", "k_w", "v_w", "gate_w"], "inner c"),
    "out_w": "c_out inner",
    **dict.fromkeys(["q_b", "gate_b"], "inner"),
    "out_b": "c_out",
    **dict.fromkeys(["norm_scale", "norm_offset"], "c"),
}
PAIR_AXES = {"bias_w": "heads c_z", "pair_scale": "c_z", "pair_offset": "c_z"}
REQUIRED = "q_w k_w v_w gate_w out_w"


class Attention(Block):
    # The mask has the lengths of these axes of the input.
    _MASK_AXES: ClassVar[tuple[int, ...]] = -3, -2

    def _keep_heads(self, given: dict[str, Any], required: str, **options: Any) -> None:
        numbers = {name: _arrays.not_negative(name, given[name]) for name in ("eps", "inf")}
        if "heads" in given:
            options["heads"] = as_index("heads", given["heads"])
        self._keep(given, required, **options, **numbers)
        heads = self._sizes.setdefault("heads", options.get("heads", 0))
        if heads < 1 or self._sizes["inner"] % heads or heads != options.get("heads", heads):
            raise ValueError(
                f"heads must divide the {self._sizes['inner']} rows of gate_w, and be the rows of "
                f"any bias_w, got {options.get('heads', heads)}"
            )

    def _pack(self, bfloat16: bool) -> LineLoop:
        """Heads are padded to a width that the kernel takes."""
        width = self._sizes["inner"] // self._sizes["heads"]
        norm = "norm" if self._arguments.get("normalize", True) else None

        def padded(rows: Array) -> Array:
            by_head = rows.reshape(-1, width, *rows.shape[1:])
            spare = [(0, 0), (0, -width % HEAD_MULTIPLE), (0, 0)][: by_head.ndim]
            return np.pad(by_head, spare).reshape(-1, *rows.shape[1:])

        layers = {}
        for name in ("q", "k", "v", "gate", "out", "bias"):
            if self._arguments.get(f"{name}_w") is None:
                continue
            if name == "bias":
                matrix, bias = self._linear(name, "pair" if "pair_scale" in self._AXES else norm)
            elif name == "out":
                matrix, bias = self._linear(name, None)
                matrix = padded(matrix.T).T
            else:
                scale = width**-0.5 if name == "q" else 1
                matrix, bias = (padded(scale * each) for each in self._linear(name, norm))
            layers[name] = packed(matrix, bias, bfloat16)
        return self._loop(
            layers, self._sizes["heads"], self.eps if norm else WITHOUT_NORM, self.inf
        )

    def _loop(self, *shared: Any) -> LineLoop:
        return SelfAttention(*shared)

    def _bias(self, pair: Array, loop: LineLoop, workers: int) -> Array:
        return pair_bias(pair, loop.layers["bias"], self.eps, workers)

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        x = as_real_array("x", operands[0])
        shape = tuple([x.shape[axis] for axis in self._MASK_AXES if x.ndim >= -axis])
        return x, _arrays.attention_mask(operands[1], shape), *operands[2:]
