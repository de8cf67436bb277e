"""Transforms by SciPy, a piece of the batch at a time: in double precision, or very long."""

import math
from typing import Any

import numpy as np
import scipy.fft

from sipblas._call import _dtypes
from sipblas._call._axes import collapsed, with_length
from sipblas._call._convert import converted, store
from sipblas._call._dtypes import Array, DType
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import blocks, part_of
from sipblas._machine._threads import default_threads, note_overflow
from sipblas.fft._request import Request

_PIECE = 1 << 17


def call(name: str, *arguments: Any, **keywords: Any) -> Any:
    """SciPy's own code, also while this package is its backend.

    `set_backend` would not do: in SciPy 1.13 it acts only on the first thread that used it.
    """
    own = scipy.fft._backend._ScipyBackend
    return own.__ua_function__(getattr(scipy.fft, name), arguments, keywords)


def transform(request: Request, x: Array, out: Array, dtype: DType, workers: int) -> None:
    name = "i" * request.inverse + "r" * request.real + "fftn"
    unscaled = "forward" if request.inverse else "backward"
    rotated = request.shift and request.inverse
    for index in blocks(collapsed(out.shape, request.axes), _PIECE // math.prod(request.lengths)):
        cuts = list(index)
        for axis, n in zip(request.axes, request.lengths, strict=True):
            cuts[axis] = slice(None if rotated else n)
        piece = converted(part_of(x, cuts), dtype)
        for axis in request.axes:
            cuts[axis] = slice(None)
        with noting_overflow():
            if request.window is not None:
                [axis] = request.axes
                shape = with_length((1,) * x.ndim, axis, -1)
                piece *= request.window[: piece.shape[axis]].astype(dtype).reshape(shape)
            if rotated:
                piece = np.fft.ifftshift(piece, request.axes)
            elif request.real and not request.inverse:
                piece = piece.real
            was_finite = np.isfinite(piece).all()
            if request.axes:
                piece = call(
                    name, piece, request.lengths, request.axes, unscaled, True,
                    workers or default_threads(),
                )  # fmt: skip
            if was_finite and not np.isfinite(piece).all():
                note_overflow()
            if request.scale != 1:
                piece = np.ascontiguousarray(piece)
                piece.view(_dtypes.promote_real(dtype))[...] *= request.scale
            if request.shift and not request.inverse:
                piece = np.fft.fftshift(piece, request.axes)
        store(part_of(out, cuts), piece)
