"""Overflow and underflow follow numpy.errstate in every operator, whichever thread meets it."""

import warnings

import numpy as np
import pytest

import sipblas
from sipblas import bcomplex32, blas, complex32, opm
from tests.support import random, wide

WEIGHTS = opm.Weights([[1.0]], [[1.0]], [[[1.0]]], variant="boltz")
STRONG = opm.Weights([[300.0]], [[300.0]])
# Each takes 1 x 1 matrices, and overflows float16 only for those that hold 256.
CALLS = {
    "mul": lambda x, **k: sipblas.mul(x, x, **k),
    "colwise_mul": lambda x, **k: sipblas.colwise_mul(x, x[:, 0], **k),
    "cast": lambda x, **k: sipblas.cast(x, complex32, scale=256, **k),
    "from_iq": lambda x, **k: sipblas.from_iq(x.view(np.float16), complex32, scale=256, **k),
    "gemm_batched": lambda x, **k: sipblas.gemm_batched(x, x, **k),
    "gemv_batched": lambda x, **k: sipblas.gemv_batched(x, x[:, 0], **k),
    "vecdot": lambda x, **k: sipblas.vecdot(x, x, **k),
    "inv_batched": lambda x, **k: sipblas.inv_batched(tiny(x), **k),
    "solve_batched": lambda x, **k: sipblas.solve_batched(tiny(x), x, **k),
    "ridge_batched": lambda x, **k: sipblas.ridge_batched(tiny(x), x, **k),
    "hcscal": lambda x, **k: blas.hcscal(256, x.ravel()),
    "hcaxpy": lambda x, **k: blas.hcaxpy(x.ravel(), x.ravel().copy(), a=256),
    "hcgemm": lambda x, **k: blas.hcgemm(256, x[:, 0], x[0]),
    "projections": lambda x, **k: opm.projections(real(x).swapaxes(0, 1), None, STRONG, **k)[0],
    "outer_product_mean": lambda x, **k: opm.outer_product_mean(
        real(x)[:, -99:], None, WEIGHTS, **k
    ),
}


def tiny(x):
    return (wide(x) ** -2).astype(complex32)


def real(x):
    return x.view(np.float16)[None, :, 0, :1]


def ones_but_the_last(count, last):
    x = np.ones((count, 1, 1), complex32)
    x[-1] = last
    return x


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(("count", "workers"), [(2, 1), (100_000, 3)])
def test_one_value_that_overflows_is_reported_once(call, count, workers):
    with pytest.warns(RuntimeWarning, match="overflow encountered in .*dtype=") as caught:
        result = wide(call(ones_but_the_last(count, 256), workers=workers))
    assert [each.filename for each in caught] == [__file__]
    assert np.isinf(result).sum() == 1
    with np.errstate(over="raise"):
        assert np.isfinite(wide(call(ones_but_the_last(count, 2), workers=workers))).all()
        with pytest.raises(FloatingPointError, match="overflow"):
            call(ones_but_the_last(count, 256), workers=workers)
    with np.errstate(over="ignore"):
        call(ones_but_the_last(count, 256), workers=workers)


def test_the_inverse_of_a_noise_covariance():
    with pytest.warns(RuntimeWarning, match="inv_batched: complex32 cannot hold the result"):
        assert np.isinf(wide(sipblas.inv_batched(np.array([[1e-5]], complex32))))


@pytest.mark.parametrize(
    ("value", "given", "dtype"),
    [
        (65520, np.complex64, complex32),
        (1e5, np.complex128, complex32),
        (3.4e38, np.complex64, bcomplex32),
        (1e39, np.complex128, bcomplex32),
        (1e39, np.complex128, np.complex64),
    ],
)
@pytest.mark.parametrize("unit", [1, -1j])
@pytest.mark.parametrize("count", [1, 64])
@pytest.mark.parametrize("order", "<>")
def test_every_narrowing(value, given, dtype, unit, count, order):
    out = np.zeros(count, np.dtype(dtype).newbyteorder(order))
    with pytest.warns(RuntimeWarning, match=f"cast: {np.dtype(dtype)} cannot hold"):
        sipblas.cast(np.full(count, unit * value, given), None, out=out)


@pytest.mark.parametrize("dtype", [complex32, bcomplex32, np.complex64, np.complex128])
def test_what_was_not_finite_before_is_no_overflow(dtype):
    with np.errstate(all="raise"):
        result = sipblas.cast(np.array([np.inf, np.nan, 65519] * 9, np.complex64), dtype)
    assert np.isinf(wide(result)).sum() == 9


@pytest.mark.parametrize(("side", "dtype"), [(300, complex32), (300, np.complex64), (2, complex)])
def test_a_product_by_blas(side, dtype):
    a = np.full((side, side), {complex32: 16, np.complex64: 1e19, complex: 1e160}[dtype], dtype)
    with pytest.warns(RuntimeWarning, match="overflow encountered in gemm_batched"):
        sipblas.gemm_batched(a, a)


def test_a_callback_is_called():
    calls = []
    with np.errstate(over="call", call=lambda kind, flag: calls.append(kind)):
        sipblas.cast([1e5], complex32)
    assert calls == ["overflow"]


def test_an_overflow_that_leaves_only_nan(rng):
    x = random(rng, 839, np.complex64) * np.float32(1e37)
    a = np.triu(np.ones((4, 4), complex), 1) + 1e-200 * np.eye(4)
    with np.errstate(over="raise"):
        for call in (
            lambda: sipblas.fft.fft(x),
            lambda: sipblas.fft.fft(x, out=x),
            lambda: sipblas.fft.fft(np.full(839, 1e307, complex)),
            lambda: sipblas.solve_triangular_batched(a, np.ones(4, complex)),
            lambda: sipblas.vecdot(np.complex64([1e30, 1e30]), np.complex64([1e30, -1e30])),
            lambda: sipblas.signal.convolve(np.full(9, 1e308), [4, -4]),
        ):
            x[...] = random(rng, 839, np.complex64) * np.float32(1e37)
            with pytest.raises(FloatingPointError, match="overflow"):
                call()


@pytest.mark.parametrize("n", [839, 4096, 70_000])
def test_a_spectrum_that_fits_does_not_overflow_on_the_way(n):
    result = sipblas.fft.ifft(np.full(n, 1e37, np.complex64))
    np.testing.assert_allclose(result, 1e37 * np.eye(1, n)[0], 0, 1e31)


def test_an_overflow_on_any_thread_of_blas():
    for corner in (0, -1):
        a = np.ones((300, 300), np.complex64)
        a[corner, corner] = 1e30
        with pytest.warns(RuntimeWarning, match="overflow encountered in gemm_batched"):
            sipblas.gemm_batched(a, a)
    a[-1, -1] = np.nan
    assert np.isnan(sipblas.gemm_batched(a, a)[-1]).all()


# Each squares 1 x 1 matrices, or nearly.
SQUARES = {
    **{name: CALLS[name] for name in ("mul", "colwise_mul", "gemm_batched", "vecdot")},
    "cast": lambda x, **k: sipblas.cast(wide(x) ** 2, complex32, **k),
    "from_iq": lambda x, **k: sipblas.from_iq((wide(x) ** 2).astype("F"), complex32, **k),
    "solve_batched": lambda x, **k: sipblas.solve_batched((1 / wide(x)).astype(complex32), x, **k),
    "fft": lambda x, **k: sipblas.fft.fft(wide(x) ** 2, dtype=complex32, **k),
    "mean": lambda x, **k: sipblas.mean((wide(x) ** 2).astype("F"), 1, dtype=complex32, **k),
    "convolve": lambda x, **k: sipblas.signal.convolve(x, x, axis=1, **k),
}


@pytest.mark.parametrize("call", SQUARES.values(), ids=SQUARES)
@pytest.mark.parametrize(("count", "workers"), [(2, 1), (100_000, 3)])
def test_underflow(call, count, workers):
    weak = (3 + 4j) / 32768
    with pytest.warns(RuntimeWarning, match="underflow .* the whole .*dtype=.*scale=") as caught:
        result = call(np.full((count, 1, 1), weak, complex32), workers=workers)
    assert [each.filename for each in caught] == [__file__]
    assert not wide(result).any()
    call(ones_but_the_last(count, weak), workers=workers)
    with np.errstate(under="raise"):
        call(ones_but_the_last(count, 0.5), workers=workers)
        for x in (ones_but_the_last(count, weak), np.full((count, 1, 1), weak, complex32)):
            with pytest.raises(FloatingPointError, match="underflow"):
                call(x, workers=workers)


@pytest.mark.parametrize("value", [0, 2.0**-14, 2.0**-20, 6.2e-5, 6e-5, 3.1e-7, 1e-8, 1e-40])
@pytest.mark.parametrize("order", "<>")
def test_underflow_is_that_of_astype(value, order):
    def underflows(call):
        with np.errstate(under="warn"), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
        return len(caught)

    x, out = np.float32([1, value]), np.zeros(2, np.dtype(complex32).newbyteorder(order))
    assert underflows(lambda: sipblas.cast(x, None, out=out)) == underflows(lambda: x.astype("e"))
