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
