"""SciPy's protocol for a backend of `scipy.fft`."""

from functools import cache
from typing import Any

import numpy as np
import scipy.fft

from sipblas._call import _dtypes
from sipblas.fft import _functions

_TYPES = (_dtypes.REAL_TYPES | _dtypes.COMPLEX_TYPES) - {_dtypes.COMPLEX128}


def run(method: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    name, x = method.__name__, arguments[0] if arguments else keywords.get("x")
    if (
        name in _functions.SIGNATURES
        and type(x) is np.ndarray
        and _dtypes.native(x.dtype) in _TYPES
    ):
        # SciPy's default is one thread, so only a larger number is a choice.
        chosen = scipy.fft.get_workers()
        workers = {"workers": chosen} if chosen > 1 and len(arguments) < 6 else {}
        dtype = _dtypes.FLOAT32 if name == "irfft" else _dtypes.COMPLEX64
        try:
            with np.errstate(over="ignore"):
                return getattr(_functions, name)(*arguments, **workers | keywords, dtype=dtype)
        except (TypeError, ValueError):
            pass  # the caller expects SciPy's own error
    _keep_scipy()
    return NotImplemented


@cache
def _keep_scipy() -> None:
    """A global backend takes the place of SciPy's own, which must still get what this declines."""
    scipy.fft.register_backend("scipy")
