"""Takes the segments of a signal to their spectra, a few at a time, in the cache."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from sipblas import fft
from sipblas._call import _dtypes
from sipblas._call._arrays import empty
from sipblas._call._axes import needs_double
from sipblas._call._convert import converted
from sipblas._call._dtypes import COMPLEX64, FLOAT32, FLOAT64, Array, DType, Shape
from sipblas._call._overflow import noting_overflow
from sipblas._call._scipy_signal import scipy_function
from sipblas._call._signature import Call
from sipblas._call._slices import blocks
from sipblas._machine._each import for_each
from sipblas.signal._loops import LANES
from sipblas.signal._segments import can_taper, taper, untangle
from sipblas.signal._tuning import PIECE

Index = tuple[slice, ...]


class Segments(NamedTuple):
    # Its last two axes are the segments and their samples. The window includes the scale.
    samples: Array
    window: Array
    hop: int
    nfft: int
    detrend: Any
    is_onesided: bool

    @property
    def shape(self) -> Shape:
        return *self.samples.shape[:-1], self.nfft // 2 + 1 if self.is_onesided else self.nfft

    def frequencies(self, fs: float) -> Any:
        return (scipy.fft.rfftfreq if self.is_onesided else scipy.fft.fftfreq)(self.nfft, 1 / fs)

    def transform(self, use: Callable[[Index, Array], None], call: Call) -> None:
        """Call use(index, spectra) for each piece. The pieces do not depend on the threads."""
        half = self.nfft // 2
        if call.in_double or needs_double(self.window):
            spectra_of = self._in_double
        elif self.is_onesided and self.nfft % 2 == 0 and half >= LANES:
            twiddles = -0.5j * np.exp(-1j * np.pi / half * np.arange(half))
            spectra_of = partial(self._of_reals, self.window.astype("f"), twiddles.astype("F"))
        else:
            spectra_of = partial(self._of_complex, self.window.astype("f").repeat(2))

        def piece(index: Index) -> None:
            with noting_overflow():
                use(index, spectra_of(self.samples[index]))

        for_each(piece, blocks(self.shape[:-1], PIECE // self.nfft), call.workers)

    def fold(self, power: Array) -> None:
        """Add to each positive frequency the power of its negative one."""
        if self.is_onesided:
            power[..., 1 : (self.nfft + 1) // 2] *= 2

    def _in_double(self, samples: Array) -> Any:
        samples = converted(samples, _dtypes.in_precision(samples.dtype, FLOAT64))
        if self.detrend:
            samples = scipy_function("detrend")(samples, type=self.detrend)
        function = scipy.fft.rfft if self.is_onesided else scipy.fft.fft
        return function(samples * self.window, self.nfft)

    def _of_reals(self, window: Array, twiddles: Array, samples: Array) -> Array:
        """Two adjacent samples make one complex number, so the transform is half as long."""
        spectra, spare = (empty((*samples.shape[:-1], len(twiddles) + 1), COMPLEX64) for _ in "ab")
        tapered = self._tapered(samples, window, FLOAT32)
        fft.fft(tapered.view(COMPLEX64), out=spare[..., :-1], workers=1)
        untangle(spare, twiddles, spectra)
        return spectra

    def _of_complex(self, window: Array, samples: Array) -> Any:
        spectra = fft.fft(self._tapered(samples, window, COMPLEX64), workers=1)
        if self.is_onesided:
            # The first frequency is real, and so is the middle one if there is one.
            spectra.imag[..., :: self.nfft if self.nfft % 2 else self.nfft // 2] = 0
        return spectra[..., : self.shape[-1]]

    def _tapered(self, samples: Array, window: Array, dtype: DType) -> Array:
        if self.detrend == "linear":
            samples = scipy_function("detrend")(converted(samples, dtype))
        if not can_taper(samples) or _dtypes.is_real(samples.dtype) != (dtype == FLOAT32):
            samples = converted(samples, dtype)
        tapered = empty((*samples.shape[:-1], self.nfft), dtype)
        tapered[..., samples.shape[-1] :] = 0
        taper(samples, window, self.detrend == "constant", tapered)
        return tapered
