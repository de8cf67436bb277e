"""What the operators know of `sipblas.Array`, which is built on them."""

from typing import Any

from sipblas._call import _tensors
from sipblas._call._dtypes import Array, DType


class Wrapped:
    __slots__ = ()
    # The values are of type `dtype`, and `stored` may hold them in a half type.
    dtype: DType
    stored: Array

    def _wrap(self, array: Array) -> Any:
        raise NotImplementedError


def unwrapped(value: Any) -> Any:
    """For an operator that reads half types in place, and passes `value` on as its `like`."""
    return value.stored if isinstance(value, Wrapped) else value


def like(value: Any, array: Array) -> Any:
    """The array as the kind of object that `value` is."""
    if isinstance(value, Wrapped):
        return value._wrap(array)
    return _tensors.from_array(array) if _tensors.is_tensor(value) else array
