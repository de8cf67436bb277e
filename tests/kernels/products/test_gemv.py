import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sipblas import complex32, gemm_batched, gemv_batched
from tests.support import (
    EMULATED,
    SINGLE,
    assert_rounded,
    bits,
    complex_types,
    every_complex,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)

A, X = np.array([[1, 2j], [3, 4]]), np.array([1, 1j])


def check(result, a, x, alpha=1, beta=0, y=0):
    a, x, y = wide(a), wide(x)[..., None], wide(y)
    size = abs(alpha) * (abs(a) @ abs(x))[..., 0] + abs(beta * y)
    assert_rounded(result, alpha * (a @ x)[..., 0] + beta * y, (a.shape[-1] + 6) * SINGLE * size)


@every_complex
@every_side
def test_every_size_between_guard_pages(rng, dtype, side):
    sizes = [1, 2, 3, 8, 9, 17, 33] if EMULATED else [*range(1, 20), 31, 32, 33, 64]
    for m in sizes:
        for n in sizes:
            a, x = random(rng, (19, m, n), dtype), random(rng, (19, n), dtype)
            out = guarded(np.full((19, m), np.nan, dtype), side)
            check(gemv_batched(guarded(a, side), guarded(x, side), y=out, out=out), a, x)


@every_complex
def test_out_may_be_x(dtype):
    x = X.astype(dtype)
    assert gemv_batched(A.astype(dtype), x, out=x) is x
    assert wide(x).tolist() == [-1, 3 + 4j]


@pytest.mark.parametrize("n", [3000, 900])
def test_sums_are_not_half_precision(n):
    a = np.full((3, n), 3, complex32)
    assert wide(gemv_batched(a, a[0], dtype=np.complex64)).tolist() == [9 * n] * 3


@given(
    generators,
    st.tuples(*[st.integers(0, 35)] * 3),
    operand_types,
    complex_types,
    layouts,
    st.data(),
)
def test_any_arguments(rng, sizes, a_type, x_type, layout, data):
    count, m, n = sizes
    batches = st.sampled_from([(), (count,), (2, 1)])
    a = random(rng, (*data.draw(batches), m, n), a_type)
    x, y = (random(rng, (*data.draw(batches), size), x_type) for size in (n, m))
    trans = data.draw(st.sampled_from("NTC"))
    alpha, beta = (data.draw(st.sampled_from([0, 1, -2, 0.5 + 1j])) for _ in range(2))
    stored = {"N": a, "T": a.swapaxes(-1, -2), "C": a.conj().swapaxes(-1, -2)}[trans].copy()
    options = {"alpha": alpha, "beta": beta}
    result = gemv_batched(layout(stored), layout(x), y=layout(y), trans=trans, **options)
    check(result, a, x, alpha, beta, y)
    if result.dtype != np.complex128:
        assert bits(result) == bits(gemm_batched(a, x[..., None], c=y[..., None], **options))


@every_complex
@every_side
@pytest.mark.parametrize("shape", [(9, 70), (130, 33), (41, 1100), (1030, 515)], ids=str)
def test_either_order_of_a_large_matrix_gives_the_same_bits(rng, dtype, side, shape):
    a, x = random(rng, (2, *shape), dtype), random(rng, (2, shape[0]), dtype)
    result = gemv_batched(guarded(a, side), x, trans="T", workers=1)
    check(result, a.swapaxes(-1, -2), x)
    assert bits(result) == bits(gemv_batched(guarded(a.swapaxes(-1, -2).copy(), side), x))
    assert bits(result) == bits(gemv_batched(a[:, ::-1].copy()[:, ::-1], x, trans="T"))
