"""What the blocks share: their parameters, checked once and packed once, and their calls."""

from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from sipblas._blocks._steps import Layer
from sipblas._call import _dtypes
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array, DType
from sipblas._call._signature import Signature
from sipblas._gemm._panels import Packed
from sipblas._models import _state_dict, alphafold

_PICKLE_FORMAT = 1
_Block = TypeVar("_Block", bound="Block")


class Block:
    """Each argument of a block's constructor is an attribute. Arrays are copied as float32."""

    # The names of each array's axes. Matrices are (outputs, inputs), as in PyTorch.
    _AXES: ClassVar[Mapping[str, str]]
    # Its first operand is the input, and it has one result.
    _SIGNATURE: ClassVar[Signature]

    _arguments: dict[str, Any]
    _sizes: dict[str, int]
    _packed: dict[bool, Any]

    def _keep(self, given: Mapping[str, Any], required: str, **options: Any) -> None:
        """`given` has the arrays among others, and `options` the other arguments, checked."""
        sizes: dict[str, int] = {}
        arrays = {
            name: _frozen(name, given[name], axes.split(), sizes)
            if given[name] is not None or name in required.split()
            else None
            for name, axes in self._AXES.items()
        }
        vars(self).update(_arguments=arrays | options, _sizes=sizes, _packed={})

    @classmethod
    def from_torch(
        cls: type[_Block], state_dict: Mapping[str, Any], prefix: str = "", **options: Any
    ) -> _Block:
        """Read the parameters of OpenFold, OpenFold3, ESMFold, Boltz or Protenix.

        Parameters
        ----------
        state_dict : mapping
            Of tensors or arrays.
        prefix : str, optional
            The module's path in the model.
        **options
            The constructor's arguments that no parameter shows, such as `direction` or `node`.
        """
        return cls(**_state_dict.arguments(cls.__name__, state_dict, prefix, options))

    @classmethod
    def from_alphafold(
        cls: type[_Block],
        params: Mapping[str, Any],
        prefix: str,
        *,
        block: int | None = None,
        **options: Any,
    ) -> _Block:
        """Read the parameters of AlphaFold 2 or 3.

        Parameters
        ----------
        params, prefix, block
            As in `sipblas.opm.Weights.from_alphafold`.
        **options
            As in `from_torch`.
        """
        return cls(**alphafold.arguments(cls.__name__, params, prefix, block, options))

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_arguments", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._arguments[name]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable: make another to change {name}")

    def __repr__(self) -> str:
        options = {key: value for key, value in self._arguments.items() if key not in self._AXES}
        shown = (f"{key}={value!r}" for key, value in (self._sizes | options).items())
        return f"<{type(self).__name__} {', '.join(shown)}>"

    # Packed forms depend on the tier, so a pickle holds only the constructor's arguments.
    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _PICKLE_FORMAT, self._arguments

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, arguments = state
        if version > _PICKLE_FORMAT:
            raise ValueError(f"this block is in format {version}, from a later sipblas")
        type(self).__init__(self, **arguments)

    def _evaluate(
        self,
        *operands: Any,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
        autocast: bool = False,
    ) -> Any:
        """With `autocast`, a result in a half type is enough to round what leads to it."""
        channels: dict[str, Any] = {k: n for k, n in self._sizes.items() if k.startswith("c")}
        call = self._SIGNATURE.bind(
            *self._completed(*operands),
            out=out,
            dtype=dtype,
            workers=workers,
            like=operands[0],
            **channels,
        )
        [result] = call.results
        if result.size:
            storage = _dtypes.native(result.dtype)
            if not autocast and storage != _dtypes.native(call.inputs[0].dtype):
                storage = FLOAT32
            rounds = storage == BFLOAT16
            if rounds not in self._packed:
                self._packed[rounds] = self._pack(rounds)
            self._fill(result, call.inputs, self._packed[rounds], storage, call.workers)
        return call.finish()

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        """With stand-ins for those that are None."""
        return operands

    def _pack(self, bfloat16: bool) -> Any:
        raise NotImplementedError

    def _fill(
        self, result: Array, inputs: list[Array], layers: Any, storage: DType, workers: int
    ) -> None:
        """What lies between two passes may be rounded to `storage`."""
        raise NotImplementedError

    def _linear(self, name: str, norm: str | None) -> tuple[Array, Array]:
        """`name`_w and `name`_b in double precision, with `norm`_scale and _offset folded in."""
        matrix = self._arguments[f"{name}_w"].astype(float, order="C")
        bias = _filled(len(matrix), self._arguments.get(f"{name}_b"), 0)
        if norm is not None:
            offsets = _filled(matrix.shape, self._arguments[f"{norm}_offset"], 0)
            bias += (matrix * offsets).sum(axis=1)
            matrix *= _filled(matrix.shape, self._arguments[f"{norm}_scale"], 1)
        return matrix, bias


def packed(matrix: Array, bias: Array, bfloat16: bool) -> Layer:
    weights = Packed.of(np.ascontiguousarray(matrix, FLOAT32), right=True, bfloat16=bfloat16)
    return Layer(weights, np.ascontiguousarray(bias, FLOAT32))


def one_of(name: str, value: Any, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = " or ".join(f'"{each}"' for each in choices)
        raise ValueError(f"{name} must be {listed}, got {value!r}")
    return value


def _filled(shape: int | tuple[int, ...], array: Array | None, default: int) -> Array:
    """A ufunc that casts or broadcasts needs a buffer, and crashes if there is no room for one."""
    return np.full(shape, default if array is None else array, float)


def _frozen(name: str, value: Any, axes: list[str], sizes: dict[str, int]) -> Array:
    """Each axis has the length that it had where it was first met."""
    array = as_real_array(name, value)
    known = ", ".join(f"{axis}={sizes[axis]}" for axis in axes if axis in sizes)
    if (
        array.ndim != len(axes)
        or array.size == 0
        or any(sizes.setdefault(axis, n) != n for axis, n in zip(axes, array.shape, strict=True))
    ):
        raise ValueError(
            f"{name} must have a non-empty shape ({', '.join(axes)}){known and f' with {known}'}, "
            f"got {array.shape}"
        )
    # Over bytes, the array cannot be made writable again and drift from its packed forms.
    return np.frombuffer(array.astype(FLOAT32).tobytes(), FLOAT32).reshape(array.shape)
