"""How a new result lies in memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import sipblas
from tests.support import bits, generators, random

# Each has its counterpart among NumPy's ufuncs.
ELEMENTWISE = {
    "mul": (sipblas.mul, np.multiply),
    "add": (sipblas.add, np.add),
    "abs2": (lambda x, _: sipblas.abs2(x), lambda x, _: abs(x)),
    "angle": (lambda x, _: sipblas.angle(x), lambda x, _: abs(x)),
    "cast": (lambda x, _: sipblas.cast(x, x.dtype), lambda x, _: np.positive(x)),
}


def shuffled(rng, shape, dtype):
    """Its axes lie in any order, and any may step backwards or skip."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, -1, 2], len(shape))
    whole = random(rng, tuple(abs(steps[i]) * shape[i] for i in order), dtype)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize(("ours", "ufunc"), ELEMENTWISE.values(), ids=ELEMENTWISE)
@given(
    generators,
    mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=4, max_side=4),
    st.sampled_from([np.complex64, np.complex128]),
)
def test_element_wise_results_lie_as_numpys_do(ours, ufunc, rng, shapes, dtype):
    x, y = (shuffled(rng, shape, dtype) for shape in shapes.input_shapes)
    result = ours(x, y)
    assert result.squeeze().strides == ufunc(x, y).squeeze().strides
    assert bits(result) == bits(ours(x.copy(), y.copy()))


def test_a_fortran_operand_with_a_vector_or_a_phase_keeps_its_order(rng):
    x = random(rng, (5, 6, 7), np.complex64).copy(order="F")
    for call in (
        lambda x: sipblas.colwise_mul(x, np.arange(6, dtype="f")),
        lambda x: sipblas.signal.mix(x, 0.1),
        lambda x: sipblas.signal.mix(x, 0.1, axis=1),
        lambda x: sipblas.from_iq(x.real[:, :, :6]),
    ):
        assert call(x).flags.f_contiguous
        assert bits(call(x)) == bits(call(x.copy()))


@pytest.mark.parametrize(
    "call", [lambda x: sipblas.gemm_batched(x, x), sipblas.inv_batched, sipblas.fft.fft]
)
def test_other_results_are_c_contiguous(rng, call):
    assert call(random(rng, (5, 4, 4), np.complex64).copy(order="F")).flags.c_contiguous
