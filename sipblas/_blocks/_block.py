"""What the blocks share: their parameters, checked once and packed once, and their calls."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from functools import wraps
from typing import Any, ClassVar, NamedTuple, TypeVar, cast, get_args

import numpy as np

from sipblas._blocks import _arrays
from sipblas._blocks._folding import folded
from sipblas._blocks._ranks import ALONE, Ranks
from sipblas._blocks._steps import Layer
from sipblas._call import _dtypes
from sipblas._call._arguments import as_flag, as_index, as_real_array
from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array, DType
from sipblas._call._signature import Call, Signature
from sipblas._models import _checkpoints

_PICKLE_FORMAT = 1
_CHECKS: dict[type, Any] = {float: _arrays.not_negative, int: as_index, bool: as_flag}
_Block = TypeVar("_Block", bound="Block")
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Run(NamedTuple):
    """How a block fills its result."""

    layers: Any
    # What lies between its passes may be rounded to this.
    storage: DType
    workers: int
    # The update is then added to what the result holds, which is contiguous and may be the input.
    adds: bool = False
    # With several ranks, the arrays are this rank's shards.
    ranks: Ranks = ALONE


ROWS, COLUMNS = -3, -2


class Sharding(NamedTuple):
    """The axes along which ranks divide a block's arrays. A pair is always divided by its rows.

    An input or a result with None stays on rank 0. Every rank has the whole of such a mask.
    """

    x: int | None
    mask: int | None
    out: int | None


def cached(method: _Method) -> _Method:
    """Keep a method's results with the block, which never changes."""

    @wraps(method)
    def get(block: "Block", *options: Any) -> Any:
        if (key := (method, *options)) not in block._cache:
            block._cache[key] = method(block, *options)
        return block._cache[key]

    return cast(_Method, get)


class Block:
    """Each subclass is a dataclass, whose annotations say how its arguments are checked.

    An array is annotated with the names of its axes, and is copied as float32. Matrices are
    (outputs, inputs), as in PyTorch. A string is annotated with its choices.

    `_bind` checks a call, `_layers` gives the packed weights, and `_fill` computes. A caller that
    runs several blocks, or shares one between ranks, can take those steps itself.
    `_sharding` says what `_fill` takes on each of several ranks.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _arguments: dict[str, Any]
    _sizes: dict[str, int]
    _cache: dict[tuple[Any, ...], Any]

    # The operands of a call, and last its result, have these axes after those of the batch.
    _SHAPES: ClassVar[Mapping[str, str]]
    _axes: ClassVar[list[list[str]]]
    _channels: ClassVar[set[str]]
    _signature: ClassVar[Signature]
    _NEEDS_ITS_ARRAYS: ClassVar[bool] = False
    # Whether it has enough work to pay for sending its arrays to other ranks.
    _PAYS_FOR_SHARDS: ClassVar[bool] = False
    _title: ClassVar[str]
    # A drop-in's blocks have other values.
    _borrows = False
    _packing_workers = 1

    def __init_subclass__(cls, name: str = "") -> None:
        """Messages about a call use `name`, or else that of the class."""
        cls._title = name or cls.__name__
        if "_SHAPES" in vars(cls):
            cls._axes = [axes.split() for axes in cls._SHAPES.values()]
            cls._channels = {axis for axes in cls._axes for axis in axes if axis.startswith("c")}
            x, mask, *pair, out = (f"{key}({axes})" for key, axes in cls._SHAPES.items())
            inputs = ", real weak ".join([f"real {x}", f"optional {mask}", *pair])
            cls._signature = Signature(cls._title, f"{inputs} -> stored {out}")

    def __post_init__(self) -> None:
        sizes: dict[str, int] = {}
        # The matrices come first, so that a bias of the wrong length gets the blame.
        ordered = sorted(fields(self), key=lambda field: field.kw_only is True)
        arguments = {
            each.name: _checked(each, getattr(self, each.name), sizes, self._borrows)
            for each in ordered
        }
        vars(self).update(arguments, _arguments=arguments, _sizes=sizes, _cache={})

    @classmethod
    def _packed_only(
        cls: type[_Block], arguments: Mapping[str, Any], bfloat16: bool, workers: int
    ) -> _Block:
        """A block that packs the arrays where they lie, and keeps no other copy."""
        block = object.__new__(cls)
        block._borrows = not cls._NEEDS_ITS_ARRAYS
        cls.__init__(block, **arguments)
        block._keep_only_packed(bfloat16, workers)
        return block

    def _keep_only_packed(self, bfloat16: bool, workers: int) -> None:
        """The block then serves for one kind of product, and for nothing else."""
        vars(self)["_packing_workers"] = workers
        self._layers(bfloat16)
        for name, value in self._arguments.items():
            if isinstance(value, np.ndarray) and not self._NEEDS_ITS_ARRAYS:
                self._arguments[name] = vars(self)[name] = np.broadcast_to(np.nan, value.shape)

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
        cls._require_choices(options)
        return _checkpoints.from_torch(cls, cls.__name__, state_dict, prefix, options)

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
        cls._require_choices(options)
        return _checkpoints.from_alphafold(cls, cls.__name__, params, prefix, block, options)

    @classmethod
    def _require_choices(cls, options: Mapping[str, Any]) -> None:
        for field in fields(cls):
            kind, *choices = get_args(field.type) or [None]
            if kind is str and field.default is MISSING and field.name not in options:
                listed = _listed(choices)
                raise TypeError(f"{field.name} must be given, as {listed}: no parameter shows it")

    def __setattr__(self, name: str, value: object) -> None:
        if "_cache" in vars(self):
            title = type(self).__name__
            raise AttributeError(f"{title} is immutable: make another to change {name}")
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        setattr(self, name, None)

    def __repr__(self) -> str:
        options = {k: v for k, v in self._arguments.items() if isinstance(v, str | float | int)}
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
            run = Run(self._layers(storage == BFLOAT16), storage, call.workers)
            self._fill([*inputs, result], run)
        return call.finish()

    def _add(self, operands: list[Any], target: Array, storage: DType, workers: int) -> None:
        """Add the update to `target`. The caller has checked the shapes and types of them all."""
        run = Run(self._layers(storage == BFLOAT16), storage, workers, True)
        self._fill([*self._completed(*operands), target], run)

    def _bind(
        self, operands: tuple[Any, ...], like: Any, out: Any, dtype: Any, workers: int | None
    ) -> Call:
        channels: dict[str, Any] = {k: n for k, n in self._sizes.items() if k in self._channels}
        return self._signature.bind(
            *operands, out=out, dtype=dtype, workers=workers, like=like, **channels
        )

    @cached
    def _checksums(self) -> list[Any]:
        """Ranks compare these, to be sure that they hold the same block."""
        values = self._arguments.values()
        return [zlib.crc32(each.data) if isinstance(each, np.ndarray) else each for each in values]

    def _completed(self, x: Any, mask: Any, *pair: Any) -> tuple[Any, ...]:
        """The operands, with a mask in the form that `_mask` gives it."""
        x = as_real_array("x", x)
        lengths = dict(zip(reversed(self._axes[0]), reversed(x.shape), strict=False))
        return x, self._mask(mask, tuple([lengths.get(axis, 1) for axis in self._axes[1]])), *pair

    _mask: ClassVar[Any] = staticmethod(_arrays.mask_or_ones)

    def _layers(self, bfloat16: bool) -> Any:
        raise NotImplementedError

    def _sharding(self, held: int) -> Sharding | None:
        """The result is now divided along `held`. With None, the block runs on one rank."""
        return None

    def _fill(self, arrays: list[Array], run: Run) -> None:
        """The result is the last array."""
        for each in _arrays.each_in_batch(arrays, [len(axes) for axes in self._axes]):
            self._fill_one(each, run)

    def _fill_one(self, arrays: list[Array], run: Run) -> None:
        raise NotImplementedError

    def _linear(self, name: str, norm: str | None, bfloat16: bool, factor: float = 1) -> Layer:
        """The layer of `name`_w and `name`_b, whose outputs are multiplied by `factor`."""
        matrix, bias = self._arguments[f"{name}_w"], self._arguments.get(f"{name}_b")
        return self._packed(matrix, bias, norm, bfloat16, factor)

    def _packed(
        self, matrix: Array, bias: Array | None, norm: str | None, bfloat16: bool, factor: float = 1
    ) -> Layer:
        """Any `norm`_scale and `norm`_offset are folded in."""
        scale, offset = (self._arguments.get(f"{norm}_{part}") for part in ("scale", "offset"))
        return folded(matrix, bias, scale, offset, factor, bfloat16, self._packing_workers)


class Update(Block):
    """A block that is called on an input and its mask."""

    def __call__(
        self,
        x: Any,
        mask: Any = None,
        *,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
    ) -> Any:
        """Compute the update. The block's class gives the shapes, and what the mask does.

        Parameters
        ----------
        x : array_like
            In bfloat16, float16 or float32. Other types need `dtype`.
        mask : array_like, optional
        out : ndarray or Tensor, optional
            Where to put the update.
        dtype : {bfloat16, float16, float32}, optional
            Its type, if not that of the input.
        workers : int, optional
            Threads for this call; negative values count back from all.
        """
        return self._evaluate(x, mask, out=out, dtype=dtype, workers=workers)


def storage_type(source: DType, result: DType, autocast: bool = False) -> DType:
    """The type to which values may be rounded on their way from the input to the result."""
    storage = _dtypes.native(result)
    return storage if autocast or storage == _dtypes.native(source) else FLOAT32


def _checked(field: Field[Any], value: Any, sizes: dict[str, int], borrows: bool) -> Any:
    kind, *notes = get_args(field.type) or [field.type]
    if kind in _CHECKS:
        return _CHECKS[kind](field.name, value)
    if kind is str:
        if not isinstance(value, str) or value not in notes:
            raise ValueError(f"{field.name} must be {_listed(notes)}, got {value!r}")
        return value
    if value is None and field.default is None:
        return None
    array = as_real_array(field.name, value)
    _checkpoints.require_shape(field.name, array.shape, notes[0].split(), sizes)
    if borrows:
        return _arrays.dense(array)
    # Over bytes, the array cannot be made writable again and drift from its packed forms.
    return np.frombuffer(array.astype(FLOAT32).tobytes(), FLOAT32).reshape(array.shape)


def _listed(choices: list[Any]) -> str:
    return " or ".join(f'"{each}"' for each in choices)
