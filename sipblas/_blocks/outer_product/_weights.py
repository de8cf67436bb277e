"""The layer's parameters, checked once and packed once."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import FLOAT32, Array
from sipblas._models import _checkpoints

_VARIANTS = ("alphafold", "boltz")
_PICKLE_FORMAT = 1


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Weights:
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

    left_w: Array
    right_w: Array
    outer_w: Array | None
    left_b: Array | None
    right_b: Array | None
    outer_b: Array | None
    norm_scale: Array | None
    norm_offset: Array | None
    variant: str

    def __init__(
        self,
        left_w: Any,
        right_w: Any,
        outer_w: Any = None,
        *,
        left_b: Any = None,
        right_b: Any = None,
        outer_b: Any = None,
        norm_scale: Any = None,
        norm_offset: Any = None,
        variant: str = "alphafold",
    ) -> None:
        if variant not in _VARIANTS:
            raise ValueError(f'variant must be "alphafold" or "boltz", got {variant!r}')
        left_w = as_real_array("left_w", left_w)
        if left_w.ndim != 2 or left_w.size == 0:
            raise ValueError(f"left_w must have a non-empty shape (c_i, c_m), got {left_w.shape}")
        c_i, c_m = left_w.shape
        if outer_w is not None:
            outer_w = as_real_array("outer_w", outer_w)
            if outer_w.shape[1:] not in ((c_i, c_i), (c_i * c_i,)) or outer_w.size == 0:
                raise ValueError(
                    f"outer_w must have shape (c_z, {c_i}, {c_i}) or (c_z, {c_i * c_i}), "
                    f"got {outer_w.shape}"
                )
            outer_w = outer_w.reshape(-1, c_i, c_i)
        elif outer_b is not None:
            raise ValueError("outer_b needs outer_w, got outer_w=None")
        c_z = 0 if outer_w is None else len(outer_w)
        vars(self).update(
            left_w=_frozen("left_w", left_w, (c_i, c_m)),
            right_w=_frozen("right_w", as_real_array("right_w", right_w), (c_i, c_m)),
            outer_w=_frozen("outer_w", outer_w, (c_z, c_i, c_i)),
            left_b=_frozen("left_b", left_b, (c_i,)),
            right_b=_frozen("right_b", right_b, (c_i,)),
            outer_b=_frozen("outer_b", outer_b, (c_z,)),
            norm_scale=_frozen("norm_scale", norm_scale, (c_m,)),
            norm_offset=_frozen("norm_offset", norm_offset, (c_m,)),
            variant=variant,
        )

    @classmethod
    def from_alphafold(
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
        return cls(**_checkpoints.alphafold_arguments(params, prefix, block))

    @classmethod
    def from_torch(cls, state_dict: Mapping[str, Any], prefix: str = "") -> "Weights":
        """Read the parameters of OpenFold, Protenix, FastFold or Boltz.

        Parameters
        ----------
        state_dict : mapping
            Of tensors or arrays. Boltz's names select its variant.
        prefix : str, optional
            The module's path in the model, such as ``"msa_module.layers.0.outer_product_mean"``.
        """
        return cls(**_checkpoints.torch_arguments(state_dict, prefix))

    @property
    def c_m(self) -> int:
        """Channels of the activations."""
        return int(self.left_w.shape[1])

    @property
    def c_i(self) -> int:
        """Channels of each projection."""
        return len(self.left_w)

    @property
    def c_z(self) -> int | None:
        """Channels of the result, or None without `outer_w`."""
        return None if self.outer_w is None else len(self.outer_w)

    @property
    def layer_norm(self) -> bool:
        """Whether the activations pass through a layer norm."""
        return self.norm_scale is not None or self.norm_offset is not None

    def __repr__(self) -> str:
        shown = ("c_m", "c_i", "c_z", "layer_norm", "variant")
        return f"Weights({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    # Packed forms depend on the tier, so a pickle holds only the constructor's arguments.
    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _PICKLE_FORMAT, {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, arguments = state
        if version > _PICKLE_FORMAT:
            raise ValueError(f"these Weights are in format {version}, from a later sipblas")
        Weights.__init__(self, **arguments)


def _frozen(name: str, value: Any, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        return None
    array = as_real_array(name, value)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    # Over bytes, the array cannot be made writable again and drift from its packed forms.
    return np.frombuffer(array.astype(FLOAT32).tobytes(), FLOAT32).reshape(shape)
