import numpy as np
import pytest

import sipblas
from sipblas import gemm_batched
from tests.support import every_layout, random, relative_error
from tests.support.products import assert_product, stored


@every_layout
@pytest.mark.parametrize("trans", ["NN", "TC", "CN"])
def test_products_that_go_to_blas(rng, layout, trans):
    m, n, k = 257, 260, 270
    a = stored(rng, (2,), m, k, trans[0], np.complex64)
    b = stored(rng, (), k, n, trans[1], sipblas.complex32)
    options = {"trans_a": trans[0], "trans_b": trans[1], "alpha": 0.5}
    out = layout(np.zeros((2, m, n), np.complex64))
    assert_product(gemm_batched(layout(a), layout(b), out=out, **options), a, b, **options)


def test_double_precision_stays_double(rng):
    a, b, c = (random(rng, (3000, 4, 4), complex) for _ in range(3))
    result = gemm_batched(a, b, alpha=0.1, beta=0.3j, c=c, trans_a="C")
    assert result.dtype == np.complex128
    assert relative_error(result, 0.1 * a.swapaxes(-1, -2).conj() @ b + 0.3j * c) < 1e-15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"a": np.ones(3)}, r"a must have shape \(..., m, k\), got \(3,\)"),
        ({"trans_a": "T"}, r"as many columns .* got \(4, 3, 2\) and \(4, 3, 5\)"),
        ({"trans_b": "H"}, "trans_b must be .* got 'H'"),
        ({"trans_b": 1.0}, "trans_b must be"),
        ({"trans_a": ["N"]}, "trans_a must be"),
        ({"b": np.ones((3, 3, 5))}, r"a has \(4,\), b has \(3,\)"),
        ({"beta": 1}, "c must be given"),
        ({"c": np.ones((5, 2))}, r"c has \(5, 2\)"),
        ({"b": np.ones((3, 1)), "c": np.ones((2, 5))}, "c must broadcast to"),
        ({"alpha": np.ones(4)}, "alpha must be a scalar"),
        ({"workers": 0}, "workers must be"),
    ],
)
def test_bad_arguments_are_named_before_anything_is_written(options, message):
    out = np.zeros((4, 2, 5), np.complex64)
    with pytest.raises(ValueError, match=message):
        gemm_batched(**{"a": np.ones((4, 2, 3)), "b": np.ones((4, 3, 5)), "out": out, **options})
    assert not out.any()


@pytest.mark.parametrize("side", [2, 300])
def test_a_small_alpha_brings_the_sums_back_into_range(side):
    a = np.full((side, side), 1e25, np.complex64)
    with np.errstate(over="raise"):
        product = sipblas.gemm_batched(a, a, alpha=1e-30)
    np.testing.assert_allclose(product, side * 1e20, rtol=1e-6)
