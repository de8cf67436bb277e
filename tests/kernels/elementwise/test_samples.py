"""Interleaved samples of every SigMF type, in and out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import complex32
from tests.support import (
    bits,
    every_complex,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)
from tests.support.signal import assert_near

INTEGERS = ["i1", "u1", *(order + kind for order in "<>" for kind in ("i2", "u2", "i4", "u4"))]
every_integer = pytest.mark.parametrize("kind", INTEGERS)


def centre_and_unit(kind):
    info = np.iinfo(kind)
    unit = (info.max - info.min + 1) // 2
    return info.min + unit, unit


def any_samples(rng, shape, kind):
    info = np.iinfo(kind)
    return rng.integers(info.min, info.max, shape, endpoint=True).astype(kind)


@every_integer
@every_complex
def test_the_defaults_are_sigmfs(rng, kind, dtype):
    samples, (centre, unit) = any_samples(rng, (3, 202), kind), centre_and_unit(kind)
    exact = ((samples.astype(float) - centre) / unit).view(complex)
    assert_near(sipblas.from_iq(samples, dtype), exact, 1, abs(exact))


@every_integer
def test_small_deviations_from_the_centre_are_exact(kind):
    centre, _ = centre_and_unit(kind)
    samples = (centre + np.arange(-50, 50)).astype(kind)
    result = sipblas.from_iq(samples, scale=1)
    assert wide(result).view(float).tolist() == list(range(-50, 50))
    assert bits(sipblas.to_iq(result, kind, scale=1)) == bits(samples)


@every_integer
@pytest.mark.parametrize(
    "options", [{}, {"offset": 127.5, "scale": 1 / 127.5}, {"offset": 3 - 2j, "scale": 0.01j}]
)
def test_to_iq_undoes_from_iq(rng, kind, options):
    samples = any_samples(rng, (5, 74), kind)
    x = sipblas.from_iq(samples, complex if samples.itemsize == 4 else np.complex64, **options)
    result = sipblas.to_iq(x, kind, **options)
    assert result.dtype == kind
    assert np.array_equal(result, samples)


@given(generators, st.sampled_from([(1,), (37,), (3, 20), (20, 1)]), operand_types, st.data())
def test_to_iq_rounds_to_nearest_and_saturates(rng, shape, dtype, data):
    x, kind = data.draw(layouts)(random(rng, shape, dtype)), data.draw(st.sampled_from(INTEGERS))
    (centre, unit), info = centre_and_unit(kind), np.iinfo(kind)
    exact = np.rint(np.ascontiguousarray(wide(x)).view(float) * unit + centre)
    out = data.draw(layouts)(np.zeros(exact.shape, kind))
    assert np.array_equal(sipblas.to_iq(x, out=out), exact.clip(info.min, info.max))


@every_integer
@pytest.mark.parametrize("dtype", [complex32, np.complex64, complex])
def test_ties_infinities_and_nan(kind, dtype):
    (centre, _), info = centre_and_unit(kind), np.iinfo(kind)
    x = np.tile([0.5, 1.5, -2.5, np.nan, np.inf, -np.inf], 9).view(complex).astype(dtype)
    expected = [centre, centre + 2, centre - 2, centre, info.max, info.min]
    assert sipblas.to_iq(x, kind, scale=1).tolist() == expected * 9


@every_integer
@pytest.mark.parametrize("offset", [None, 101])
def test_an_offset_does_not_round_a_near_tie_twice(kind, offset):
    ties = np.arange(-8, 8, dtype=np.float32) + 0.5
    x = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    exact = np.rint(x.astype(float) + (offset or centre_and_unit(kind)[0]))
    samples = sipblas.to_iq(x.view(np.complex64), kind, scale=1, offset=offset)
    assert np.array_equal(samples, exact)


@pytest.mark.parametrize("kind", ["f2", "<f4", ">f4", "f8", ">f8"])
def test_floats(rng, kind):
    samples = random(rng, 50, np.float16).astype(kind)
    x = sipblas.from_iq(samples)
    assert np.array_equal(wide(x).view(float), samples)
    assert np.array_equal(sipblas.to_iq(x, kind), samples)


def test_bytes_of_a_dongle():
    result = sipblas.from_iq(bytes([0, 255]), offset=127.5, scale=1 / 127.5)
    assert wide(result).tolist() == [-1 + 1j]


@every_side
@pytest.mark.parametrize("kind", ["u1", "i2", ">u2", "i4"])
@pytest.mark.parametrize("n", [1, 19, 101])
def test_nothing_is_touched_beyond_the_arrays(rng, kind, n, side):
    samples, out = (guarded(random(rng, 2 * n, kind), side) for _ in range(2))
    x = guarded(np.zeros(n, complex32), side)
    sipblas.to_iq(sipblas.from_iq(samples, offset=0, scale=1, out=x), offset=0, scale=1, out=out)
    assert np.array_equal(out, samples)
