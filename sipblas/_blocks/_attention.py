"""Gated attention in its forms. They differ in which axis is attended to, and in their bias."""

import operator
from typing import Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays, _attend
from sipblas._blocks._block import Block, one_of, packed
from sipblas._blocks._steps import HEAD_MULTIPLE, WITHOUT_NORM
from sipblas._call._arguments import as_flag, as_index, as_real_array
from sipblas._call._dtypes import Array, DType
from sipblas._call._signature import Signature

_AXES = {
    **dict.fromkeys(["q_w", "k_w", "v_w", "gate_w"], "inner c"),
    "out_w": "c_out inner",
    **dict.fromkeys(["q_b", "gate_b"], "inner"),
    "out_b": "c_out",
    **dict.fromkeys(["norm_scale", "norm_offset"], "c"),
}
_PAIR_AXES = {"bias_w": "heads c_z", "pair_scale": "c_z", "pair_offset": "c_z"}
_REQUIRED = "q_w k_w v_w gate_w out_w"


class _Attention(Block):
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

    def _pack(self, bfloat16: bool) -> Any:
        """The query, key, value, gate, output and bias. Heads are padded as the kernel wants."""
        width = self._sizes["inner"] // self._sizes["heads"]
        norm = "norm" if self._arguments.get("normalize", True) else None

        def padded(rows: Array) -> Array:
            by_head = rows.reshape(-1, width, *rows.shape[1:])
            spare = [(0, 0), (0, -width % HEAD_MULTIPLE), (0, 0)][: by_head.ndim]
            return np.pad(by_head, spare).reshape(-1, *rows.shape[1:])

        layers = dict.fromkeys(["q", "k", "v", "gate", "out", "bias"])
        for name in layers:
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
        return list(layers.values())

    def _bias(self, pair: Array, layers: Any, workers: int) -> Array:
        """From a pair for each query and key."""
        bias = _arrays.empty_bias(self._sizes["heads"], len(pair), len(pair))
        _attend.pair_bias(
            _arrays.readable(pair).swapaxes(0, 1), layers[-1], self.eps, bias, workers
        )
        return bias

    def _attend(
        self, x: Array, mask: Array, bias: Array | None, layers: Any, update: Array, workers: int
    ) -> None:
        """Along the second axis of `x`, `mask` and `update`."""
        eps = self.eps if self._arguments.get("normalize", True) else WITHOUT_NORM
        with _arrays.writable(update) as out:
            _attend.gated_attention(
                _arrays.readable(x),
                _arrays.dense(mask),
                bias,
                layers[:-1],
                self._sizes["heads"],
                eps,
                self.inf,
                self._arguments.get("count_eps"),
                out,
                workers,
            )

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        x = as_real_array("x", operands[0])
        return x, _arrays.attention_mask(operands[1], x.shape[-3:-1]), *operands[2:]


class ColumnAttention(_Attention):
    """Attention between the sequences of an alignment, at each residue. Immutable and picklable.

    With ``x`` normalised, each head has the weights
    ``softmax(q(x) . k(x) / sqrt(width) + inf * (mask - 1))`` over the keys. The update is
    ``out(sigmoid(gate(x)) * (weights @ v(x)))``.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w : array_like, shape (heads * width, c)
        Each head's rows are together.
    out_w : array_like, shape (c_out, heads * width)
    heads : int
    q_b, gate_b, out_b : array_like, optional
        The biases.
    norm_scale, norm_offset : array_like, shape (c,), optional
    eps : float, optional
        The layer norm's.
    inf : float, optional
        It shows only where every key is masked, and all then count. From about 1e9 on the logits
        are rounded away, which gives the plain mean of the values.
    """

    _AXES: ClassVar = _AXES
    _SIGNATURE = Signature(
        "ColumnAttention", "real x(s, n, c), real weak mask(s, n) -> stored (s, n, c_out)"
    )

    def __init__(
        self,
        q_w: Any,
        k_w: Any,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        *,
        heads: int,
        q_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
    ) -> None:
        self._keep_heads(locals(), _REQUIRED)

    def __call__(
        self,
        x: Any,
        mask: Any = None,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update, of shape (..., n_seq, n_res, c_out).

        Parameters
        ----------
        x : array_like, shape (..., n_seq, n_res, c)
        mask : array_like, shape (..., n_seq, n_res), optional
            A key adds nothing where it is 0, whatever it holds, unless all keys are masked.
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, out=out, dtype=dtype, workers=workers)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3), strict=True)
        for each in _arrays.each_in_batch(result.shape[:-3], *arrays):
            x, mask, update = (array.swapaxes(0, 1) for array in each)
            self._attend(x, mask, None, layers, update, workers)


class GlobalAttention(_Attention):
    """Column attention with one query for each residue, as in AlphaFold's extra MSA stack.

    The query is ``q(sum(mask * x) / (sum(mask) + count_eps))``, over the sequences. All heads share
    the keys and values. The rest, and the call, are as in `ColumnAttention`.

    Parameters
    ----------
    q_w, gate_w : array_like, shape (heads * width, c)
    k_w, v_w : array_like, shape (width, c)
    out_w, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    count_eps : float, optional
    """

    _AXES: ClassVar = {k: v for k, v in _AXES.items() if k != "q_b"} | {
        "k_w": "width c",
        "v_w": "width c",
    }
    _SIGNATURE = Signature(
        "GlobalAttention", "real x(s, n, c), real weak mask(s, n) -> stored (s, n, c_out)"
    )

    def __init__(
        self,
        q_w: Any,
        k_w: Any,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        *,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
        count_eps: float = 1e-10,
    ) -> None:
        numbers = {"eps": eps, "inf": inf, "count_eps": count_eps}
        self._keep(
            locals(), _REQUIRED, **{k: _arrays.not_negative(k, v) for k, v in numbers.items()}
        )
        self._sizes["heads"], rest = divmod(self._sizes["inner"], self._sizes["width"])
        if rest:
            raise ValueError(
                f"q_w must have whole heads of k_w's {len(self.k_w)} rows, got {len(self.q_w)} rows"
            )

    __call__ = ColumnAttention.__call__
    _fill = ColumnAttention._fill


class RowAttention(_Attention):
    """Attention between the residues of each sequence, with a bias from the pair representation.

    Query ``i`` and key ``j`` have ``bias(layer_norm(pair[i, j]))`` added to their logits. The rest
    is as in `ColumnAttention`.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w, out_w, q_b, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    bias_w : array_like, shape (heads, c_z)
    pair_scale, pair_offset : array_like, shape (c_z,), optional
        Of the pair's layer norm.
    """

    _AXES: ClassVar = _AXES | _PAIR_AXES
    _SIGNATURE = Signature(
        "RowAttention",
        "real x(s, n, c), real weak mask(s, n), real weak pair(n, n, c_z) -> stored (s, n, c_out)",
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
        q_b: Any = None,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        pair_scale: Any = None,
        pair_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
    ) -> None:
        self._keep_heads(locals(), f"{_REQUIRED} bias_w")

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
        """Compute the update, of shape (..., n_seq, n_res, c_out).

        Parameters
        ----------
        x, mask, out, dtype, workers
            As in `ColumnAttention.__call__`.
        pair : array_like, shape (..., n_res, n_res, c_z)
        """
        return self._evaluate(x, mask, pair, out=out, dtype=dtype, workers=workers)

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3, 3), strict=True)
        for x, mask, pair, update in _arrays.each_in_batch(result.shape[:-3], *arrays):
            self._attend(x, mask, self._bias(pair, layers, workers), layers, update, workers)


class TriangleAttention(_Attention):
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

    _AXES: ClassVar = _AXES | {"bias_w": "heads c"}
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
            f"{_REQUIRED} bias_w",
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
            self._attend(x, mask.T if ends or third else mask, bias, layers, update, workers)


class PairBiasAttention(_Attention):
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

    _AXES: ClassVar = _AXES | _PAIR_AXES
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
        required = _REQUIRED + " bias_w" * (pair_scale is not None or pair_offset is not None)
        self._keep_heads(locals(), required, normalize=normalize)
        self._sizes.setdefault("c_z", operator.index(heads))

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

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        x = as_real_array("x", operands[0])
        return x, _arrays.attention_mask(operands[1], x.shape[-2:-1]), operands[2]

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (2, 1, 3, 2), strict=True)
        for x, mask, pair, update in _arrays.each_in_batch(result.shape[:-2], *arrays):
            if self.bias_w is None:
                bias = _arrays.blocked_bias(pair.transpose(2, 0, 1))
            else:
                bias = self._bias(pair, layers, workers)
            self._attend(x[None], mask[None], bias, layers, update[None], workers)


class PairWeightedAveraging(_Attention):
    """`RowAttention` without queries and keys, so that all sequences have the same weights.

    Parameters
    ----------
    v_w, gate_w, out_w, bias_w, gate_b, out_b, norm_scale, norm_offset, pair_scale, pair_offset
        As in `RowAttention`.
    eps, inf : float, optional
        As in `ColumnAttention`.
    """

    _AXES: ClassVar = {k: v for k, v in _AXES.items() if k[:2] not in ("q_", "k_")} | _PAIR_AXES
    _SIGNATURE = Signature(
        "PairWeightedAveraging",
        "real x(s, n, c), real weak mask(n, n), real weak pair(n, n, c_z) -> stored (s, n, c_out)",
    )

    def __init__(
        self,
        v_w: Any,
        gate_w: Any,
        out_w: Any,
        bias_w: Any,
        *,
        gate_b: Any = None,
        out_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        pair_scale: Any = None,
        pair_offset: Any = None,
        eps: float = 1e-5,
        inf: float = 1e9,
    ) -> None:
        self._keep_heads(locals(), "v_w gate_w out_w bias_w")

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
        """Compute the update, of shape (..., n_seq, n_res, c_out).

        Parameters
        ----------
        x : array_like, shape (..., n_seq, n_res, c)
        mask : array_like, shape (..., n_res, n_res), or None
            Of the pairs, with the keys last. A residue that is masked for all queries adds nothing
            to those that have a key, whatever it holds.
        pair : array_like, shape (..., n_res, n_res, c_z)
        out, dtype, workers : optional
            As in `Transition.__call__`.
        """
        return self._evaluate(x, mask, pair, out=out, dtype=dtype, workers=workers)

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        x = as_real_array("x", operands[0])
        return x, _arrays.attention_mask(operands[1], x.shape[-2:-1] * 2), operands[2]

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        arrays = zip([*inputs, result], (3, 2, 3, 3), strict=True)
        for x, mask, pair, update in _arrays.each_in_batch(result.shape[:-3], *arrays):
            weights, [kept] = self._bias(pair, layers, workers), _arrays.blocked_bias(mask[None])
            with np.errstate(all="ignore"):
                shown = kept != 0
                hidden = ~shown & shown.any(axis=1, keepdims=True)
                weights += np.where(kept == 1, 0, np.float32(self.inf) * (kept - 1))
                np.copyto(weights, -np.inf, where=hidden)
                weights -= weights.max(axis=2, keepdims=True)
                np.exp(weights, out=weights)
                weights /= weights.sum(axis=2, keepdims=True)
            self._attend(x, shown.any(axis=(0, 2)), weights, layers, update, workers)
