"""Where a call of NumPy's goes: to the stored values, to a kernel, or to NumPy on wide ones."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sipblas._array._table import TABLE
from sipblas._call._wrapped import Wrapped, unwrapped


def _named(owner: Any, names: str) -> set[Any]:
    return {getattr(owner, name) for name in names.split() if hasattr(owner, name)}


# These only pick or move the elements of their first argument, so any storage serves them.
_MOVES = _named(
    np.ndarray, "copy diagonal flatten ravel reshape squeeze swapaxes transpose"
) | _named(
    np,
    "array_split atleast_1d atleast_2d atleast_3d broadcast_to copy diagonal dsplit expand_dims "
    "flip fliplr flipud hsplit matrix_transpose moveaxis ravel reshape rollaxis rot90 split "
    "squeeze swapaxes transpose unstack vsplit",
)
# These write to their first argument. Any other that does finds it read-only, if it is widened.
_WRITES = _named(np.ndarray, "fill partition put sort") | _named(
    np, "copyto fill_diagonal place put put_along_axis putmask"
)
# These look only at shapes and types.
_BLIND = _named(
    np,
    "can_cast common_type empty_like iscomplexobj isrealobj ndim ones_like result_type shape size "
    "zeros_like",
)
_CONTAINERS = np.ndarray, dict, tuple, list, deque
_ON_EACH = np.atleast_1d, np.atleast_2d, np.atleast_3d
_ADDRESSES = np.may_share_memory, np.shares_memory


def replaced(change: Callable[[Any], Any], value: Any, cls: Any = Wrapped) -> Any:
    """With each `cls` in the containers changed."""
    if isinstance(value, cls):
        return change(value)
    if not isinstance(value, _CONTAINERS):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind != "O":
            return value
        objects = value.copy()
        for index, each in np.ndenumerate(value):
            objects[index] = replaced(change, each, cls)
        return objects if any(isinstance(each, cls) for each in value.flat) else value
    if isinstance(value, dict):
        return {key: replaced(change, each, cls) for key, each in value.items()}
    items = [replaced(change, each, cls) for each in value]
    return getattr(value, "_make", tuple if isinstance(value, tuple) else list)(items)


def dispatch(
    self: Any, function: Any, args: Any, kwargs: dict[str, Any], writes: bool = False
) -> Any:
    """`self` is one of the call's `Array`s. With `writes`, the first argument is written to."""
    is_own = bool(args) and args[0] is self
    if function in _MOVES and is_own and (len(args) == 1 or function not in _ON_EACH):
        return self._moved(lambda stored: function(stored, *args[1:], **kwargs))
    if function is sliding_window_view and is_own:
        # NumPy cannot restride ml_dtypes' types, so the view is of plain bytes.
        stored = self.stored
        windows = function(stored.view(f"V{stored.itemsize}"), *args[1:], **kwargs)
        return self._wrap(windows.view(stored.dtype))
    if function in _BLIND or function in _ADDRESSES:
        stand_in = unwrapped if function in _ADDRESSES else _blank
        return _wrapped(self, function(*replaced(stand_in, args), **replaced(stand_in, kwargs)))
    outs = kwargs.get("out", ())
    outs = [each for each in (outs if isinstance(outs, tuple) else [outs]) if each is not None]
    if function in TABLE and len(outs) <= 1:
        with suppress(TypeError, ValueError, AttributeError):
            given = kwargs | {"out": unwrapped(outs[0])} if outs else kwargs
            result = TABLE[function](*args, **given)
            if outs:
                return outs[0]
            return replaced(lambda x: self._wrap(x if x.ndim else x[()]), result, np.ndarray)
    return _in_numpy(self, function, args, kwargs, [*outs, *args[: writes or function in _WRITES]])


def _in_numpy(
    self: Any, function: Any, args: Any, kwargs: dict[str, Any], targets: list[Any]
) -> Any:
    """This is always right."""
    plain: dict[int, Any] = {}

    def values(each: Any) -> Any:
        if id(each) not in plain:
            plain[id(each)] = each._widened(writable=id(each) in map(id, targets))
        return plain[id(each)]

    result = function(*replaced(values, args), **replaced(values, kwargs))
    given = {id(plain.get(id(target), target)): target for target in targets}
    for target in targets:
        if isinstance(target, Wrapped):
            target._narrow(plain[id(target)])  # type: ignore[attr-defined]
    return replaced(lambda x: given[id(x)] if id(x) in given else self._wrap(x), result, np.ndarray)


def _wrapped(self: Any, result: Any) -> Any:
    return replaced(self._wrap, result, np.ndarray)


def _blank(x: Any) -> Any:
    """Its pages are never touched."""
    return np.empty_like(x._stored, x.dtype)
