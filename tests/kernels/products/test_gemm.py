import itertools

import numpy as np
import pytest
import scipy.linalg.blas
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import sipblas
from sipblas import gemm_batched
from tests.support import (
    EMULATED,
    bits,
    complex_types,
    every_complex,
    every_layout,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    relative_error,
    wide,
)
from tests.support.products import assert_product, stored

A = np.array([[1 + 1j, 1 + 2j], [1 + 3j, 1 + 4j]])
# Rows that share a vector, lanes, tiles, a transposed result, dot products, and a sum in pieces.
SHAPES = [(2, 2, 2), (5, 4, 4), (3, 5, 4), (8, 8, 8), (13, 19, 11), (33, 1, 17)]
SHAPES += [(2, 2, 171), (3, 3, 1030)]
SHAPES += [(17, 19, 16)]  # large enough for a matrix engine
FOR_BLAS = [] if EMULATED else [(33, 34, 1030)]
every_shape = pytest.mark.parametrize(("m", "n", "k"), SHAPES + FOR_BLAS)


@every_complex
def test_known_answers(dtype):
    a, b, c = ((A + i).astype(dtype) for i in range(3))
    assert wide(gemm_batched(a, b)).tolist() == [[-3 + 10j, -6 + 12j], [-11 + 18j, -18 + 20j]]
    options = {"alpha": 1 + 1j, "beta": 2 + 2j, "trans_b": "T"}
    by_rows = gemm_batched(a, b, c=c, **options)
    assert wide(by_rows).tolist() == [[-6 + 16j, -18 + 16j], [-24 + 22j, -44 + 14j]]
    by_columns = gemm_batched(a.T, b.T, c=c.T, **options).T
    assert wide(by_columns).tolist() == [[-14 + 14j, -24 + 16j], [-24 + 16j, -36 + 16j]]


@every_complex
@pytest.mark.parametrize("trans", ["C", "c", 2, np.int64(2)])
def test_the_conjugate_is_not_lost(dtype, trans):
    a = np.array([[1, 2j], [3, 4]]).astype(dtype)
    assert wide(gemm_batched(a, a, trans_a=trans)).tolist() == [[10, 12 + 2j], [12 - 2j, 20]]


@pytest.mark.parametrize("k", [1001, 3000])
def test_sums_are_not_kept_in_half_precision(k):
    ones = np.ones((1, k), sipblas.bcomplex32)
    assert gemm_batched(ones, ones, trans_b="T", dtype=np.complex64) == k
    halves = np.full((1, k), 3, sipblas.complex32)
    assert wide(gemm_batched(halves, halves, trans_b="T")) == np.float16(9 * k)


@every_complex
@every_side
def test_every_tile_and_tail_stays_inside_its_buffers(rng, dtype, side):
    sizes = [*range(1, 10), 17, 26, 33] if EMULATED else range(1, 36)
    for m, n in itertools.product(sizes, sizes):
        k, count = 1 + (3 * m + n) % 9, 1 + (m + 5 * n) % 35
        shapes = (count, m, k), (count, k, n), (count, m, n)
        a, b, out = (guarded(random(rng, shape, dtype), side) for shape in shapes)
        assert_product(gemm_batched(a, b, out=out), a, b)


@every_complex
@every_side
def test_a_matrix_engines_tiles_stay_inside_their_buffers(rng, dtype, side):
    sides = (16, 17, 24, 25, 32, 41)
    for m, n, k in [*((m, n, 16 + (m + n) % 3) for m in sides for n in sides), (16, 17, 1030)]:
        shapes = (2, k, m), (2, k, n), (2, m, n)
        a, b, out = (guarded(random(rng, shape, dtype), side) for shape in shapes)
        assert_product(gemm_batched(a, b, trans_a="T", out=out), a, b, trans_a="T")


@every_complex
@every_side
@pytest.mark.parametrize("trans_b", "NTC")
def test_packed_strips_give_the_bits_of_rows_taken_alone(rng, dtype, side, trans_b):
    for n, k in [(67, 100), (96, 70), (521, 15)]:
        a = random(rng, (2, 41, k), dtype)
        b = guarded(stored(rng, (2,), k, n, trans_b, dtype), side)
        out = guarded(np.zeros((2, 41, n), dtype), side)
        assert_product(gemm_batched(a, b, trans_b=trans_b, out=out), a, b, trans_b=trans_b)
        if k < 16:  # or a matrix engine would take the whole, and not the part
            assert bits(gemm_batched(a[:, -3:], b, trans_b=trans_b)) == bits(out[:, -3:])


@every_complex
def test_a_column_has_the_same_bits_wherever_the_row_ends(rng, dtype):
    """The last columns are summed in half a vector at some widths, and in a whole one at others."""
    a, b = random(rng, (2, 13, 15), dtype), random(rng, (2, 15, 48), dtype)
    whole = gemm_batched(a, b)
    for n in range(2, 48):
        assert bits(gemm_batched(a, b[..., :n])) == bits(whole[..., :n])


@every_complex
@every_side
@pytest.mark.parametrize("n", [1, 2, 4])
def test_rows_that_share_vectors_stay_inside_their_buffers(rng, dtype, side, n):
    for m, count in itertools.product(range(1, 11), (1, 2, 7, 9)):
        shapes = (count, m, n), (count, n, n), (count, m, n)
        a, b, out = (guarded(random(rng, shape, dtype), side) for shape in shapes)
        assert_product(gemm_batched(a, b, out=out), a, b)
        options = {"trans_a": "C", "trans_b": "C", "dtype": np.complex64}
        conjugated = gemm_batched(a.swapaxes(-1, -2), b.swapaxes(-1, -2), **options)
        assert bits(conjugated) == bits(
            gemm_batched(a.swapaxes(-1, -2).copy(), b.swapaxes(-1, -2).copy(), **options)
        )


@every_complex
@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product("NTC", repeat=2)))
def test_transposes(rng, dtype, trans_a, trans_b):
    for m, n, k in [*SHAPES, (1, 1, 1), (4, 4, 4), (32, 32, 32), (16, 16, 64)]:
        batch = (3,) if m * n * k > 1000 else (37,)
        a = guarded(stored(rng, batch, m, k, trans_a, dtype), "end")
        b = guarded(stored(rng, batch, k, n, trans_b, dtype), "end")
        options = {"trans_a": trans_a, "trans_b": trans_b}
        assert_product(gemm_batched(a, b, **options), a, b, **options)


@every_complex
@every_layout
def test_layouts_give_the_same_bits(rng, dtype, layout):
    for m, n, k in SHAPES:
        a, b, c = (random(rng, (2, 19, *core), dtype) for core in [(m, k), (k, n), (m, n)])
        plain, scaled = gemm_batched(a, b), gemm_batched(a, b, alpha=2j, beta=3, c=c)
        assert bits(gemm_batched(layout(a), layout(b), out=layout(c))) == bits(plain)
        assert bits(gemm_batched(layout(a), b, alpha=2j, beta=3, c=layout(c))) == bits(scaled)


@every_complex
@pytest.mark.parametrize(("m", "n", "k"), [(9, 9, 1), (1, 33, 9), (17, 17, 17), (19, 33, 20)])
def test_groups_gathered_from_a_last_batch_axis(rng, dtype, m, n, k):
    def batch_last(array):
        return np.moveaxis(guarded(np.moveaxis(array, 0, -1), "end"), -1, 0)

    a, b, c = (random(rng, (71, *core), dtype) for core in [(m, k), (k, n), (m, n)])
    expected = gemm_batched(a, b, beta=2, c=c)
    a, b, c = map(batch_last, (a, b, c))
    assert bits(gemm_batched(a, b, beta=2, c=c, out=c, workers=1)) == bits(expected)


@pytest.mark.parametrize(("m", "n", "k"), [*SHAPES, (1, 16, 9), (16, 1, 64)])
def test_a_shared_matrix_gives_the_bits_of_its_copies(rng, m, n, k):
    a, b = random(rng, (5, 14, m, k), np.complex64), random(rng, (5, 14, k, n), np.complex64)
    for left, right in [(a[:, :1], b), (a, b[:, :1]), (a[0, 0], b), (a, b[0, 0]), (a[0], b[:, :1])]:
        copies = np.broadcast_to(left, a.shape).copy(), np.broadcast_to(right, b.shape).copy()
        assert bits(gemm_batched(left, right)) == bits(gemm_batched(*copies))


@every_complex
@pytest.mark.parametrize(("m", "n", "k"), [(1, 2, 2), (3, 4, 4), (5, 9, 7), (16, 16, 16)])
def test_many_rows_that_meet_one_matrix_stay_inside_their_buffers(rng, dtype, m, n, k):
    count = 1451 // m
    shapes = (count, m, k), (k, n), (count, m, n), (count, m, n)
    a, b, c, out = (guarded(random(rng, shape, dtype), "end") for shape in shapes)
    copies = np.broadcast_to(b, (count, k, n)).copy()
    for options in ({}, {"beta": 2j, "c": c}, {"beta": 2j, "c": c[0]}, {"beta": 1, "c": c[0, 0]}):
        expected = gemm_batched(a, copies, **options)
        assert_product(expected, a, b, **options)
        assert bits(gemm_batched(a, b, out=out, workers=1, **options)) == bits(expected)
    assert bits(gemm_batched(a.reshape(-1, k), b)) == bits(gemm_batched(a, copies))


@given(
    generators,
    mutually_broadcastable_shapes(num_shapes=3, max_dims=3, min_side=0, max_side=5),
    st.tuples(*[st.integers(0, 5) | st.integers(1, 36)] * 3),
    st.tuples(operand_types, operand_types, operand_types, complex_types),
    st.tuples(*[layouts] * 4),
    st.tuples(*[st.sampled_from("NTC")] * 2),
    st.tuples(*[st.sampled_from([0, 1, -0.5, 2 - 1j])] * 2),
)
def test_any_shapes_types_and_layouts(rng, batches, sizes, types, layout, trans, scalars):
    (m, n, k), batch = sizes, batches.input_shapes
    a = stored(rng, batch[0], m, k, trans[0], types[0])
    b = stored(rng, batch[1], k, n, trans[1], types[1])
    c = random(rng, (*batch[2], m, n), types[2])
    out = layout[3](np.full((*batches.result_shape, m, n), np.nan, types[3]))
    options = {"alpha": scalars[0], "beta": scalars[1], "trans_a": trans[0], "trans_b": trans[1]}
    gemm_batched(layout[0](a), layout[1](b), c=layout[2](c), out=out, **options)
    assert_product(out, a, b, c=c, **options)


@every_complex
@every_shape
def test_c_is_not_read_when_beta_is_zero(rng, dtype, m, n, k):
    a, b = random(rng, (19, m, k), dtype), random(rng, (19, k, n), dtype)
    c = np.full((19, m, n), np.nan, dtype)
    assert_product(gemm_batched(a, b, alpha=2, c=c, out=c), a, b, alpha=2)


@every_complex
@every_shape
def test_c_changes_only_if_it_is_out(rng, dtype, m, n, k):
    a, b, c = (random(rng, (19, *core), dtype) for core in [(m, k), (k, n), (m, n)])
    before = c.copy()
    result = gemm_batched(a, b, beta=1j, c=c)
    assert bits(c) == bits(before)
    assert_product(result, a, b, beta=1j, c=c)
    assert bits(gemm_batched(a, b, beta=1j, c=c, out=c)) == bits(result)


@every_shape
def test_c_broadcasts(rng, m, n, k):
    a, b = random(rng, (7, m, k), np.complex64), random(rng, (7, k, n), np.complex64)
    for c in (2.0, random(rng, n, np.complex64), random(rng, (7, m, 1), np.float32)):
        assert_product(gemm_batched(a, b, beta=1, c=c), a, b, beta=1, c=c)


@every_complex
@pytest.mark.parametrize("n", [2, 9, 32])
def test_out_may_overlap_any_input(rng, dtype, n):
    x = random(rng, (41, n, n), dtype)
    expected = gemm_batched(x[:-1], x[1:], beta=1, c=x[1:].swapaxes(-1, -2))
    assert bits(gemm_batched(x[:-1], x[1:], beta=1, c=x[1:].swapaxes(-1, -2), out=x[1:])) == bits(
        expected
    )
    for out in (slice(1, None), slice(-1)):
        y = random(rng, (41, n, n), dtype)
        expected = gemm_batched(y[:-1], y[1:])
        assert bits(gemm_batched(y[:-1], y[1:], out=y[out])) == bits(expected)


@every_shape
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_nan_spreads_along_its_own_row_alone(rng, m, n, k, alpha):
    a, b = random(rng, (20, m, k), np.complex64), random(rng, (20, k, n), np.complex64)
    a[7, 1, 0] = np.nan
    expected = np.zeros((20, m, n), bool)
    expected[7, 1] = True
    np.testing.assert_array_equal(np.isnan(gemm_batched(a, b, alpha=alpha)), expected)


@every_complex
@pytest.mark.parametrize(("m", "n", "k"), [(130, 140, 256), (700, 3, 90), (5, 1500, 40)])
def test_matrices_cut_into_several_tiles(rng, dtype, m, n, k):
    a, b, c = (random(rng, core, dtype) for core in [(m, k), (k, n), (m, n)])
    assert_product(gemm_batched(a, b, beta=2, c=c), a, b, beta=2, c=c)


@every_complex
@every_side
@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 3), (7, 1), (2, 2), (1, 37), (13, 5)])
def test_long_sums_stay_inside_their_buffers(rng, dtype, side, m, n):
    for k in [48, 171, 1025] + [*range(160, 193), 1024, 2048, 5000] * (not EMULATED):
        shapes = (3, m, k), (3, n, k), (3, m, n)
        a, b, out = (guarded(random(rng, shape, dtype), side) for shape in shapes)
        assert_product(gemm_batched(a, b, trans_b="C", out=out), a, b, trans_b="C")


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 3), (20, 1)])
def test_a_very_long_sum_does_not_drift(m, n):
    k = 2**14 if EMULATED else 2**20
    a, b = (np.broadcast_to(np.complex64(0.1), shape) for shape in [(m, k), (k, n)])
    exact = np.full((m, n), k * wide(a[0, 0]) ** 2)
    # One running sum in float32 is off by 7e-5 at the shorter length, and 1e-2 at the longer.
    assert relative_error(gemm_batched(a, b), exact) < 3e-5


def test_agrees_with_scipy(rng):
    a, b, c = (random(rng, (12, 12), np.complex64) for _ in range(3))
    for trans_a, trans_b in itertools.product(range(3), repeat=2):
        theirs = scipy.linalg.blas.cgemm(1 + 2j, a, b, 0.5j, c, trans_a, trans_b)
        ours = gemm_batched(a, b, alpha=1 + 2j, beta=0.5j, c=c, trans_a=trans_a, trans_b=trans_b)
        assert relative_error(ours, theirs) < 3e-7


@every_complex
@every_side
def test_every_short_shape_has_the_bits_of_the_general_kernels(rng, dtype, side):
    """A strided b keeps a product from the kernels that are compiled for its shape."""
    for m, n, k in itertools.product((2, 5, 8, 16), range(4, 9), range(4, 9)):
        shapes = (3, m, k), (3, k, n), (3, m, n)
        a, b, out = (guarded(random(rng, shape, dtype), side) for shape in shapes)
        assert_product(gemm_batched(a, b, out=out), a, b)
        assert bits(out) == bits(gemm_batched(a, b.copy(order="F")))
        conjugated = gemm_batched(*(each.swapaxes(1, 2) for each in (a, b)), trans_a=2, trans_b=2)
        np.testing.assert_array_equal(wide(conjugated), wide(out).conj())


@pytest.mark.parametrize("dtype", [sipblas.complex32, sipblas.bcomplex32, np.complex64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("trans", ["NC", "CN"])
def test_a_matrix_times_its_own_adjoint(rng, dtype, order, trans):
    options = {"trans_a": trans[0], "trans_b": trans[1]}
    for n, k in [(3, 9), (49, 33)] + [(64, 128), (67, 1030), (301, 40)] * (not EMULATED):
        x = np.asarray(stored(rng, (2,), n, k, trans[0], dtype) / 4, dtype, order=order)
        c = random(rng, (2, n, n), dtype)
        gram = guarded(np.full((2, n, n), np.nan, dtype), "end")
        gemm_batched(x, x, alpha=0.5, out=gram, workers=1, **options)
        assert_product(gram, x, x, alpha=0.5, **options)
        again = gemm_batched(x, x, alpha=0.5, out=c.copy(order="F"), workers=7, **options)
        assert bits(again) == bits(gram)
        for scaled in options | {"alpha": 1 - 2j}, options | {"beta": 1, "c": c}:
            assert_product(gemm_batched(x, x, **scaled), x, x, **scaled)
        # These start at one address, and are no adjoints of each other.
        for a, b in [(x[:1], x), (x, x[:, :-1] if trans == "NC" else x[..., :-1])]:
            assert_product(gemm_batched(a, b, **options), a, b, **options)
        plain = {key: value.replace("C", "T") for key, value in options.items()}
        assert_product(gemm_batched(x, x, **plain), x, x, **plain)


@pytest.mark.parametrize("dtype", [np.complex64, sipblas.bcomplex32])
def test_bfloat16_instructions_do_not_hide_an_overflow(dtype):
    a = np.ones((3, 17, 17), sipblas.bcomplex32)
    a[1, 16] = 1e19
    with pytest.warns(RuntimeWarning, match="overflow"):
        result = wide(gemm_batched(a, a, trans_b="T", dtype=dtype))
    assert np.argwhere(~np.isfinite(result)).tolist() == [[1, 16, 16]]
    a[1, 16] = np.nan
    with np.errstate(over="raise"):
        assert np.isnan(wide(gemm_batched(a, a, trans_b="T", dtype=dtype))).sum() == 33


def test_complex32_products_keep_subnormal_factors():
    a, b = (np.full((16, 16), value, sipblas.complex32) for value in (2.0**-24, 1j))
    assert (gemm_batched(a, b, dtype=np.complex64) == 2.0**-20 * 1j).all()
