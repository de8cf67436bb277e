"""Filters, resamplers, a mixer and spectra, along one axis of a batch of signals."""

from sipblas.signal._convolution import convolve, correlate
from sipblas.signal._interpolate import interpolate
from sipblas.signal._mix import mix
from sipblas.signal._resampling import resample_poly, upfirdn
from sipblas.signal._sections import sosfilt
from sipblas.signal._spectra import spectrogram, welch
from sipblas.signal._stream import Filter

__all__ = [
    "Filter",
    "convolve",
    "correlate",
    "interpolate",
    "mix",
    "resample_poly",
    "sosfilt",
    "spectrogram",
    "upfirdn",
    "welch",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
