"""The kernels' widening and narrowing, against NumPy's and ml_dtypes'."""

import numpy as np
import pytest

import sipblas

halves = pytest.mark.parametrize(
    ("part", "whole"), [(np.float16, sipblas.complex32), (sipblas.bfloat16, sipblas.bcomplex32)]
)


def every_pattern(part):
    return np.arange(65536, dtype=np.uint16).view(part)


def real_parts(numbers, part):
    return numbers.view(part)[::2]


def assert_same_values(result, expected):
    with np.errstate(invalid="ignore"):
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(result), ~numbers)
    assert result[numbers].tobytes() == expected[numbers].tobytes()


@halves
def test_every_pattern_widens_exactly(part, whole):
    values = every_pattern(part)
    pairs = np.stack([values, np.zeros_like(values)], axis=-1).view(whole)[:, 0]
    with np.errstate(invalid="ignore"):  # Arm flags a signalling NaN
        exact = values.astype(np.float32)
    for x in (pairs, values):
        result = sipblas.mul(x, 1, dtype=np.complex64)
        assert_same_values(real_parts(result, np.float32), exact)
    assert_same_values(real_parts(sipblas.mul(pairs, 1), part), values)


@halves
def test_every_tie_and_its_neighbours_round_to_nearest_even(part, whole):
    # Every pattern of the upper 20 bits that can be a tie, and one step to either side of it.
    upper = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([upper - 1, upper, upper + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        expected, result = values.astype(part), sipblas.mul(values, 1, dtype=whole)
    assert_same_values(real_parts(result, part), expected)


@pytest.mark.parametrize(
    ("whole", "step"), [(sipblas.complex32, 2.0**-10), (sipblas.bcomplex32, 2.0**-7)]
)
def test_double_precision_is_rounded_once(whole, step):
    just_past_a_tie = np.array([1 + step / 2 + 2.0**-40])
    assert sipblas.mul(just_past_a_tie, 1, dtype=whole).astype(complex) == 1 + step


def test_subnormal_products_are_kept():
    x = np.array([2.0**-70], np.complex64)
    assert sipblas.mul(x, x).astype(complex) == 2.0**-140
    assert sipblas.gemm_batched([x], [x]).astype(complex) == 2.0**-140
