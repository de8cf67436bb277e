"""A borrowed name means what it does in SciPy."""

import ast
import io
import subprocess
import sys

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from sipblas import bfloat16, complex32, signal
from sipblas.signal._extension import LEVELS, MODES
from tests.support import ROOT, generators, layouts, random, relative_error, wide

single_or_double = st.sampled_from("fdFD").map(np.dtype)
rates = st.sampled_from([1, 1, 2, 3, 7])


def test_scipys_own_tests():
    command = [sys.executable, "-m", "tests.support.scipy_suite"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout
    calls = ast.literal_eval(done.stdout.splitlines()[-1])
    assert calls.pop("welch") > 50 and calls.pop("spectrogram") > 5 and calls.pop("sosfilt") > 50
    assert len(calls) == 5
    assert min(calls.values()) > 100


def assert_same(result, expected, size=1):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    room = 200 * np.finfo(result.dtype).eps * max(abs(expected).max(), size)
    np.testing.assert_allclose(result, expected, 0, room)


def test_arrays_of_one_rank_convolve_over_all_axes():
    x = np.arange(1, 10).reshape(3, 3)
    assert signal.convolve(x, np.ones((3, 3)), "same")[1, 1] == 45
    assert signal.convolve(x, np.ones((3, 3)), "same", axis=1)[1, 1] == 15
    assert signal.convolve(x, np.ones(3), "same")[1, 1] == 15


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@given(generators, st.integers(1, 3), single_or_double, st.booleans(), st.data())
def test_convolutions(name, rng, rank, dtype, real_taps, data):
    shapes = st.tuples(*[st.sampled_from([1, 1, 2, 5, 12])] * rank)
    x = data.draw(layouts)(random(rng, data.draw(shapes), dtype))
    h = random(rng, data.draw(shapes), dtype.char.lower() if real_taps else dtype.char.upper())
    mode = data.draw(st.sampled_from(["full", "same", "valid"]))
    method = data.draw(st.sampled_from(["auto", "direct", "fft"]))
    try:
        expected = getattr(scipy.signal, name)(x.astype(dtype), h, mode, "fft")
    except ValueError:
        with pytest.raises(ValueError, match="at least as large"):
            getattr(signal, name)(x, h, mode, method)
    else:
        assert_same(getattr(signal, name)(x, h, mode, method), expected)


@given(generators, st.integers(2, 30), st.integers(1, 90), rates, rates, single_or_double)
@pytest.mark.parametrize("mode", MODES)
def test_the_ends_of_upfirdn(mode, rng, n, taps, up, down, dtype):
    x, h = random(rng, (n, 2), dtype), random(rng, taps, dtype.char.lower())
    expected = scipy.signal.upfirdn(h, x, up, down, 0, mode, 1.5)
    assert_same(signal.upfirdn(h, x, up, down, 0, mode, 1.5), expected, taps)


@pytest.mark.parametrize("padtype", [*MODES, *LEVELS])
@pytest.mark.parametrize("dtype", ["f", "D", "i2"])
@pytest.mark.parametrize("shape", [(9, 3), (150_000,)])
def test_the_ends_of_resample_poly(rng, padtype, dtype, shape):
    x = random(rng, shape, dtype) + 3
    # SciPy 1.13 rounds the taps to the type of integer samples, and gives zeros.
    expected = scipy.signal.resample_poly(x * 1.0, 3, 2, padtype=padtype)
    assert_same(signal.resample_poly(x, 3, 2, padtype=padtype), expected, 10)


def test_a_level_of_half_precision_signals(rng):
    x = (random(rng, 300, complex) + 5).astype(complex32)
    expected = scipy.signal.resample_poly(wide(x), 2, 3, padtype="mean")
    assert relative_error(signal.resample_poly(x, 2, 3, padtype="mean"), expected) < 1e-3


def test_resampled_audio_can_be_saved():
    audio, file = np.sin(np.arange(4410, dtype=np.float32) / 9), io.BytesIO()
    wavfile.write(file, 48000, signal.resample_poly(audio, 160, 147))
    assert_same(wavfile.read(file)[1], scipy.signal.resample_poly(audio, 160, 147))


FILTERS = {
    "convolve": signal.convolve,
    "correlate": signal.correlate,
    "upfirdn": lambda x, h, **options: signal.upfirdn(h, x, 2, **options),
    "resample_poly": lambda x, h, **options: signal.resample_poly(x, 1, 2, window=h, **options),
    "Filter": lambda x, h, **options: signal.Filter(h)(x, **options),
}


@pytest.mark.parametrize("function", FILTERS.values(), ids=FILTERS)
@pytest.mark.parametrize(
    ("x", "h", "result"),
    [
        ("f", "d", "f"),
        (">f4", "f", "f"),
        ("d", "f", "d"),
        ("e", "e", "f"),
        (bfloat16, "d", "f"),
        ("f", "D", "F"),
        ("e", complex32, "F"),
        (complex32, "D", complex32),
        ("i2", "d", "d"),
        ("i2", "D", "D"),
    ],
)
def test_result_types(rng, function, x, h, result):
    x, h = random(rng, 50, x), random(rng, 5, h)
    exact = function(wide(x), wide(h))
    found = function(x, h)
    assert found.dtype == result
    assert relative_error(found, exact) < 1e-3
    assert relative_error(function(x, h, dtype=np.complex64), exact) < 1e-6
    if not exact.imag.any():
        assert relative_error(function(x, h, dtype=np.float32), exact) < 1e-6
        return
    with pytest.raises(TypeError, match="dtype must be one of"):
        function(x, h, dtype=np.float32)


@pytest.mark.parametrize("dtype", ["f", "d", "i2"])
def test_real_samples_are_interpolated_as_real(dtype):
    result = signal.interpolate(np.arange(40).astype(dtype), [20.5])
    assert result.dtype == ("f" if dtype == "f" else "d")
    assert result == pytest.approx(20.5, 1e-4)


def test_a_stream_that_was_complex_stays_so():
    stream = signal.Filter([1, 1])
    assert stream(np.float32([1])).dtype == np.float32
    stream(np.complex64([1j]))
    assert stream(np.float32([2])).tolist() == [2 + 1j]


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
def test_long_integers_are_exact(rng, method):
    x, h = rng.integers(-(2**15), 2**15, (2, 9000)), rng.integers(-99, 99, 3000)
    result = signal.convolve(x, h, method=method)
    assert result.tolist() == [np.convolve(row, h).tolist() for row in x]


@pytest.mark.parametrize(
    ("up", "down", "taps", "n"),
    [(1003, 1000, 20_061, 70_000), (6, 4, 31, 200_000), (1, 70_001, 9, 300_000), (5, 1, 2, 40_000)],
)
def test_pieces_of_a_signal_in_double_precision(rng, up, down, taps, n):
    x, h = random(rng, n, complex), random(rng, taps, float)
    expected = scipy.signal.upfirdn(h, x, up, down)
    assert_same(signal.upfirdn(h, x, up, down), expected)
    stream = signal.Filter(h, up, down)
    pieces = [*map(stream, np.split(x, [7, 8, 30_001])), stream.flush()]
    assert_same(np.concatenate(pieces), expected)


@pytest.mark.parametrize("dtype", ["f", "F", "d", "D"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize(
    ("n", "taps", "mode"), [(5000, 4998, "valid"), (50, 90_000, "full"), (50, 90_000, "same")]
)
def test_few_outputs_and_few_samples(rng, dtype, name, n, taps, mode):
    x, h = random(rng, n, dtype), random(rng, taps, dtype)
    expected = getattr(scipy.signal, name)(wide(x), wide(h), mode)
    result = getattr(signal, name)(x, h, mode)
    assert result.dtype == dtype
    assert relative_error(result, expected) < (3e-6 if dtype in "fF" else 1e-13)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_scipys_keywords_name_the_operands(name):
    ours, x, h = getattr(signal, name), np.arange(5.0), np.array([1.0, -2.0])
    right = getattr(scipy.signal, name)(in1=x, in2=h)
    for result in ours(in1=x, in2=h), ours(x, in2=h), ours(x=x, h=h):
        assert result.tolist() == right.tolist()
    for arguments, keywords in ((x, h), {"in2": h}), ((x,), {"h": h, "in2": h}):
        with pytest.raises(TypeError):
            ours(*arguments, **keywords)


@pytest.mark.parametrize("held", ["i2", ">f4", "f8"])
@pytest.mark.parametrize("wanted", ["f2", "f4", "c8", ">c8", "c16"])
def test_an_unchanged_rate_only_converts(held, wanted):
    x, out = np.arange(12).reshape(3, 4).astype(held), np.zeros((3, 8), wanted)[:, ::2]
    signal.resample_poly(x, 3, 3, window=[5.0, 7.0], padtype="mean", out=out)
    assert out.tolist() == x.tolist()
