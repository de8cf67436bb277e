"""Each routine beside its SciPy twin, with the same arguments."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.linalg.blas as twin
from hypothesis import given
from hypothesis import strategies as st

from sipblas import bcomplex32, blas, complex32
from tests.support import (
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

offsets, increments = st.integers(0, 3), st.sampled_from([1, 1, 2, 3, -1, -2])
scalars, operations = st.sampled_from([0, 1, -2, 0.5 + 1j]), st.integers(0, 2)


def single(value):
    return np.array(value, np.complex64) if isinstance(value, np.ndarray) else value


def compare(name, *arguments, twin_name=None, **options):
    """Both give the same, or both refuse."""
    try:
        routine = getattr(twin, twin_name or name[1:])
        expected = routine(*map(single, arguments), **{k: single(v) for k, v in options.items()})
    except Exception:
        with pytest.raises(ValueError):
            getattr(blas, name)(*arguments, **options)
        return
    result = getattr(blas, name)(*arguments, **options)
    if isinstance(expected, np.ndarray):
        assert result.dtype.name == "complex32"
        assert_rounded(result, wide(expected), 1000 * SINGLE)
    else:
        assert type(result) is type(expected)
        assert result == pytest.approx(expected, rel=1e-6, abs=1000 * SINGLE)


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


def test_other_ranks_and_types_are_taken_as_scipy_takes_them(rng):
    x, square = random(rng, 3, complex32), random(rng, (4, 4), complex32)
    compare("hcgemm", 1, x, x, trans_b=2)
    compare("hcnrm2", square, twin_name="scnrm2")
    compare("hcaxpy", square.T, square.copy())
    compare("hcdotc", [1, 2j], np.array([3, 4], np.int8))
    compare("hcscal", 2, np.array([1.0, 2.0]))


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


@pytest.mark.once
def test_long_sums_are_exact_and_do_not_overflow():
    ones = np.broadcast_to(np.ones(1, complex32), 2**25 + 3)
    assert blas.hcdotu(ones, ones) == 2**25 + 3
    assert blas.hcnrm2(np.full(10_000, 2.0**15, complex32)) == 100 * 2.0**15
    assert blas.hcnrm2(np.full(4, 2.0**-24 * 1j, complex32)) == 2.0**-23


def test_a_dot_product_has_the_same_bits_in_any_layout(rng):
    x = random(rng, 30_001, complex32)
    assert blas.hcdotu(x, x) == blas.hcdotu(np.repeat(x, 2)[::2], x.astype(x.dtype.newbyteorder()))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: blas.hcdotu(x, x[:2]), ValueError, "y must have 4 elements for n=4.* got 2"),
        (lambda x: blas.hcscal(2, x, incx=0), ValueError, "incx must not be 0"),
        (lambda x: blas.hcaxpy(x, x, offy=-1), ValueError, "offy must not be negative"),
        (lambda x: blas.hcnrm2(x, n=-1), ValueError, "n must not be negative"),
        (lambda x: blas.hcscal(2, x, offx=0.0), TypeError, "offx must be an integer"),
        (lambda x: blas.hcnrm2(x, n=1.5), TypeError, "n must be an integer"),
        (lambda x: blas.hcgemm(1, x[None, None], x), ValueError, "use a batched routine"),
        (lambda x: blas.hcgemm(1, x, x, trans_b=3), ValueError, "trans_b must be"),
    ],
)
def test_refused_arguments(call, error, message):
    x = np.ones(4, complex32)
    with pytest.raises(error, match=message):
        call(x)
    assert (x == 1).all()


@pytest.mark.parametrize(
    ("name", "dtypes", "expected"),
    [
        ("gemm", [complex32], blas.hcgemm),
        ("nrm2", [complex32, np.float16], blas.hcnrm2),
        ("dot", [complex32], blas.hcdotc),
        ("gemm", [complex32, np.complex64], twin.cgemm),
        ("gemm", [complex32, float], twin.zgemm),
        ("gemm", [bcomplex32], twin.cgemm),
        ("trsm", [complex32], twin.ctrsm),
        ("gemm", [np.float16], twin.sgemm),
        ("gemm", [], twin.dgemm),
        ("gemm_batched", [complex32], blas.hcgemm_batched),
        ("gemv_batched", [bcomplex32], blas.cgemv_batched),
        ("gemv_batched", [np.float32], blas.cgemv_batched),
        ("gemm_batched", [complex], blas.zgemm_batched),
    ],
)
def test_get_blas_funcs(name, dtypes, expected):
    arrays = [np.ones(1, dtype) for dtype in dtypes]
    assert blas.get_blas_funcs(name, arrays) is expected
    assert blas.get_blas_funcs([name, name], arrays) == [expected] * 2
    if len(dtypes) == 1:
        assert blas.get_blas_funcs(name, dtype=dtypes[0]) is expected


def test_routines_have_scipys_attributes_and_pickle():
    assert (blas.hcgemm.prefix, blas.cgemv_batched.dtype) == ("hc", np.complex64)
    assert pickle.loads(pickle.dumps(blas.hcgemm_batched)) is blas.hcgemm_batched
    with pytest.raises(ValueError, match="could not be found"):
        blas.get_blas_funcs("gemmm", dtype=complex32)


def test_tensors(torch):
    x = torch.ones(2, 2, dtype=torch.complex64).to(torch.complex32)
    assert blas.hcscal(2j, x) is x
    assert blas.hcgemm(1, x, x).to(torch.complex64).tolist() == [[-8, -8]] * 2
    assert blas.hcgemm(1, x[0], x[0], trans_a=1).to(torch.complex64).tolist() == [[-8]]
    assert blas.hcgemv(1, x, x[0]).to(torch.complex64).tolist() == [-8, -8]
    assert blas.hcdotc(x, x) == 16
