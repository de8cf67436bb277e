"""One layer of a diffusion transformer, over tokens or over windows of atoms."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np

from sipblas._blocks import _arrays, _passes
from sipblas._blocks._block import Block, cached
from sipblas._blocks._passes import Product
from sipblas._blocks._steps import WITHOUT_NORM, Layer
from sipblas._blocks._workspace import reused
from sipblas._blocks.attention._bare import attend_lines
from sipblas._blocks.attention._bias import blocked_bias, pair_bias
from sipblas._call._arrays import empty
from sipblas._call._dtypes import FLOAT32, Array

# Each of these names an adaptive layer norm: before attention, its keys, and the transition.
_NORMS = ("first", "keys", "second")
_GATES = ("out_gate", "down_gate")
_Conditioning = dict[str, Array]


@dataclass(eq=False, repr=False)
class DiffusionLayer(Block):
    """Attention and a transition, both conditioned on a second input `s`.

    Each adaptive norm is ``sigmoid(times(n)) * layer_norm(x) + plus(n)``, where ``n`` is ``s``
    after a layer norm with a scale of its own. The layer is::

        b = first(x)
        x += sigmoid(out_gate(s)) * out(sigmoid(gate(b)) * attend(q(b), k(keys(b)), v(keys(b))))
        b = second(x)
        x += sigmoid(down_gate(s)) * down(silu(swish(b)) * hidden(b) * factor(b))

    `keys` and `factor` may be missing. With `masks_transition`, the mask multiplies the last term.

    A sampler gives the same pairs at every step, and for atoms the same `s`. So the layer is
    called in three parts, `conditioning`, `bias` and `apply`, whose results the caller can keep.
    """

    q_w: Annotated[Any, "inner c"]
    k_w: Annotated[Any, "inner c"]
    v_w: Annotated[Any, "inner c"]
    gate_w: Annotated[Any, "inner c"]
    out_w: Annotated[Any, "c inner"]
    hidden_w: Annotated[Any, "hidden c"]
    swish_w: Annotated[Any, "hidden c"]
    down_w: Annotated[Any, "c hidden"]
    first_times_w: Annotated[Any, "c c_s"]
    first_plus_w: Annotated[Any, "c c_s"]
    second_times_w: Annotated[Any, "c c_s"]
    second_plus_w: Annotated[Any, "c c_s"]
    out_gate_w: Annotated[Any, "c c_s"]
    down_gate_w: Annotated[Any, "c c_s"]
    _: KW_ONLY
    heads: int
    factor_w: Annotated[Any, "hidden c"] = None
    keys_times_w: Annotated[Any, "c c_s"] = None
    keys_plus_w: Annotated[Any, "c c_s"] = None
    bias_w: Annotated[Any, "heads c_z"] = None
    q_b: Annotated[Any, "inner"] = None
    first_times_b: Annotated[Any, "c"] = None
    keys_times_b: Annotated[Any, "c"] = None
    second_times_b: Annotated[Any, "c"] = None
    out_gate_b: Annotated[Any, "c"] = None
    down_gate_b: Annotated[Any, "c"] = None
    first_scale: Annotated[Any, "c_s"] = None
    keys_scale: Annotated[Any, "c_s"] = None
    second_scale: Annotated[Any, "c_s"] = None
    pair_scale: Annotated[Any, "c_z"] = None
    normalizes_pair: bool = True
    masks_transition: bool = False
    eps: float = 1e-5
    inf: float = 1e9

    @cached
    def _layers(self, bfloat16: bool) -> dict[str, Layer]:
        norms = {f"{norm}_{part}": norm for norm in _NORMS for part in ("times", "plus")}
        norms["bias"] = "pair"
        scales = {"q": (self._sizes["inner"] // self.heads) ** -0.5}
        given = [key for key, value in self._arguments.items() if value is not None]
        return {
            name: self._linear(name, norms.get(name), bfloat16, scales.get(name, 1))
            for name in [key.removesuffix("_w") for key in given if key.endswith("_w")]
        }

    def conditioning(self, s: Array, bfloat16: bool, workers: int) -> _Conditioning:
        """`s` is (lines, n, c_s), with one line or that of each sample."""
        layers, s = self._layers(bfloat16), _arrays.readable(_distinct(s))
        normed = _passes.pack("left", s, [(self.eps, None, None)], bfloat16, workers)
        plain = _passes.pack("inner", s, [(WITHOUT_NORM, None, None)], bfloat16, workers)
        names = [name for name in layers if name.startswith(_NORMS) or name in _GATES]
        arrays = empty((len(names), *s.shape[:2], self._sizes["c"]), FLOAT32)
        products = [
            Product(
                plain if name in _GATES else normed,
                layers[name],
                out,
                "" if name.endswith("plus") else "sigmoid",
            )
            for name, out in zip(names, arrays, strict=True)
        ]
        _passes.run(products, workers)
        return dict(zip(names, arrays, strict=True))

    def bias(self, pair: Array, bfloat16: bool, workers: int) -> Array:
        """`pair` is (lines, windows, queries, keys, c_z). Tokens have one window."""
        pair = _distinct(pair)
        if self.bias_w is None:
            return blocked_bias(np.moveaxis(pair, -1, 2), workers)
        eps = self.eps if self.normalizes_pair else WITHOUT_NORM
        return pair_bias(pair, self._layers(bfloat16)["bias"], eps, workers)

    def apply(
        self,
        x: Array,
        conditioning: _Conditioning,
        bias: Array,
        mask: Array | None,
        window: tuple[int, int],
        bfloat16: bool,
        workers: int,
    ) -> None:
        """Update `x`, of shape (lines, n, c), in place. The mask is (lines, n).

        Each line of the bias serves as many neighbouring lines. `window` counts the queries of
        each, and the keys that are centred on them.
        """
        layers, (lines, n, _) = self._layers(bfloat16), x.shape

        def normed(name: str, *norms: str) -> Any:
            parts = (
                (conditioning[f"{each}_times"], conditioning[f"{each}_plus"]) for each in norms
            )
            return _passes.pack(name, x, [(self.eps, *each) for each in parts], bfloat16, workers)

        # Each line has room for whole windows, and the keys beyond its ends are masked zeros.
        (queries, keys), windows = window, bias.shape[1]
        margin, inner = (keys - queries) // 2, self._sizes["inner"]
        padded = reused("factors", (5, lines, windows * queries + 2 * margin, inner), FLOAT32)
        padded[:3, :, :margin] = padded[:3, :, margin + n :] = 0
        q, k, v, gate, attended = padded[:, :, margin : margin + n]
        kept = np.zeros(padded.shape[1:3], FLOAT32)
        kept[:, margin : margin + n] = 1 if mask is None else mask

        left = normed("left", "first")
        source = left if self.keys_times_w is None else normed("inner", "first", "keys")
        projections = [
            Product(left, layers["q"], q),
            Product(source, layers["k"], k),
            Product(source, layers["v"], v),
            Product(left, layers["gate"], gate, "sigmoid"),
        ]
        _passes.run(projections, workers)
        self._attend(padded, bias, kept, window, bfloat16, workers)
        left = _passes.pack("left", attended, [(WITHOUT_NORM, gate, None)], bfloat16, workers)
        scale = conditioning["out_gate"]
        _passes.run([Product(left, layers["out"], x, scale=scale, adds=True)], workers)

        left = normed("left", "second")
        hidden = _passes.left_matrix("inner", lines * n, self._sizes["hidden"], bfloat16)
        swish, factor = layers["swish"], layers.get("factor")
        up = Product(left, layers["hidden"], hidden, "swiglu", gate=swish, factor=factor)
        _passes.run([up], workers)
        scale = conditioning["down_gate"]
        rows = _arrays.dense(kept[:, margin : margin + n]) if self.masks_transition else None
        _passes.run(
            [Product(hidden, layers["down"], x, scale=scale, mask=rows, adds=True)], workers
        )

    def _attend(
        self,
        padded: Array,
        bias: Array,
        mask: Array,
        window: tuple[int, int],
        bfloat16: bool,
        workers: int,
    ) -> None:
        """`padded` has the queries, keys and values first, and gets the result last."""
        (queries, keys), lines = window, len(mask)
        (array, line, row, _), width = padded.strides, padded.shape[-1] // self.heads
        batch, first_query = (len(bias), lines // len(bias), bias.shape[1]), (keys - queries) // 2

        def in_windows(index: int, first: int, length: int) -> Array:
            strides = batch[1] * line, line, queries * row, width * 4, row, 4
            shape = *batch, self.heads, length, width
            return np.ndarray(shape, FLOAT32, padded, index * array + first * row, strides)

        q, out = in_windows(0, first_query, queries), in_windows(4, first_query, queries)
        strides = batch[1] * mask.strides[0], mask.strides[0], queries * 4, 4
        kept = np.ndarray((*batch, keys), FLOAT32, mask, 0, strides)
        operands = q, in_windows(1, 0, keys), in_windows(2, 0, keys), out, bias[:, None], kept
        for each in zip(*operands, strict=True):
            attend_lines(list(each), 1, self.inf, bfloat16, workers)


def _distinct(array: Array) -> Array:
    """Only its first line if all have the same bits, as the samples of one input mostly do."""
    bits = array.view(f"u{array.itemsize}")
    return array[:1] if all(np.array_equal(bits[0], each) for each in bits[1:]) else array
