"""What the classes of gated attention share: their parameters, and how those are packed."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks._block import Block, Run, cached
from sipblas._blocks._steps import WITHOUT_NORM, Layer
from sipblas._blocks._workspace import reused
from sipblas._blocks.attention._bias import blocked_bias, pair_bias
from sipblas._blocks.attention._heads import HEAD_MULTIPLE
from sipblas._blocks.attention._lines import LineLoop, SelfAttention
from sipblas._call._dtypes import FLOAT32, Array


@dataclass(eq=False, repr=False)
class Attention(Block):
    _: KW_ONLY
    gate_b: Annotated[Any, "inner"] = None
    out_b: Annotated[Any, "c_out"] = None
    norm_scale: Annotated[Any, "c"] = None
    norm_offset: Annotated[Any, "c"] = None
    eps: float = 1e-5
    inf: float = 1e9

    _LOOP: ClassVar[type[LineLoop]] = SelfAttention
    _PAYS_FOR_SHARDS: ClassVar = True
    _mask: ClassVar = staticmethod(_arrays.attention_mask)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._count_heads()

    def _count_heads(self) -> None:
        given = self._arguments.get("heads", self._sizes.get("heads", 0))
        heads = self._sizes.setdefault("heads", given)
        if heads < 1 or self._sizes["inner"] % heads or heads != given:
            raise ValueError(
                f"heads must divide the {self._sizes['inner']} rows of gate_w, and be the rows of "
                f"any bias_w, got {given}"
            )

    @cached
    def _layers(self, bfloat16: bool) -> LineLoop:
        """Heads are padded to a width that the kernel takes."""
        width = self._sizes["inner"] // self._sizes["heads"]
        norm = "norm" if self._arguments.get("normalize", True) else None

        def padded(array: Any, axis: int) -> Any:
            if array is None or width % HEAD_MULTIPLE == 0:
                return array
            ends = np.arange(width, array.shape[axis] + 1, width)
            return np.ascontiguousarray(
                np.insert(array, ends.repeat(-width % HEAD_MULTIPLE), 0, axis)
            )

        layers: dict[str, Layer] = {}
        for name in ("q", "k", "v", "gate", "out", "bias"):
            matrix, bias = self._arguments.get(f"{name}_w"), self._arguments.get(f"{name}_b")
            if matrix is None:
                continue
            if name == "bias":
                own_norm = "pair" if isinstance(self, WithPair) else norm
                layers[name] = self._packed(matrix, bias, own_norm, bfloat16)
            elif name == "out":
                layers[name] = self._packed(padded(matrix, 1), bias, None, bfloat16)
            else:
                scale = width**-0.5 if name == "q" else 1
                layers[name] = self._packed(
                    padded(matrix, 0), padded(bias, 0), norm, bfloat16, scale
                )
        eps, count_eps = self.eps if norm else WITHOUT_NORM, self._arguments.get("count_eps", 0)
        return self._LOOP(layers, self._sizes["heads"], eps, self.inf, count_eps)

    def _bias(self, lines: Array, run: Run, are_keys: bool = False) -> Array:
        """The bias of all pairs, from this rank's lines. Each is that of a query, or of a key."""
        if run.ranks.size == 1:
            return self._blocked(lines.swapaxes(0, 1) if are_keys else lines, run)
        # The kernels' layout depends on the tier, so the ranks gather a plain one.
        (count, n, _), starts = lines.shape, run.ranks.starts(len(lines))
        whole = reused("plain bias", (n, self._sizes["heads"], n), FLOAT32)
        if count:
            by_line = self._blocked(lines.swapaxes(0, 1), run).transpose(2, 0, 1, 3)
            whole[starts[run.ranks.rank] :][:count] = by_line.reshape(count, len(whole[0]), -1)[
                ..., :n
            ]
        run.ranks.gather(whole, starts)
        by_head = whole.transpose(1, 2, 0) if are_keys else whole.swapaxes(0, 1)
        return blocked_bias(by_head, run.workers, partial(reused, "bias"))

    def _blocked(self, pair: Array, run: Run) -> Array:
        """Without a layer for it, the pair is the bias itself."""
        layer, allocate = run.layers.layers.get("bias"), partial(reused, "bias")
        if layer is None:
            return blocked_bias(pair.transpose(2, 0, 1), run.workers, allocate)
        return pair_bias(pair, layer, self.eps, run.workers, allocate)


@dataclass(eq=False, repr=False)
class WithQueries(Attention):
    q_w: Annotated[Any, "inner c"]
    k_w: Annotated[Any, "inner c"]
    v_w: Annotated[Any, "inner c"]
    gate_w: Annotated[Any, "inner c"]
    out_w: Annotated[Any, "c_out inner"]


@dataclass(eq=False, repr=False)
class WithPair(Attention):
    _: KW_ONLY
    pair_scale: Annotated[Any, "c_z"] = None
    pair_offset: Annotated[Any, "c_z"] = None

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
        """Compute the update. The block's class gives the shapes, and what the mask does.

        Parameters
        ----------
        x, mask, out, dtype, workers
            As in `Transition.__call__`.
        pair : array_like, shape (..., n_res, n_res, c_z)
        """
        return self._evaluate(x, mask, pair, out=out, dtype=dtype, workers=workers)
