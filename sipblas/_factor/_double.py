"""Each factorisation in double precision, with the conventions of the kernels.

A function takes complex128 stacks whose batch axes broadcast. It returns which matrices are sound,
and then the results, which for the others are nonsense.
"""

import numpy as np

from sipblas._call._convert import as_type
from sipblas._call._dtypes import Array, DType, common, in_precision
from sipblas._factor import _lapack
from sipblas._linalg import ridge_batched
from sipblas._products import gemm_batched

Outcome = tuple[Array, ...]


def _finite(a: Array) -> tuple[Array, Array]:
    """LAPACK may never return from a NaN, so such a matrix becomes zero."""
    finite = np.asarray(np.isfinite(a).all((-2, -1)))
    return finite, a if finite.all() else np.where(finite[..., None, None], a, 0)


def _diagonal(a: Array) -> Array:
    return a.diagonal(0, -2, -1)


def _exponents(a: Array, axis: int | tuple[int, ...]) -> Array:
    """Of the largest parts along an axis, short of the subnormal ones."""
    sizes = np.maximum(abs(a.real), abs(a.imag)).max(axis, keepdims=True, initial=0)
    exponents: Array = np.frexp(sizes)[1].clip(-1000, 1000)
    return exponents


def _normalized(a: Array, axis: int | tuple[int, ...]) -> tuple[Array, Array]:
    """Brought to about 1 by powers of two, and those factors."""
    scales = np.ldexp(1.0, -_exponents(a, axis))
    return a * scales, scales


def _hermitian_part(a: Array, lower: bool) -> Array:
    """As a lower triangle with a real diagonal."""
    triangle = np.tril(a if lower else a.conj().mT)
    np.einsum("...ii->...i", triangle.imag)[...] = 0
    return triangle


def _fix_phases(vectors: Array) -> Array:
    """Turn columns as `fix_phase` in kernels/factor/spectral.h does, and return the factors."""
    rows = (abs(vectors) > 2**-10).argmax(-2, keepdims=True)
    pivots = np.take_along_axis(vectors, rows, -2)
    phases: Array = pivots.conj() / abs(pivots)
    vectors *= phases
    np.put_along_axis(vectors, rows, abs(pivots), -2)
    return phases


def cholesky(a: Array, *, lower: bool) -> Outcome:
    finite, a = _finite(_hermitian_part(a, lower))
    factor, positive = _lapack.cholesky(a)
    # As `passes_probe` in kernels/factor/triangular.h, with the threshold of `is_singular`.
    n, sizes = a.shape[-1], np.sqrt(_diagonal(a).real)
    probes = np.exp(1j * np.arange(2.0 * n) ** 2.5).reshape(n, 2) * sizes[..., None]
    growth = (abs(_lapack.solve_triangles(factor, probes, True)) ** 2).sum(-2).mean(-1)
    regular = np.maximum(growth, (sizes / _diagonal(factor).real).max(-1) ** 2) < 2**50 / n**0.5
    return finite & positive & regular, factor if lower else factor.conj().mT


def substitute(a: Array, b: Array, precision: DType, *, lower: bool, trans: int) -> Outcome | None:
    """With no scaling and no copy of `a`, which would take longer than the solution itself.

    Returns None if a number lies so far from 1 that the scaling may be needed.
    """
    dtype = in_precision(common(a.dtype, b.dtype), precision)
    a, b = as_type(a, dtype), as_type(b, dtype)
    a = a.mT if trans else a
    x = _lapack.solve_triangles(a, b.conj() if trans == 2 else b, lower)
    least, diagonal = 2.0 ** (np.finfo(precision).minexp // 3), abs(_diagonal(a))
    sizes = np.concatenate([abs(x), abs(b)], None)
    if not (
        ((diagonal > least) & (diagonal < 1 / least)).all()
        and np.isfinite(sizes).all()
        and not ((sizes > 0) & (sizes < least)).any()
    ):
        return None
    return np.ones((), bool), x.conj() if trans == 2 else x


def solve_triangular(a: Array, b: Array, *, lower: bool, trans: int) -> Outcome:
    a = (a, a.mT, a.conj().mT)[trans]
    finite, a = _finite(np.tril(a) if lower else np.triu(a))
    # As in the kernels, rows are scaled so that each sum is as large as its unknown.
    exponents = np.maximum(_exponents(_diagonal(a)[..., None], -1), _exponents(a, -1) - 900)
    scales = np.ldexp(1.0, -exponents)
    x = _lapack.solve_triangles(a * scales, b * scales, lower)
    return finite & _diagonal(a).all(-1), x


def eigh(a: Array, *, lower: bool, vectors: bool) -> Outcome:
    finite, a = _finite(_hermitian_part(a, lower))
    values, columns, converged = _lapack.eigh(a, vectors)
    if not vectors:
        return finite & converged, values
    _fix_phases(columns)
    return finite & converged, values, columns


def qr(a: Array) -> Outcome:
    finite, a = _finite(a)
    a, scales = _normalized(a, -2)
    q, r = _lapack.qr(a)
    signs = np.where(_diagonal(r).real < 0, -1, 1)
    return finite, q * signs[..., None, :], r * (signs[..., None] / scales) + 0


def _svd(a: Array, vectors: bool) -> Outcome:
    """BLAS sums along a column in several chains, which rounds less than along a long row."""
    if a.shape[-2] >= a.shape[-1]:
        return _lapack.svd(a, vectors)
    v, values, uh, converged = _lapack.svd(a.mT, vectors)
    return uh.mT, values, v.mT, converged


def svd(a: Array, *, vectors: bool) -> Outcome:
    finite, a = _finite(a)
    u, values, vh, converged = _svd(a, vectors)
    if not vectors:
        return finite & converged, values
    u *= _fix_phases(vh.mT).conj()
    return finite & converged, u, values, vh


def pinv(a: Array, rtol: Array, rounding: Array) -> Outcome:
    finite, a = _finite(a)
    a, scales = _normalized(a, (-2, -1))
    u, values, vh, converged = _svd(a, True)
    cutoffs = rtol[..., None] * values[..., :1]
    if rounding.any():
        # A change e in the matrix moves a value by about u^H e v, which small elements hardly do.
        reach = np.minimum(((abs(u).mT @ abs(a)) * abs(vh)).sum(-1), values[..., :1])
        cutoffs = np.maximum(cutoffs, rounding[..., None] * reach)
    values = np.where(values > cutoffs, values, np.inf)
    inverse = gemm_batched(vh / values[..., None], u, trans_a="C", trans_b="C")
    return finite & converged, inverse * scales


def lmmse(h: Array, y: Array, noise_var: Array | None, noise_cov: Array | None) -> Outcome:
    """The variance is summed from the noise and the other streams, so that nothing cancels."""
    sound, noise = np.ones((), bool), np.ones(()) if noise_var is None else noise_var
    if noise_cov is not None and noise_cov.size:
        sound, factor = cholesky(noise_cov, lower=True)
        h, y = (_lapack.solve_triangles(factor, each, True) for each in (h, y))
    weights = _normalized(ridge_batched(h, reg=noise, errors="nan"), -1)[0]
    present = h.any(-2)
    weights *= 1 / np.where(present, (weights * h.mT).sum(-1).real, np.inf)[..., None]
    variance = (abs(weights * np.sqrt(noise)[..., None, None]) ** 2).sum(-1)
    # A few streams at a time, as there may be far more of them than antennas.
    step = max(h.shape[-2], 64)
    for first in range(0, h.shape[-1], step):
        leaks = gemm_batched(weights[..., first : first + step, :], h)
        np.einsum("...ii->...i", leaks[..., first : first + step])[...] = 0
        variance[..., first : first + step] += (abs(leaks) ** 2).sum(-1)
    sound = sound & np.isfinite(weights).all((-2, -1))
    return sound, gemm_batched(weights, y), np.where(present, variance, np.inf)
