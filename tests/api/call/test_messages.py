"""An error names its cause, in the caller's terms."""

import numpy as np
import pytest

import sipblas
from sipblas import complex32
from tests.support import needs_plain_malloc


@needs_plain_malloc
def test_a_memory_error_gives_the_shape_and_type():
    x = np.broadcast_to(np.ones((), complex32), 2**25)
    with pytest.raises(MemoryError, match=r"shape \(33554432, 33554432\) and type complex32"):
        sipblas.mul(x[:, None], x)


@pytest.mark.parametrize("solver", [sipblas.solve_batched, sipblas.ridge_batched])
def test_a_batch_of_vectors_is_told_to_add_an_axis(solver):
    with pytest.raises(ValueError, match=r"got \(9, 4\);.* b\[\.\.\., None\]"):
        solver(np.ones((9, 4, 4)), np.ones((9, 4)))


def test_a_call_under_jit_says_what_to_do():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match=r"x must .* outside jax\.jit.* jax\.pure_callback"):
        jax.jit(lambda x: sipblas.mul(x, 2))(np.ones(3))


@pytest.mark.parametrize("dtype", [complex32, np.dtype(complex32), "complex32"])
def test_from_iq_holds_any_spelling_of_a_type_against_out(dtype):
    with pytest.raises(TypeError, match="out must have the dtype asked for, complex32"):
        sipblas.from_iq(np.ones(4, np.int16), dtype, out=np.ones(2, np.complex64))
