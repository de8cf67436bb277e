"""Fourier transforms with `scipy.fft`'s arguments, for half types too.

The module is also a backend: under ``scipy.fft.set_backend(sipblas.fft)``, SciPy's functions of
these names run here, with single-precision results.
"""

import ctypes as _ctypes
import sys as _sys

from sipblas.fft._backend import run as __ua_function__  # noqa: F401
from sipblas.fft._functions import fft, fft2, fftn, ifft, ifft2, ifftn, irfft, rfft

__ua_domain__ = "numpy.scipy.fft"
# SciPy 1.13 drops its global backend after Python has ended, and crashes if that frees a module.
_ctypes.pythonapi.Py_IncRef(_ctypes.py_object(_sys.modules[__name__]))

__all__ = ["fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "irfft", "rfft"]

for _name in __all__:
    globals()[_name].__module__ = __name__
