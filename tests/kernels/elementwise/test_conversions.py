import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sipblas import bcomplex32, cast, complex32, from_iq
from tests.support import (
    COMPLEX,
    EMULATED,
    SINGLE,
    assert_rounded,
    bits,
    every_complex,
    every_layout,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)
from tests.support.elementwise import SAMPLE_TYPES

every_sample_type = pytest.mark.parametrize("source", SAMPLE_TYPES)
result_types = st.sampled_from([*COMPLEX, np.dtype(complex)])


def all_samples(source):
    """Every finite value of up to 16 bits."""
    source = np.dtype(source)
    native = source.newbyteorder("=")
    values = np.arange(2**16).astype(f"u{min(source.itemsize, 2)}")
    if source.kind == "f":
        values = values.view(np.float16)[np.isfinite(values.view(np.float16))].astype(native)
    return values.view(native).astype(source)


def sigmf(samples):
    values = samples.astype(float) - 128 * (samples.dtype.kind == "u")
    values /= 1 if samples.dtype.kind == "f" else 2 ** (8 * samples.itemsize - 1)
    return np.ascontiguousarray(values).view(complex)


@every_sample_type
@pytest.mark.parametrize("dtype", [*COMPLEX, complex], ids=str)
def test_every_sample_from_a_read_only_map(source, dtype, tmp_path):
    samples = all_samples(source)
    samples.tofile(tmp_path / "capture")
    result = from_iq(np.memmap(tmp_path / "capture", source, "r"), dtype)
    assert type(result) is np.ndarray
    assert bits(result) == bits(sigmf(samples).astype(dtype))


@every_sample_type
@every_layout
def test_samples_in_any_layout(rng, source, layout):
    samples = rng.choice(all_samples(source), (5, 70, 6))
    out = layout(np.zeros((5, 70, 3), np.complex64))
    assert from_iq(layout(samples), out=out) is out
    assert np.array_equal(out, sigmf(samples))


@every_sample_type
@every_side
def test_every_length_between_guard_pages(rng, source, side):
    values = all_samples(source)
    for n in [*range(1, 36), 99]:
        samples, out = rng.choice(values, 2 * n), guarded(np.zeros(n, complex32), side)
        assert bits(from_iq(guarded(samples, side), out=out)) == bits(
            sigmf(samples).astype(complex32)
        )


@every_sample_type
@every_complex
def test_a_complex_scale_on_a_long_run(rng, source, dtype):
    samples = guarded(rng.choice(all_samples(source), 2 * 601), "end")
    wide_samples = from_iq(samples, np.complex64, scale=1)
    result = from_iq(samples, dtype, scale=0.25 - 0.5j)
    assert bits(result) == bits(cast(wide_samples, dtype, scale=0.25 - 0.5j))
    assert_rounded(result, (0.25 - 0.5j) * wide(wide_samples), SINGLE * abs(wide(wide_samples)))
    repeated = np.broadcast_to(wide_samples[:1].astype(">c8"), 601)
    assert bits(cast(repeated, dtype, scale=0.25 - 0.5j)) == bits(result[:1]) * 601


def test_samples_may_be_converted_in_place():
    samples = np.arange(2000, dtype=np.int16)
    assert bits(from_iq(samples.copy(), complex32)) == bits(
        from_iq(samples, out=samples.view(complex32))
    )


@every_complex
@pytest.mark.parametrize("source", [complex32, bcomplex32], ids=lambda t: t.__name__)
@pytest.mark.parametrize("order", "<>")
def test_every_half_pattern_is_cast_as_ml_dtypes_does(source, order, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(source)
    with np.errstate(all="ignore"):
        expected = x.astype(np.complex64).astype(dtype)
        result = cast(x.astype(x.dtype.newbyteorder(order)), dtype)
        np.testing.assert_array_equal(wide(result).view(float), wide(expected).view(float))


def test_the_scale_comes_before_the_rounding_and_spares_infinities():
    x = np.array([2.0**40, complex(np.inf, 2.0**30)], np.complex64)
    assert wide(cast(x, complex32, scale=2.0**-30)).tolist() == [1024, complex(np.inf, 1)]


@given(
    generators,
    st.lists(st.integers(0, 40), max_size=3),
    operand_types,
    result_types,
    st.sampled_from([1, -0.375, 2 - 1j]),
    layouts,
    layouts,
)
def test_any_cast(rng, shape, source, dtype, scale, layout, out_layout):
    x = random(rng, shape, source)
    result = cast(layout(x), dtype, scale=scale, out=out_layout(np.zeros(shape, dtype)))
    assert_rounded(result, scale * wide(x), 4 * SINGLE * abs(scale * wide(x)) * (scale != 1))
    assert bits(result) == bits(cast(x, dtype, scale=scale, workers=3))


@pytest.mark.parametrize("dtype", [complex32, np.complex64], ids=lambda t: t.__name__)
def test_streamed_results_from_every_place_in_a_cache_line(dtype):
    values, itemsize = all_samples(">i2")[:-2], np.dtype(dtype).itemsize
    n = 2**24 // itemsize + 3
    samples, expected = np.resize(values, 2 * n), np.resize(sigmf(values).astype(dtype), n)
    for start in range(0, 64, 30 if EMULATED else 6):
        memory = np.zeros(n * itemsize + 64, np.uint8)
        out = memory[start : start + n * itemsize]
        from_iq(samples, out=out.view(dtype), workers=1 + start % 5)
        assert np.array_equal(out, expected.view(np.uint8))
        assert not memory[:start].any() and not memory[start + out.size :].any()
