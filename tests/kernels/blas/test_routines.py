"""Each routine beside its SciPy twin, with the same arguments."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg.blas as twin
from hypothesis import given
from hypothesis import strategies as st

from sipblas import blas, complex32
from tests.support import (
    EMULATED,
    SINGLE,
    assert_rounded,
    bits,
    every_layout,
    every_side,
    generators,
    guarded,
    layouts,
    random,
    wide,
)
from tests.support.blas import compare

offsets, increments = st.integers(0, 3), st.sampled_from([1, 1, 2, 3, -1, -2])
scalars, operations = st.sampled_from([0, 1, -2, 0.5 + 1j]), st.integers(0, 2)


@given(
    generators,
    st.integers(1, 90),
    layouts,
    scalars,
    offsets,
    increments,
    offsets,
    increments,
    st.data(),
)
def test_level_1(rng, length, layout, a, offx, incx, offy, incy, data):
    x, y = (layout(random(rng, size, complex32)) for size in (length, length + 4))
    options = {"offx": offx, "incx": incx}
    if data.draw(st.booleans()):
        options["n"] = data.draw(st.integers(1, length // 2 + 1))
    for name in ("hcdotu", "hcdotc"):
        compare(name, x, y, offy=offy, incy=incy, **options)
    compare("hcaxpy", x, y, a=a, offy=offy, incy=incy, **options)
    compare("hcscal", a, x, **options)
    compare("hcnrm2", x, twin_name="scnrm2", **{**options, "incx": abs(incx)})


@given(
    generators,
    st.tuples(*[st.integers(1, 12)] * 3),
    scalars,
    scalars,
    operations,
    operations,
    st.booleans(),
)
def test_gemm(rng, sizes, alpha, beta, trans_a, trans_b, has_c):
    m, n, k = sizes
    a = random(rng, (k, m) if trans_a else (m, k), complex32)
    b = random(rng, (n, k) if trans_b else (k, n), complex32)
    c = random(rng, (m, n), complex32) if has_c else None
    compare("hcgemm", alpha, a, b, beta, c, trans_a, trans_b, 0)


@given(generators, st.tuples(*[st.integers(1, 12)] * 3), scalars, scalars, operations, st.data())
def test_gemv(rng, sizes, alpha, beta, trans, data):
    a, x = random(rng, sizes[:2], complex32), random(rng, 4 * sizes[2], complex32)
    y = random(rng, 40, complex32) if data.draw(st.booleans()) else None
    steps = [data.draw(kind) for kind in (offsets, increments) * 2]
    compare("hcgemv", alpha, a, x, beta, y, *steps, trans, 0)


@pytest.mark.parametrize(
    ("prefix", "dtype"), [("hc", complex32), ("c", np.complex64), ("z", complex)]
)
@pytest.mark.parametrize("trans", [0, 1, 2])
def test_batched_routines_are_scipys_on_each_matrix(rng, prefix, dtype, trans):
    a, b, c = (random(rng, (6, 5, 5), dtype) for _ in range(3))
    result = getattr(blas, f"{prefix}gemm_batched")(2j, a, b, -1, c, trans, 2 - trans)
    each = [
        twin.zgemm(2j, *pair, -1, z, trans, 2 - trans)
        for *pair, z in zip(*map(wide, (a, b, c)), strict=True)
    ]
    assert result.dtype == dtype
    assert_rounded(result, np.stack(each), 1000 * SINGLE)
    result = getattr(blas, f"{prefix}gemv_batched")(2j, a, b[0, 0], -1, c[:, 0], trans)
    each = [
        twin.zgemv(2j, m, wide(b[0, 0]), -1, y, trans=trans)
        for m, y in zip(wide(a), wide(c[:, 0]), strict=True)
    ]
    assert_rounded(result, np.stack(each), 1000 * SINGLE)


UPDATES = {
    "hcgemm": lambda x, c, overwrite: blas.hcgemm(1, x, x, 1, c, overwrite_c=overwrite),
    "batched": lambda x, c, overwrite: blas.hcgemm_batched(1, x, x, 1, c, overwrite_c=overwrite),
    "hcgemv": lambda x, y, overwrite: blas.hcgemv(1, x, x, 1, y, overwrite_y=overwrite),
    "gemv_batched": lambda x, y, overwrite: blas.hcgemv_batched(1, x, x, 1, y, 0, overwrite),
    "hcaxpy": lambda x, y, overwrite: blas.hcaxpy(x, y if overwrite else y.copy()),
    "hcscal": lambda x, y, overwrite: blas.hcscal(2j, y if overwrite else y.copy()),
}


@every_layout
@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_overwriting_is_in_place_whenever_the_type_allows(rng, layout, update):
    x, original = random(rng, (5, 5), complex32), random(rng, (5, 5), complex32)
    target = layout(original)
    expected = update(x, target, 0)
    assert bits(target) == bits(original) != bits(expected)
    assert update(x, target, 1) is target
    assert bits(target) == bits(expected)

    frozen, other_type = np.broadcast_to(original, (5, 5)), original.astype(np.complex64)
    for target in (frozen, other_type):
        assert bits(update(x, target, 1)) == bits(expected)
        assert np.array_equal(wide(target), wide(original))


def test_axpy_with_overlap(rng):
    y = random(rng, 200, complex32)
    expected = blas.hcaxpy(y.copy(), y.copy(), n=199, offy=1)
    assert bits(blas.hcaxpy(y, y, n=199, offy=1)) == bits(expected)


@every_layout
@pytest.mark.parametrize("a", [0, 1, 0.5 + 1j])
def test_whole_vectors_give_the_same_bits_with_and_without_n(rng, layout, a):
    x, y = (random(rng, 101, complex32) for _ in range(2))
    for routine in (blas.hcdotu, blas.hcdotc):
        assert routine(layout(x), y) == routine(x, y, n=101)
    assert blas.hcnrm2(layout(x)) == blas.hcnrm2(x, n=101)
    x[7] = np.inf
    for update in (partial(blas.hcaxpy, layout(x), a=a), partial(blas.hcscal, a)):
        target = layout(y.copy())
        assert update(target) is target
        assert bits(target) == bits(update(y.copy(), n=101))
        frozen = np.frombuffer(y.tobytes(), complex32)
        assert bits(update(frozen)) == bits(target) and bits(frozen) == bits(y)


def test_whole_vectors_that_overlap_or_differ_in_length(rng):
    y = random(rng, 200, complex32)
    expected = blas.hcaxpy(y[:-1].copy(), y[1:].copy())
    assert bits(blas.hcaxpy(y[:-1], y[1:])) == bits(expected)
    for name in ("hcaxpy", "hcdotc"):
        compare(name, y[:1].copy(), y)
        compare(name, y, y[:1].copy())


@every_side
def test_every_length_between_guard_pages(rng, side):
    for n in range(1, 70):
        x, y = (guarded(random(rng, n, complex32), side) for _ in range(2))
        compare("hcdotc", x, y)
        compare("hcaxpy", x, y, a=1j)


def test_long_sums_are_exact_and_do_not_overflow():
    n = 2 ** (20 if EMULATED else 25) + 3
    ones = np.broadcast_to(np.ones(1, complex32), n)
    assert blas.hcdotu(ones, ones) == n
    assert blas.hcnrm2(np.full(10_000, 2.0**15, complex32)) == 100 * 2.0**15
    assert blas.hcnrm2(np.full(4, 2.0**-24 * 1j, complex32)) == 2.0**-23


def test_a_dot_product_has_the_same_bits_in_any_layout(rng):
    x = random(rng, 30_001, complex32)
    assert blas.hcdotu(x, x) == blas.hcdotu(np.repeat(x, 2)[::2], x.astype(x.dtype.newbyteorder()))
