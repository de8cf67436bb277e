"""The outer product mean as a block."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks._block import COLUMNS, ROWS, Block, Run, Sharding, cached
from sipblas._blocks._steps import Layer
from sipblas._blocks.outer_product import _masks, _tuning
from sipblas._blocks.outer_product._contraction import Contraction
from sipblas._blocks.outer_product._project import project
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array
from sipblas._call._slices import blocks
from sipblas._gemm._panels import Packed, has_bfloat16, padded
from sipblas._models import _checkpoints
from sipblas._models._model import MEAN


@dataclass(eq=False, repr=False)
class Weights(Block, name="outer_product_mean"):
    """The parameters of one outer product mean. Immutable and picklable.

    Each parameter is copied as float32, and is an attribute of the same name.

    Parameters
    ----------
    left_w, right_w : array_like, shape (c_i, c_m)
        The two projections.
    outer_w : array_like, shape (c_z, c_i, c_i) or (c_z, c_i * c_i), optional
        The output layer, with the left channel first. The projections alone do not need it.
    left_b, right_b : array_like, shape (c_i,), optional
    outer_b : array_like, shape (c_z,), optional
    norm_scale, norm_offset : array_like, shape (c_m,), optional
        With either of them, the activations pass through a layer norm first.
    variant : {"alphafold", "boltz"}, optional
        Whose normaliser to use: ``(O + outer_b) / (norm + 1e-3)``, or
        ``O / max(norm, 1) + outer_b``.

    Examples
    --------
    >>> sipblas.opm.Weights(np.ones((32, 256)), np.ones((32, 256)), np.ones((128, 1024)))
    Weights(c_m=256, c_i=32, c_z=128, layer_norm=False, variant='alphafold')
    """

    # Pickles name the public module, so that this file is free to move.
    __module__ = "sipblas.opm"

    left_w: Annotated[Any, "c_i c_m"]
    right_w: Annotated[Any, "c_i c_m"]
    outer_w: Annotated[Any, "c_z c_i c_i"] = None
    _: KW_ONLY
    left_b: Annotated[Any, "c_i"] = None
    right_b: Annotated[Any, "c_i"] = None
    outer_b: Annotated[Any, "c_z"] = None
    norm_scale: Annotated[Any, "c_m"] = None
    norm_offset: Annotated[Any, "c_m"] = None
    variant: Annotated[str, "alphafold", "boltz"] = "alphafold"

    # s counts the sequences, r the residues of this rank, and g those of all ranks.
    _SHAPES: ClassVar = {"act": "s r c_m", "mask": "s g", "out": "r g c_z"}
    # The lengths of a call decide how the output layer is packed.
    _NEEDS_ITS_ARRAYS: ClassVar = True
    _PAYS_FOR_SHARDS: ClassVar = True

    def __post_init__(self) -> None:
        left_w = self.left_w = as_real_array("left_w", self.left_w)
        if self.outer_w is not None:
            outer_w = self.outer_w = as_real_array("outer_w", self.outer_w)
            if left_w.ndim and outer_w.shape[1:] == (len(left_w) ** 2,):
                self.outer_w = outer_w.reshape(len(outer_w), len(left_w), len(left_w))
        elif self.outer_b is not None:
            raise ValueError("outer_b needs outer_w, got outer_w=None")
        super().__post_init__()

    @classmethod
    def from_alphafold(  # type: ignore[override]
        cls,
        params: Mapping[str, Any],
        prefix: str = "outer_product_mean",
        *,
        block: int | None = None,
    ) -> "Weights":
        """Read the parameters of AlphaFold 2 or 3.

        Parameters
        ----------
        params : mapping
            Haiku's nested dict, or the flat keys of an ``.npz`` file.
        prefix : str, optional
            The module's path, or as much of its end as picks one module, such as
            ``"evoformer_iteration/outer_product_mean"``.
        block : int, optional
            Which layer, if several are stacked on the first axis.
        """
        return _checkpoints.from_alphafold(cls, MEAN, params, prefix, block, {})

    @classmethod
    def from_torch(  # type: ignore[override]
        cls, state_dict: Mapping[str, Any], prefix: str = ""
    ) -> "Weights":
        """Read the parameters of OpenFold, Protenix, FastFold or Boltz.

        Parameters
        ----------
        state_dict : mapping
            Of tensors or arrays. Boltz's names select its variant.
        prefix : str, optional
            The module's path in the model, such as ``"msa_module.layers.0.outer_product_mean"``.
        """
        return _checkpoints.from_torch(cls, MEAN, state_dict, prefix, {})

    @property
    def c_m(self) -> int:
        """Channels of the activations."""
        return self._sizes["c_m"]

    @property
    def c_i(self) -> int:
        """Channels of each projection."""
        return self._sizes["c_i"]

    @property
    def c_z(self) -> int | None:
        """Channels of the result, or None without `outer_w`."""
        return self._sizes.get("c_z")

    @property
    def layer_norm(self) -> bool:
        """Whether the activations pass through a layer norm."""
        return self.norm_scale is not None or self.norm_offset is not None

    def __repr__(self) -> str:
        shown = ("c_m", "c_i", "c_z", "layer_norm", "variant")
        return f"Weights({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def _completed(self, x: Any, mask: Any, *pair: Any) -> tuple[Any, ...]:
        act = as_real_array("act", x)
        return act, _masks.checked(mask, act.shape[-3:-1])

    def _layers(self, bfloat16: bool) -> Layer:
        return self._projection(self.layer_norm, bfloat16)

    @cached
    def _projection(self, normalize: bool, bfloat16: bool) -> Layer:
        """Both projections are one layer."""
        zeros = np.zeros(self.c_i, FLOAT32)
        bias = np.concatenate([zeros if b is None else b for b in (self.left_b, self.right_b)])
        matrix = np.concatenate([self.left_w, self.right_w])
        return self._packed(matrix, bias, "norm" if normalize else None, bfloat16)

    @cached
    def _output(self, folded: bool, bfloat16: bool) -> Packed:
        """Each z has one row of padded left channels, or if folded a row for each of those."""
        if folded:
            return Packed.of(self.outer_w.reshape(-1, self.c_i), right=True, bfloat16=bfloat16)
        matrix = np.pad(self.outer_w, [(0, 0), (0, 0), (0, padded(self.c_i, bfloat16) - self.c_i)])
        return Packed.of(matrix.reshape(len(matrix), -1), right=True, bfloat16=bfloat16)

    def _sharding(self, held: int) -> Sharding:
        return Sharding(COLUMNS, None, ROWS)

    def _fill(
        self, arrays: list[Array], run: Run, report: Callable[[int], None] = lambda rows: None
    ) -> None:
        layers, storage, workers, adds, ranks = run
        bounds = ranks.starts(arrays[-1].shape[-3])
        # The ranks gather a projection, so all of them must hold it in one type.
        bfloat16 = all(ranks.exchange(storage == BFLOAT16 and has_bfloat16()))
        for act, mask, out in _arrays.each_in_batch(arrays, [3, 2, 3]):
            sequences, cols = _masks.shown(mask)
            starts = np.searchsorted(cols, bounds).tolist()
            own = slice(*starts[ranks.rank :][:2])
            rows, n_seq = cols[own] - bounds[ranks.rank], len(sequences)
            contraction = Contraction(self, rows, cols, n_seq, bfloat16, workers)
            for (piece,) in blocks(rows.shape, _tuning.PIECE_ELEMENTS // max(n_seq, 1)):
                shown = _masks.by_residue(mask, sequences, cols[own][piece])
                sides = [contraction.left[piece], contraction.right[own][piece]]
                project(act, sequences, rows[piece], shown, layers, self.layer_norm, sides, workers)
            ranks.gather(contraction.right, starts)
            norm_of = partial(_masks.band_normaliser, mask, sequences, cols[own], cols, workers)
            contraction.run(out, norm_of, report, adds)


def require_weights(weights: object, needs_output: bool = False) -> None:
    if not isinstance(weights, Weights):
        raise TypeError(f"weights must be a sipblas.opm.Weights, got {type(weights).__name__}")
    if needs_output and weights.c_z is None:
        raise ValueError("weights must have an outer_w for this function, got outer_w=None")


def activations(name: str, value: Any, weights: Weights, axes: str) -> Array:
    """They have the two axes that are named and then c_m. A first "..." allows more."""
    require_weights(weights)
    act = as_real_array(name, value)
    if act.ndim < 3 or (act.ndim > 3 and "..." not in axes) or act.shape[-1] != weights.c_m:
        raise ValueError(
            f"{name} must have shape ({axes}, c_m) with the weights' c_m of {weights.c_m}, "
            f"got {act.shape}"
        )
    return act
