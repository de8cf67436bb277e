"""Every kind of plan, against NumPy in double precision."""

from functools import partial

import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

from sipblas import complex32, fft
from tests.support import (
    COMPLEX,
    REAL,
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
from tests.support.machine import on_several_threads
from tests.support.signal import assert_near

norms = st.sampled_from([None, "backward", "ortho", "forward"])
lengths = st.integers(1, 70) | st.sampled_from([128, 139, 143, 256, 360])
batches = st.lists(st.sampled_from([1, 2, 3, 5, 17]), max_size=2)
both_ways = pytest.mark.parametrize("name", ["fft", "ifft"])


@st.composite
def shapes_and_axes(draw):
    shape = draw(batches)
    axis = draw(st.integers(0, len(shape)))
    shape.insert(axis, draw(lengths))
    return shape, axis - len(shape) * draw(st.booleans())


@pytest.mark.parametrize("batch", [1, 19])
@pytest.mark.parametrize("first", range(1, 161, 20))
def test_every_short_length(rng, first, batch):
    for n in range(first, first + 20):
        x = random(rng, (batch, n), np.complex64)
        assert_near(fft.fft(x), np.fft.fft(wide(x)))
        assert_near(fft.ifft(x.T.copy(), axis=0), np.fft.ifft(wide(x)).T)


@both_ways
@pytest.mark.parametrize("last_axis", [True, False])
@pytest.mark.parametrize(
    "n",
    [64, 139, 256, 839, 1024, 1200, 1331, 1536, 2197, 3276, 4096, 15015, 59049, 65521, 65536],
)
def test_the_error_is_within_twice_scipys(rng, name, n, last_axis):
    x = random(rng, (max(2**15 // n, 1), n), np.complex64)
    x, axis = (x, 1) if last_axis else (x.T.copy(), 0)
    exact = getattr(np.fft, name)(wide(x), axis=axis)
    ours, theirs = (getattr(module, name)(x, axis=axis) for module in (fft, scipy.fft))
    assert relative_error(ours, exact) <= 2 * relative_error(theirs, exact)


@both_ways
@given(generators, shapes_and_axes(), st.data())
def test_any_arguments(name, rng, shape_and_axis, data):
    shape, axis = shape_and_axis
    x = data.draw(layouts)(random(rng, shape, data.draw(operand_types)))
    n, norm = data.draw(st.none() | lengths), data.draw(norms)
    shift, dtype = data.draw(st.booleans()), data.draw(complex_types)
    window_type = data.draw(st.sampled_from([None, None, float, complex, complex32]))
    window = window_type and random(rng, shape[axis], window_type)

    exact = wide(x).swapaxes(axis, -1) * (1 if window is None else wide(window))
    if shift and name == "ifft":
        exact = np.fft.ifftshift(exact, -1)
    exact = getattr(np.fft, name)(exact, n, -1, norm)
    if shift and name == "fft":
        exact = np.fft.fftshift(exact, -1)
    exact = exact.swapaxes(axis, -1)

    out = data.draw(layouts)(np.zeros(exact.shape, dtype))
    assert getattr(fft, name)(x, n, axis, norm, window=window, shift=shift, out=out) is out
    assert_near(out, exact)


@given(generators, shapes_and_axes(), st.none() | lengths, norms, st.sampled_from(REAL), layouts)
def test_rfft(rng, shape_and_axis, n, norm, dtype, layout):
    shape, axis = shape_and_axis
    x = layout(random(rng, shape, dtype))
    result = fft.rfft(x, n, axis, norm)
    assert_near(result, np.fft.rfft(x.astype(float), n, axis, norm))
    assert not wide(result).take(0, axis).imag.any()


@given(generators, shapes_and_axes(), lengths, norms, complex_types, st.sampled_from(REAL))
def test_irfft(rng, shape_and_axis, n, norm, dtype, real):
    shape, axis = shape_and_axis
    x = random(rng, shape, dtype)
    assert_near(fft.irfft(x, n, axis, norm, dtype=real), np.fft.irfft(wide(x), n, axis, norm))


@pytest.mark.parametrize("n", [16, 17, 139, 4096])
def test_irfft_ignores_the_imaginary_parts_that_a_real_signal_lacks(rng, n):
    x = random(rng, n // 2 + 1, np.complex64)
    exact = np.fft.irfft(wide(x), n)
    x.imag[[0, -1] if n % 2 == 0 else 0] = np.nan
    assert_near(fft.irfft(x, n), exact)


@pytest.mark.parametrize("name", ["fftn", "ifftn"])
@given(generators, st.lists(st.integers(1, 19), min_size=1, max_size=3), norms, st.data())
def test_several_axes_round_once(name, rng, shape, norm, data):
    x = data.draw(layouts)(random(rng, shape, data.draw(complex_types)))
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    s = data.draw(st.none() | st.tuples(*[st.integers(1, 23) for _ in axes]))
    result = getattr(fft, name)(x, s, axes, norm)
    assert result.dtype == x.dtype.newbyteorder("=")
    assert_near(result, getattr(np.fft, name)(wide(x), s, axes, norm))


def test_a_batch_of_images_passes_in_pieces(rng):
    x = random(rng, (64, 37, 96), complex32)
    exact = np.fft.fft2(wide(x), axes=(0, 2))
    assert_near(fft.fft2(x, axes=(0, 2), workers=1, out=x), exact)


@every_complex
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(19, 64), (3, 1200), (21, 139), (2, 8192)])
def test_in_place(rng, shape, axis, dtype):
    x = random(rng, shape, dtype)
    expected = bits(fft.fft(x, axis=axis, shift=True))
    assert bits(fft.fft(x, axis=axis, shift=True, out=x)) == expected


@every_layout
@pytest.mark.parametrize("shape", [(5, 19, 48), (1, 2, 1200), (2, 3, 139)])
def test_layouts_do_not_change_a_bit(rng, layout, shape):
    x = random(rng, shape, complex32)
    for axis in (1, 2):
        out = layout(np.zeros_like(x))
        assert bits(fft.fft(layout(x), axis=axis, out=out)) == bits(fft.fft(x, axis=axis))


@pytest.mark.parametrize("shape", [(1001, 60), (14, 4096), (70, 839), (65536,), (3, 200, 100)])
def test_workers_do_not_change_a_bit(rng, shape):
    x = random(rng, shape, np.complex64)
    for transform in (fft.fft, fft.fftn):
        serial = bits(transform(x, workers=1))
        assert all(bits(transform(x, workers=workers)) == serial for workers in (2, 7))


@every_side
@pytest.mark.parametrize("dtype", [COMPLEX[0], COMPLEX[-1], REAL[0]], ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (17, 17), (19, 30), (1, 1001), (2, 139)])
def test_nothing_is_touched_beyond_the_arrays(rng, shape, dtype, side):
    x = guarded(random(rng, shape, dtype), side)
    for axis in (0, 1):
        window = guarded(random(rng, shape[axis], np.complex64), side)
        out = guarded(np.zeros(shape, complex32), side)
        exact = np.fft.fft(wide(x) * np.expand_dims(window, 1 - axis), axis=axis)
        assert_near(fft.fft(x, axis=axis, window=window, out=out), exact)


@pytest.mark.parametrize("n", [16, 139, 4096])
def test_a_nan_stays_in_its_transform(rng, n):
    x = random(rng, (19, n), complex32)
    clean = fft.fft(x)
    x[7, 3] = np.nan
    result, others = fft.fft(x), np.arange(19) != 7
    assert np.isnan(wide(result[7])).all()
    assert bits(result[others]) == bits(clean[others])


def test_sums_beyond_the_range_of_half_precision():
    x = np.full(4096, 32, complex32)
    impulse = np.eye(1, 4096)[0]
    assert np.array_equal(wide(fft.ifft(x)), 32 * impulse)
    assert np.array_equal(wide(fft.fft(x, norm="ortho")), 2048 * impulse)
    assert np.array_equal(wide(fft.ifft(np.full(4096, 2**-14, complex32))), 2**-14 * impulse)
    assert np.array_equal(wide(fft.ifft2(x.reshape(64, 64))).ravel(), 32 * impulse)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert complex(fft.fft(x)[0]).real == np.inf


@both_ways
@pytest.mark.parametrize("n", [65537, 2**17, 3**11, 61 * 59 * 53, 10**6, 2**20])
def test_long_transforms_err_within_twice_scipys(rng, name, n):
    x = random(rng, n, np.complex64)
    exact = getattr(np.fft, name)(wide(x))
    ours, theirs = (getattr(module, name)(x) for module in (fft, scipy.fft))
    assert relative_error(ours, exact) <= 2 * relative_error(theirs, exact)


@pytest.mark.parametrize("dtype", [complex32, np.complex64], ids=str)
@pytest.mark.parametrize("n", [140000, 70001, 3**12])
@pytest.mark.parametrize(("batch", "axis"), [((), 0), ((3,), 0), ((3,), 1)])
def test_threads_that_share_a_transform_change_no_bit(rng, batch, axis, n, dtype):
    shape = [*batch[:axis], n - 9, *batch[axis:]]
    x, window = random(rng, shape, dtype), random(rng, n - 9, np.complex64)
    call = partial(fft.fft, x, n, axis, "ortho", window=window, shift=True)
    windowed = np.moveaxis(wide(x), axis, -1) * window
    exact = np.fft.fftshift(np.fft.fft(windowed, n, norm="ortho"), -1)
    assert_near(serial := call(workers=1), np.moveaxis(exact, -1, axis))
    with on_several_threads():
        assert bits(call(workers=7)) == bits(serial)


@pytest.mark.parametrize("n", [2**19, 3**12, 65537])
def test_long_real_transforms(rng, n):
    x = guarded(random(rng, n, np.float32), "end")
    spectrum = fft.rfft(x, out=guarded(np.zeros(n // 2 + 1, np.complex64), "end"))
    assert_near(spectrum, np.fft.rfft(x.astype(float)))
    assert spectrum[0].imag == 0
    assert_near(fft.irfft(spectrum, n), np.fft.irfft(wide(spectrum), n))


def test_a_long_transform_in_place_and_of_a_constant():
    x = np.ones(2**19, np.complex64)
    assert np.array_equal(fft.fft(x, norm="forward", shift=True, out=x), np.eye(1, 2**19, 2**18)[0])
