"""What holds for every factorisation, however its batch lies in memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sipblas import eigh_batched, svd_batched
from tests.support import (
    assert_rounded,
    bits,
    complex_types,
    every_side,
    generators,
    guarded,
    layouts,
    random,
    relative_error,
    wide,
)
from tests.support.factor import (
    every_factorisation,
    general_matrices,
    hermitian_matrices,
    parts_of,
    positive_matrices,
)


@every_factorisation
@given(generators, st.integers(1, 9), st.integers(1, 20), complex_types, layouts, layouts)
def test_any_type_and_layout(factorise, rng, n, count, dtype, layout, out_layout):
    a, b = positive_matrices(rng, (2, count), n, dtype), random(rng, (2, count, n, 3), dtype)
    clean = parts_of(factorise(a, b))
    for part, single in zip(clean, parts_of(factorise(a.astype("F"), b.astype("F"))), strict=True):
        assert part.dtype == (np.float32 if single.dtype == np.float32 else dtype)
        assert_rounded(part, wide(single), 0)
    out = tuple(out_layout(np.zeros_like(part)) for part in clean)
    factorise(layout(a), layout(b), out=out if len(out) > 1 else out[0])
    assert list(map(bits, out)) == list(map(bits, clean))


@every_factorisation
@pytest.mark.parametrize("n", [1, 2, 5, 16])
def test_single_and_double_precision_share_their_conventions(rng, in_lanes_only, factorise, n):
    a, b = positive_matrices(rng, (10,), n), random(rng, (10, n, 2), "F")
    for single, double in zip(
        parts_of(factorise(a, b)), parts_of(factorise(wide(a), b)), strict=True
    ):
        assert double.itemsize == 2 * single.itemsize
        assert relative_error(single, double) < 2e-4


@pytest.mark.parametrize("n", [2, 3, 6, 11])
def test_no_iteration_depends_on_its_neighbours(rng, n):
    for factorise, a in [
        (eigh_batched, hermitian_matrices(rng, n)),
        (svd_batched, general_matrices(rng, n + 1, n)),
    ]:
        a = a.astype(np.complex64)
        alone = zip(*map(factorise, a), strict=True)
        assert [bits(np.array(part)) for part in alone] == list(map(bits, factorise(a)))


@every_factorisation
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_matrix_that_is_not_finite_affects_no_other(rng, factorise, bad, dtype):
    a, b = positive_matrices(rng, (21,), 4, dtype), random(rng, (21, 4, 2), dtype)
    clean, good = parts_of(factorise(a, b)), np.arange(21) != 5
    a[5, 2, 2] = bad
    for part, expected in zip(parts_of(factorise(a, b, errors="nan")), clean, strict=True):
        assert np.isnan(part[5]).all()
        assert bits(part[good]) == bits(expected[good])


@every_factorisation
@every_side
def test_between_guard_pages(rng, factorise, side):
    for n, count in [(1, 3), (2, 16), (3, 17), (16, 1)]:
        a, b = positive_matrices(rng, (count,), n), random(rng, (count, n, 1), "F")
        clean = parts_of(factorise(a, b))
        out = tuple(guarded(np.zeros_like(part), side) for part in clean)
        factorise(guarded(a, side), guarded(b, side), out=out if len(out) > 1 else out[0])
        assert list(map(bits, out)) == list(map(bits, clean))


@every_factorisation
def test_workers_do_not_change_a_bit(rng, factorise):
    a, b = positive_matrices(rng, (7, 150), 5), random(rng, (7, 150, 5, 2), "F")
    serial = list(map(bits, parts_of(factorise(a, b, workers=1))))
    for workers in (2, 7):
        assert list(map(bits, parts_of(factorise(a, b, workers=workers)))) == serial
