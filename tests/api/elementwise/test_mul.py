import numpy as np
import pytest

import sipblas


@pytest.mark.parametrize(
    ("mat", "vec", "message"),
    [
        ((3,), (3,), r"mat must have shape \(..., m, n\), got \(3,\)"),
        ((3, 2), (), "vec must have shape"),
        ((3, 2), (2,), "each of the 3 rows of mat"),
        ((3, 2), (1,), "each of the 3 rows of mat"),
        ((4, 3, 2), (5, 3), r"mat has \(4,\), vec has \(5,\)"),
    ],
)
def test_colwise_mul_names_a_wrong_shape(mat, vec, message):
    with pytest.raises(ValueError, match=message):
        sipblas.colwise_mul(np.ones(mat), np.ones(vec))


@pytest.mark.parametrize("factor", [np.float64(0.1), np.hanning(64), np.exp(1j * np.arange(64))])
def test_a_broadcast_double_is_held_in_single_precision_for_a_narrow_result(factor):
    x = np.arange(640, dtype=np.complex64).reshape(10, 64)
    narrow = sipblas.mul(x, factor, dtype=np.complex64)
    np.testing.assert_array_equal(narrow, sipblas.mul(x, factor.astype(np.complex64)))
    np.testing.assert_array_equal(sipblas.mul(x, factor), x.astype(complex) * factor)


@pytest.mark.parametrize("power", [-140, 140])
def test_but_not_one_that_is_beyond_its_range(power):
    x, factor = np.full(9, 2.0 ** (-power / 2), np.complex64), np.float64(1.1 * 2.0**power)
    assert (sipblas.mul(x, factor, out=x) == np.complex64(1.1 * 2.0 ** (power / 2))).all()
