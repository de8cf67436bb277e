"""scipy.signal takes longer to import than all the rest, so it waits until a call needs it."""

import os
import threading
from functools import cache
from importlib import import_module
from inspect import getmodule
from typing import Any

import numpy as np

from sipblas._call._dtypes import Array

# A child that was forked in the middle of the import would inherit half a module.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


@cache
def scipy_function(name: str) -> Any:
    """SciPy's own, also in a program that has put ours in its place in scipy.signal."""
    with _importing:
        signal = import_module("scipy.signal")
    homes = getmodule(signal.choose_conv_method), getmodule(signal.periodogram), signal
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def named_window(window: Any, length: int, periodic: bool) -> Array:
    try:
        return np.asarray(scipy_function("get_window")(window, length, fftbins=periodic))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"window must be one that SciPy knows, got {window!r}: {error}") from None
