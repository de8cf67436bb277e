"""With NumPy 1, only the two half complex types are missing, and each way to them says so."""

import numpy as np
import pytest

import sipblas
from sipblas import bcomplex32, blas, complex32
from tests.support import HAS_HALVES

pytestmark = pytest.mark.skipif(HAS_HALVES, reason="needs an ml_dtypes before 0.7")
X = np.ones((2, 2), np.complex64)
PAIRS = np.ones(3, [("r", np.float16), ("i", np.float16)])


@pytest.mark.parametrize(
    "ask",
    [
        lambda: np.zeros(3, complex32),
        lambda: X.astype(bcomplex32),
        lambda: complex32(1),
        lambda: sipblas.cast(X, complex32),
        lambda: sipblas.mul(X, X, dtype="complex32"),
        lambda: sipblas.fft.fft(X, dtype=bcomplex32),
        lambda: sipblas.signal.convolve(X, X, dtype=complex32),
        lambda: sipblas.from_iq(np.ones(4, np.int16), complex32),
        lambda: sipblas.abs2(PAIRS),
        lambda: blas.hcgemm(1, X, X),
        lambda: blas.hcdotc(X[0], X[0]),
    ],
)
def test_asking_for_a_half_complex_type_says_what_to_upgrade(ask):
    with pytest.raises(TypeError, match=r"pip install 'numpy>=2' 'ml_dtypes>=0\.7'"):
        ask()


def test_halves_that_are_widened_need_no_such_type():
    np.testing.assert_array_equal(
        sipblas.from_iq(PAIRS), np.full(3, 1 + 1j, np.complex64), strict=True
    )
    np.testing.assert_array_equal(sipblas.mul(np.ones((2, 2), sipblas.bfloat16), X), X, strict=True)
