"""Fourier transforms with `scipy.fft`'s arguments, for half types too.

The module is also a backend: under ``scipy.fft.set_backend(sipblas.fft)``, SciPy's functions of
these names run here, with single-precision results.
"""

from sipblas.fft._backend import run as __ua_function__  # noqa: F401
from sipblas.fft._functions import fft, fft2, fftn, ifft, ifft2, ifftn, irfft, rfft

__ua_domain__ = "numpy.scipy.fft"

__all__ = ["fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "irfft", "rfft"]

for _name in __all__:
    globals()[_name].__module__ = __name__
