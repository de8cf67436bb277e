"""Overflow follows numpy.errstate in every operator, whichever thread meets it."""

import numpy as np
import pytest

import sipblas
from sipblas import bcomplex32, blas, complex32, opm
from tests.support import wide

WEIGHTS = opm.Weights([[1.0]], [[1.0]], [[[1.0]]], variant="boltz")
STRONG = opm.Weights([[300.0]], [[300.0]])
# Each takes 1 x 1 matrices, and overflows float16 only for those that hold 256.
CALLS = {
    "mul": lambda x, **k: sipblas.mul(x, x, **k),
    "colwise_mul": lambda x, **k: sipblas.colwise_mul(x, x[:, 0], **k),
    "cast": lambda x, **k: sipblas.cast(x, complex32, scale=256, **k),
    "from_iq": lambda x, **k: sipblas.from_iq(x.view(np.float16), scale=256, **k),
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
