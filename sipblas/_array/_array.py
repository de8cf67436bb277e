"""The class, and the function that makes one."""

from collections.abc import Callable, Iterator
from functools import partial
from sys import getrefcount
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sipblas._array._dispatch import dispatch, replaced
from sipblas._array._memory import Memory
from sipblas._call import _dtypes
from sipblas._call._arguments import as_stored
from sipblas._call._dtypes import COMPLEX64, DType, Shape
from sipblas._call._wrapped import Wrapped, unwrapped
from sipblas._elementwise._conversions import cast

_PICKLE_FORMAT = 1


def asarray(x: Any, *, storage: Any = None) -> Any:
    """Wrap complex values, so that NumPy's expressions on them run in sipblas.

    Parameters
    ----------
    x : array_like
        It is not copied. If it is real, it is returned as it is.
    storage : {complex32, bcomplex32, complex64, complex128}, optional
        The type in which to hold the values. If `x` has another, it is cast.

    Returns
    -------
    Array

    Examples
    --------
    >>> x = sipblas.asarray([3 + 4j, 1j], storage=sipblas.complex32)
    >>> x.dtype.name, x.imag.tolist(), complex(np.vdot(x, x))
    ('complex64', [4.0, 1.0], (26+0j))
    """
    dtype = (
        storage if storage is None else _dtypes.checked("storage", storage, _dtypes.COMPLEX_TYPES)
    )
    if isinstance(x, Array) and (dtype is None or dtype == x._stored.dtype):
        return x
    stored = as_stored("x", x)
    if _dtypes.is_real(stored.dtype):
        return x
    return _wrapping(stored if dtype is None or dtype == stored.dtype else cast(stored, dtype))


def _wrapping(stored: Any, memory: Memory | None = None) -> "Array":
    made = object.__new__(Array)
    made._hold(stored, memory)
    return made


def _part(name: str) -> property:
    def write(self: "Array", value: Any) -> None:
        dispatch(self, setattr, (self, name, value), {}, writes=True)

    return property(lambda self: getattr(self._widened(), name), write, doc="As an ndarray's.")


def _outranks(other: Any) -> bool:
    return getattr(other, "__array_priority__", 0) > 0


class Array(Wrapped, NDArrayOperatorsMixin):
    """A complex array that NumPy cannot misread. `asarray` makes one.

    It has the methods of an ndarray, and each expression gives what it would on the same values in
    `dtype`. Complex results are of this class, and the others are NumPy's.
    """

    __slots__ = "__weakref__", "_is_half", "_memory", "_stored", "_token"
    _stored: Any
    _is_half: bool
    _memory: Memory
    _token: object

    def __init__(self) -> None:
        raise TypeError("an Array is made by sipblas.asarray")

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        """The type of the values: complex64 for a half storage."""
        return COMPLEX64 if self._is_half else self._stored.dtype

    @property
    def stored(self) -> Any:  # type: ignore[override]
        """A view of the ndarray underneath."""
        self._memory.expose()
        return self._stored.view()

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return tuple(self._stored.shape)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (not hasattr(np.ndarray, name) and name != "mT"):
            raise AttributeError(f"an Array has no attribute {name!r}")
        if name in ("ndim", "size", "flags", "setflags"):
            return getattr(self._stored, name)
        if name in ("itemsize", "nbytes"):
            return self.dtype.itemsize * (self.size if name == "nbytes" else 1)
        is_dense = self._stored.flags.forc
        if self._is_half and (name in ("ctypes", "data") or (name == "strides" and not is_dense)):
            raise ValueError(f"complex64 is not what lies in its memory: use stored.{name}")
        if name in ("T", "mT"):
            return self._moved(np.transpose if name == "T" else lambda x: x.swapaxes(-1, -2))
        if callable(member := getattr(np.ndarray, name)):
            return partial(self._call, member)
        return getattr(self._widened(), name)

    real, imag, flat = map(_part, ("real", "imag", "flat"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self._is_half and copy is False:
            raise ValueError(f"{self._stored.dtype} cannot be read as complex64 without a copy")
        values = self._widened(writable=bool(copy))
        return values.astype(dtype or values.dtype, copy=bool(copy) and not self._is_half)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return dispatch(self, getattr(ufunc, method), args, kwargs, writes=method == "at")
        if ufunc is np.conjugate and not kwargs:
            return self._conjugate() if self.ndim else np.conjugate(self[()])
        return dispatch(self, ufunc, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(self, function, args, kwargs)

    # As with an ndarray, a matrix of NumPy's or a sparse one decides what these mean.
    def __mul__(self, other: Any) -> Any:
        return self._widened() * other if _outranks(other) else super().__mul__(other)

    def __matmul__(self, other: Any) -> Any:
        return self._widened() @ other if _outranks(other) else super().__matmul__(other)

    def __getitem__(self, index: Any) -> Any:
        return self._moved(lambda stored: stored[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        stored = self.stored
        if self._is_half:
            value = unwrapped(value) if isinstance(value, Array) else np.asarray(value, COMPLEX64)
            # NumPy's own conversion would not report an overflow.
            value = cast(value, stored.dtype)
        stored[index] = value

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return value in self._widened()

    def __bool__(self) -> bool:
        return bool(self._widened())

    def __complex__(self) -> complex:
        return complex(self._widened())

    def __format__(self, form: str) -> str:
        return format(self._widened(), form) if form else str(self)

    def __bytes__(self) -> bytes:
        return bytes(self._widened())

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self._widened())

    def __dlpack__(self, **options: Any) -> Any:
        return self._widened().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._stored.__dlpack_device__()

    def __str__(self) -> str:
        return self._text(" ", "")

    def __repr__(self) -> str:
        return f"Array({self._text(', ', 'Array(')}, storage={self._stored.dtype})"

    def __copy__(self, _: Any = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def __getstate__(self) -> tuple[int, Any]:
        stored = self.stored
        return _PICKLE_FORMAT, stored if stored.dtype.isnative else cast(stored, stored.dtype)

    def __setstate__(self, state: tuple[int, Any]) -> None:
        if state[0] > _PICKLE_FORMAT:
            raise ValueError(f"this array is in format {state[0]}, from a later sipblas")
        self._hold(state[1])

    def _hold(self, stored: Any, memory: Memory | None = None) -> None:
        self._stored = view = stored.view(np.ndarray)
        self._is_half = stored.itemsize == 4
        self._memory = memory if memory and view.base is memory.root else Memory(view.base)
        self._token = self._memory.token

    def _call(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        if method in (np.ndarray.conj, np.ndarray.conjugate) and self.ndim:
            return np.conjugate(self, *args, **kwargs)
        if method is np.ndarray.resize:
            raise ValueError("an Array cannot be resized in place: use reshape or numpy.resize")
        is_view = method is np.ndarray.view and not kwargs
        is_kept = method is np.ndarray.astype and kwargs == {"copy": False}
        if (is_view or is_kept) and args in [(), (self.dtype,)]:
            return self[...]
        return dispatch(self, method, (self, *args), kwargs)

    def _wrap(self, array: Any) -> Any:
        is_ours = type(array) is np.ndarray and not _dtypes.is_real(array.dtype)
        return _wrapping(array) if is_ours else array

    def _read(self) -> Any:
        """The stored values, for a kernel that neither writes to them nor keeps them."""
        self._memory.fill()
        return self._stored

    def _factor(self) -> tuple[Any, bool]:
        """The same, or those whose conjugates it is to hold, for a kernel that can conjugate."""
        if (source := self._memory.source) is None or not self._stored.size:
            return self._read(), False
        return self._memory.in_source(source._stored, self._stored), True

    def _widened(self, writable: bool = False) -> Any:
        """A copy is read-only by default, so that no write to it is lost in silence."""
        if not self._is_half:
            return self.stored
        values = cast(self._read(), COMPLEX64)
        values.setflags(write=writable)
        return values

    def _narrow(self, values: Any) -> None:
        """Complete a write to what `_widened` gave."""
        if self._is_half:
            cast(values, None, out=self.stored)

    def _moved(self, move: Callable[[Any], Any]) -> Any:
        """Pick or move the stored elements."""
        found = move(self._stored)
        if (
            self._memory.source is not None
            and getattr(found, "base", None) is not self._memory.root
        ):
            found = move(self._read())
        if isinstance(found, np.generic):
            return np.complex64(complex(found)) if self._is_half else found
        return replaced(partial(_wrapping, memory=self._memory), found, np.ndarray)

    def _conjugate(self) -> Any:
        """It is put off only if no other object can write to the source before a product reads it.

        That holds if each reference to the memory is that of an `Array`, whose writes are seen.
        """
        source, root = self._read(), np.empty_like(self._stored, _dtypes.native(self.dtype))
        made = _wrapping(root)
        made._memory.put_off(self[...])
        widening = root.itemsize // source.itemsize
        is_dense = root.strides == tuple([n * widening for n in source.strides])
        is_private = getrefcount(self._memory.root) == getrefcount(self._token)
        owner = None if self._memory.is_exposed else self._memory.root
        if not (is_dense and is_private and type(owner) is np.ndarray and owner.flags.owndata):
            made._memory.fill()
        return made

    def _text(self, separator: str, prefix: str) -> str:
        """Only what is printed is widened."""
        options, shown = np.get_printoptions(), self
        edge, is_cut = options["edgeitems"], self.size > options["threshold"]
        if is_cut:
            kept = (
                np.r_[: edge + 1, n - edge : n] if n > 2 * edge else range(n) for n in self.shape
            )
            shown = self[np.ix_(*kept)]
        threshold = 0 if is_cut else None
        return np.array2string(
            shown._widened(), separator=separator, prefix=prefix, threshold=threshold
        )
