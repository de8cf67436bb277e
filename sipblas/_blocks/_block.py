"""What the blocks share: their parameters, checked once and packed once, and their calls."""

import zlib
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ClassVar, NoReturn, TypeVar, cast

import numpy as np

from sipblas._blocks._steps import Layer
from sipblas._call import _dtypes
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array, DType
from sipblas._call._signature import Call, Signature
from sipblas._gemm._panels import Packed
from sipblas._models import _state_dict, alphafold
from sipblas._models._checkpoints import require_shape

_PICKLE_FORMAT = 1
_Block = TypeVar("_Block", bound="Block")
_Method = TypeVar("_Method", bound=Callable[..., Any])


def cached(method: _Method) -> _Method:
    """Keep a method's results with the block, which never changes."""

    @wraps(method)
    def get(block: "Block", *options: Any) -> Any:
        if (key := (method, *options)) not in block._cache:
            block._cache[key] = method(block, *options)
        return block._cache[key]

    return cast(_Method, get)


class Block:
    """Each argument of a block's constructor is an attribute. Arrays are copied as float32.

    `_bind` checks a call, `_layers` gives the packed weights, and `_fill` computes. A caller that
    runs several blocks, or shares one between ranks, can take those steps itself.
    """

    # This names each array's axes. Matrices are (outputs, inputs), as in PyTorch.
    _AXES: ClassVar[Mapping[str, str]]
    # Its first operand is the input, and it has one result.
    _SIGNATURE: ClassVar[Signature]

    _arguments: dict[str, Any]
    _sizes: dict[str, int]
    _cache: dict[tuple[Any, ...], Any]

    def _keep(self, given: Mapping[str, Any], required: str, **options: Any) -> None:
        """`given` has the arrays among others, and `options` the other arguments, checked."""
        sizes: dict[str, int] = {}
        arrays = {
            name: _frozen(name, given[name], axes.split(), sizes)
            if given[name] is not None or name in required.split()
            else None
            for name, axes in self._AXES.items()
        }
        vars(self).update(_arguments=arrays | options, _sizes=sizes, _cache={})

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
        return _state_dict.read(cls, cls.__name__, state_dict, prefix, options)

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
        call = self._bind(self._completed(*operands), operands[0], out, dtype, workers)
        [result], inputs = call.results, call.inputs
        if result.size:
            storage = storage_type(inputs[0].dtype, result.dtype, autocast)
            self._fill(result, inputs, self._layers(storage == BFLOAT16), storage, call.workers)
        return call.finish()

    def _bind(
        self, operands: tuple[Any, ...], like: Any, out: Any, dtype: Any, workers: int | None
    ) -> Call:
        channels: dict[str, Any] = {k: n for k, n in self._sizes.items() if k.startswith("c")}
        return self._SIGNATURE.bind(
            *operands, out=out, dtype=dtype, workers=workers, like=like, **channels
        )

    @cached
    def _layers(self, bfloat16: bool) -> Any:
        return self._pack(bfloat16)

    @cached
    def _checksums(self) -> list[Any]:
        """Ranks compare these, to be sure that they hold the same block."""
        values = self._arguments.values()
        return [zlib.crc32(each.data) if isinstance(each, np.ndarray) else each for each in values]

    def _completed(self, *operands: Any) -> tuple[Any, ...]:
        """The operands, with a default for each that is None."""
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


def storage_type(source: DType, result: DType, autocast: bool = False) -> DType:
    """The type to which values may be rounded on their way from the input to the result."""
    storage = _dtypes.native(result)
    return storage if autocast or storage == _dtypes.native(source) else FLOAT32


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
    array = as_real_array(name, value)
    require_shape(name, array.shape, axes, sizes)
    # Over bytes, the array cannot be made writable again and drift from its packed forms.
    return np.frombuffer(array.astype(FLOAT32).tobytes(), FLOAT32).reshape(array.shape)
