"""The blocks of gated attention: within an alignment, the pairs, or the single representation."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from sipblas._blocks import _arrays
from sipblas._blocks._block import COLUMNS, ROWS, Run, Sharding, Update
from sipblas._blocks.attention._base import WithPair, WithQueries
from sipblas._blocks.attention._bias import to_weights
from sipblas._blocks.attention._lines import Averaging, PooledAttention
from sipblas._call._dtypes import Array


@dataclass(eq=False, repr=False)
class ColumnAttention(WithQueries, Update):
    """Attention between the sequences of an alignment, at each residue. Immutable and picklable.

    With ``x`` normalised, each head has the weights
    ``softmax(q(x) . k(x) / sqrt(width) + inf * (mask - 1))`` over the keys. The update is
    ``out(sigmoid(gate(x)) * (weights @ v(x)))``.

    A call takes ``x`` of shape (..., n_seq, n_res, c) and returns (..., n_seq, n_res, c_out). Where
    the mask, of shape (..., n_seq, n_res), is 0 a key adds nothing, whatever it holds, unless all
    keys are masked.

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

    _: KW_ONLY
    heads: int
    q_b: Annotated[Any, "inner"] = None

    _SHAPES: ClassVar = {"x": "s n c", "mask": "s n", "out": "s n c_out"}

    def _sharding(self, held: int) -> Sharding:
        return Sharding(COLUMNS, COLUMNS, COLUMNS)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        x, mask, update = (array.swapaxes(0, 1) for array in arrays)
        run.layers.run(x, mask, None, update, run.adds, run.workers)


@dataclass(eq=False, repr=False)
class GlobalAttention(WithQueries, Update):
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

    k_w: Annotated[Any, "width c"]
    v_w: Annotated[Any, "width c"]
    _: KW_ONLY
    count_eps: float = 1e-10

    _SHAPES: ClassVar = ColumnAttention._SHAPES
    _LOOP: ClassVar = PooledAttention
    _sharding, _fill_one = ColumnAttention._sharding, ColumnAttention._fill_one

    def _count_heads(self) -> None:
        self._sizes["heads"], rest = divmod(self._sizes["inner"], self._sizes["width"])
        if rest:
            raise ValueError(
                f"q_w must have whole heads of k_w's {len(self.k_w)} rows, got {len(self.q_w)} rows"
            )


@dataclass(eq=False, repr=False)
class RowAttention(WithQueries, WithPair):
    """Attention between the residues of each sequence, with a bias from the pair representation.

    Query ``i`` and key ``j`` have ``bias(layer_norm(pair[i, j]))`` added to their logits. The rest
    is as in `ColumnAttention`, and so is the call, but for the pair.

    Parameters
    ----------
    q_w, k_w, v_w, gate_w, out_w, q_b, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    bias_w : array_like, shape (heads, c_z)
    pair_scale, pair_offset : array_like, shape (c_z,), optional
        Of the pair's layer norm.
    """

    bias_w: Annotated[Any, "heads c_z"]
    _: KW_ONLY
    q_b: Annotated[Any, "inner"] = None

    _SHAPES: ClassVar = {"x": "s n c", "mask": "s n", "pair": "n n c_z", "out": "s n c_out"}

    def _sharding(self, held: int) -> Sharding:
        return Sharding(ROWS, ROWS, ROWS)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        x, mask, pair, update = arrays
        run.layers.run(x, mask, self._bias(pair, run), update, run.adds, run.workers)


@dataclass(eq=False, repr=False)
class PairWeightedAveraging(WithPair):
    """`RowAttention` without queries and keys, so that all sequences have the same weights.

    Its mask is of the pairs, and has the shape (..., n_res, n_res), with the keys last. A residue
    that is masked for all queries adds nothing to those that have a key, whatever it holds.

    Parameters
    ----------
    v_w, gate_w, out_w, bias_w, gate_b, out_b, norm_scale, norm_offset, pair_scale, pair_offset
        As in `RowAttention`.
    eps, inf : float, optional
        As in `ColumnAttention`.
    """

    v_w: Annotated[Any, "inner c"]
    gate_w: Annotated[Any, "inner c"]
    out_w: Annotated[Any, "c_out inner"]
    bias_w: Annotated[Any, "heads c_z"]

    _SHAPES: ClassVar = {"x": "s n c", "mask": "n n", "pair": "n n c_z", "out": "s n c_out"}
    _LOOP: ClassVar = Averaging

    def _sharding(self, held: int) -> Sharding:
        return Sharding(ROWS, None, ROWS)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        x, mask, pair, update = arrays
        weights, mask = self._bias(pair, run), _arrays.dense(mask)
        to_weights(weights, mask, self.inf, run.workers)
        run.layers.run(x, (mask != 0).any(axis=0), weights, update, run.adds, run.workers)


@dataclass(eq=False, repr=False)
class TriangleAttention(WithQueries, Update):
    """Attention along the rows or the columns of the pair representation, which biases it too.

    At the starting node, query ``(i, j)`` and key ``(i, k)`` have ``bias(x[j, k])`` added to their
    logits. The ending node is the same on the transposed pairs and mask. The rest is as in
    `ColumnAttention`, and so is the call, with ``x`` of shape (..., n, n, c).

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

    bias_w: Annotated[Any, "heads c"]
    _: KW_ONLY
    node: Annotated[str, "starting", "ending"]
    q_b: Annotated[Any, "inner"] = None
    variant: Annotated[str, "alphafold2", "alphafold3", "openfold3"] = "alphafold2"

    _SHAPES: ClassVar = {"x": "n n c", "mask": "n n", "out": "n n c_out"}

    def _sharding(self, held: int) -> Sharding:
        axis = COLUMNS if self.node == "ending" else ROWS
        return Sharding(axis, COLUMNS if self.variant == "alphafold3" else axis, axis)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        x, mask, update = _arrays.readable(arrays[0]), *arrays[1:]
        ends, third = self.node == "ending", self.variant == "alphafold3"
        if ends:
            x, update = x.swapaxes(0, 1), update.swapaxes(0, 1)
        bias = self._bias(x, run, are_keys=self.variant == "openfold3" or (third and ends))
        run.layers.run(x, mask.T if ends or third else mask, bias, update, run.adds, run.workers)


@dataclass(eq=False, repr=False)
class PairBiasAttention(WithQueries, WithPair):
    """Attention within the single representation, with a bias from the pair representation.

    It is `RowAttention` for one sequence. A call takes ``x`` of shape (..., n_res, c) and a mask of
    shape (..., n_res), and returns (..., n_res, c_out).

    Parameters
    ----------
    q_w, k_w, v_w, gate_w, out_w, heads, q_b, gate_b, out_b, norm_scale, norm_offset, eps, inf
        As in `ColumnAttention`.
    bias_w, pair_scale, pair_offset : optional
        As in `RowAttention`. Without `bias_w`, the pair is the bias itself, with the heads last.
    normalize : bool, optional
        False if the caller applies the layer norm of ``x``, as in Boltz 2 and ESMFold.
    """

    bias_w: Annotated[Any, "heads c_z"] = None
    _: KW_ONLY
    heads: int
    q_b: Annotated[Any, "inner"] = None
    normalize: bool = True

    _SHAPES: ClassVar = {"x": "n c", "mask": "n", "pair": "n n c_z", "out": "n c_out"}
    _PAYS_FOR_SHARDS: ClassVar = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.normalize or (self.norm_scale is None and self.norm_offset is None)):
            raise ValueError("norm_scale and norm_offset must be None if normalize is False")
        if self.bias_w is None and "c_z" in self._sizes:
            raise TypeError("bias_w must be given with pair_scale or pair_offset, got None")
        self._sizes.setdefault("c_z", self.heads)

    def _sharding(self, held: int) -> Sharding:
        """The other ranks only help with the bias."""
        return Sharding(None, None, None)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        x, mask, pair, update = arrays
        bias = self._bias(pair, run)
        run.layers.run(x[None], mask[None], bias, update[None], run.adds, run.workers)
