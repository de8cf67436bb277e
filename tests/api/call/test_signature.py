"""What a signature gives an operator that no present one asks for all at once."""

import numpy as np
import pytest

from sipblas import complex32
from sipblas._call._signature import Signature

EIGH = Signature("eigh", "a(n, n) -> real values(n), vectors(n, n)")
FILTER = Signature("filter", "x(n), weak taps(t) -> (m)")


@pytest.mark.parametrize(
    ("given", "dtype", "types"),
    [
        (complex32, None, (np.float32, complex32)),
        (np.float64, None, (np.float64, np.complex128)),
        (complex32, np.complex128, (np.float64, np.complex128)),
        (np.complex128, np.complex64, (np.float32, np.complex64)),
    ],
)
def test_a_real_result_follows_the_precision_of_the_complex_one(given, dtype, types):
    values, vectors = EIGH.bind(np.ones((5, 3, 3), given), dtype=dtype).finish()
    assert (values.shape, vectors.shape) == ((5, 3), (5, 3, 3))
    assert (values.dtype, vectors.dtype) == types


def test_several_results_are_tensors_together(torch):
    results = EIGH.bind(torch.ones(3, 3)).finish()
    assert [each.dtype for each in results] == [torch.float32, torch.complex64]


def test_out_is_a_tuple_and_an_input_that_it_overlaps_is_copied():
    a, values = np.ones((3, 3), np.complex64), np.empty(3, np.float32)
    call = EIGH.bind(a, out=(values, a))
    assert not np.shares_memory(call.inputs[0], a)
    assert [id(each) for each in call.finish()] == [id(values), id(a)]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (lambda a: a, "out must be a tuple of arrays for values, vectors, got ndarray"),
        (lambda a: (a,), "got 1 of them"),
        (lambda a: (a[0].copy(), a), "must be one of float32, float64, got complex64"),
        (lambda a: (a[0].real, a), "must not overlap each other"),
    ],
)
def test_bad_outs(out, message):
    a = np.ones((3, 3), np.complex64)
    with pytest.raises((TypeError, ValueError), match=message):
        EIGH.bind(a.copy(), out=out(a))


@pytest.mark.parametrize(("axis", "shape"), [(0, (9, 5, 6)), (-2, (4, 9, 6)), (-1, (4, 5, 9))])
def test_axis_places_the_core_axis_of_a_result(axis, shape):
    x, taps = np.ones((4, 5, 6), complex32), np.ones((1, 1, 1))
    result = FILTER.bind(x, taps, axis=axis, m=9).finish()
    assert (result.shape, result.dtype) == (shape, complex32)
