"""The filters' arguments, and the types that NumPy computes."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import scipy.signal

from sipblas import complex32, signal
from tests.support import bits, every_complex, random, wide
from tests.support.signal import assert_filtered, assert_near


@every_complex
def test_centres_and_conjugates(dtype):
    x, h = np.array([1, 2j, 3, 4], dtype), np.array([1, 1j], dtype)
    assert wide(signal.convolve(x, h, "same")).tolist() == [1, 3j, 1, 4 + 3j]
    assert wide(signal.convolve(h, x, "same")).tolist() == [3j, 1]
    assert wide(signal.correlate(h, x[:3])).tolist() == [3, 1j, 3, 1j]


@every_complex
def test_the_seams_of_a_decimator(dtype):
    x, stream = np.arange(1, 11).astype(dtype), signal.Filter([1, 2, 3, 4], down=3)
    assert wide(signal.upfirdn([1, 2, 3, 4], x, down=3)).tolist() == [1, 20, 50, 80, 40]
    for _ in range(2):
        pieces = [*map(stream, np.split(x, [4, 5, 5])), stream.flush()]
        assert {piece.dtype for piece in pieces} == {dtype}
        assert wide(np.concatenate(pieces)).tolist() == [1, 20, 50, 80, 40]


@pytest.mark.parametrize(
    ("up", "down", "taps"), [(1, 1, 5), (1, 1, 300), (3, 2, 40), (4, 6, 3), (1, 9, 70)]
)
def test_double_precision(rng, up, down, taps):
    x, h = random(rng, (2, 70_000), complex), random(rng, taps, complex)
    result = signal.upfirdn(h, x, up, down)
    assert result.dtype == complex
    assert_filtered(result, scipy.signal.upfirdn(h, x, up, down), x, h, roundings=64)


def test_more_taps_than_the_longest_transform(rng):
    x, h = random(rng, 90_000, complex32), random(rng, 70_000, np.float32)
    assert_near(signal.convolve(x, h, "same"), scipy.signal.fftconvolve(wide(x), wide(h), "same"))


@pytest.mark.parametrize("size", [1e-50, 1e50])
def test_taps_beyond_single_precision(size):
    result = signal.convolve(np.full(3, size**-0.5, np.complex64), [size, size])
    assert_near(result, size**0.5 * np.array([1, 2, 2, 1]))


@pytest.mark.parametrize("window", ["hamming", ("kaiser", 8), 3.0, [1, 2, 3, 2], np.hanning(9)])
def test_windows_of_resample_poly(rng, window):
    x = random(rng, 200, np.complex64)
    exact = scipy.signal.resample_poly(
        wide(x), 3, 2, window=np.array(window, float) if isinstance(window, list) else window
    )
    assert_near(signal.resample_poly(x, 3, 2, window=window), exact)


def test_out_may_be_the_signal(rng):
    x, h = random(rng, 5000, np.complex64), np.hanning(20)
    expected = bits(signal.convolve(x, h, "same"))
    assert bits(signal.convolve(x, h, "same", out=x)) == expected


def test_empty_arrays():
    assert signal.convolve(np.zeros((0, 5), complex32), [1, 2]).shape == (0, 6)
    assert signal.resample_poly(np.zeros(0, complex32), 3, 2).shape == (0,)
    assert signal.mix(np.zeros((4, 0), complex32), 0.1).shape == (4, 0)
    assert signal.interpolate(np.ones(4, complex32), []).shape == (0,)
    assert signal.Filter([1, 2]).flush().shape == (0,)


def test_overflow_warns():
    with pytest.warns(RuntimeWarning, match="overflow"):
        signal.convolve(np.full(100, 4e4, complex32), [1, 1])


@pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_filter_goes_on_from_there(rng, clone):
    x, stream = random(rng, (50, 2), complex32), signal.Filter(np.hanning(9), 2, 3, axis=0)
    stream(x)
    twin = clone(stream)
    assert bits(twin(x)) == bits(stream(x))


def test_a_filter_from_a_later_release_is_refused():
    stream = signal.Filter([1])
    version, *rest = stream.__getstate__()
    with pytest.raises(ValueError, match="from a later sipblas"):
        stream.__setstate__((version + 1, *rest))


def test_calls_from_several_threads_take_turns(rng):
    """The blocks are alike, so their order does not matter."""
    block, h, interval = random(rng, 4999, "F"), np.hanning(31), sys.getswitchinterval()
    shared, alone = (signal.Filter(h, 3, 7) for _ in range(2))
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(shared, [block] * 200))
    finally:
        sys.setswitchinterval(interval)
    assert sorted(map(bits, results)) == sorted(bits(alone(block)) for _ in results)


def test_a_mixer_retunes_without_a_step():
    ones, first, second = np.ones(3000, complex), Fraction(1, 7), Fraction(3, 11)
    result = signal.mix(ones, second, phase=first * 10**15)
    turns = [float((first * 10**15 + second * k) % 1) for k in range(3000)]
    assert_near(result, np.exp(2j * np.pi * np.array(turns)))
    assert signal.mix(ones[:1].astype("F"), 0.1, phase=-0.25).tolist() == [-1j]


def test_a_refused_block_leaves_the_stream_as_it_was(rng):
    x, stream = random(rng, (2, 50), complex32), signal.Filter(np.hanning(9), down=2)
    first = stream(x[:, :21])
    with pytest.raises(ValueError, match="x must have the shape of the earlier blocks"):
        stream(x[:1])
    with pytest.raises(ValueError, match="out must"):
        stream(x, out=x)
    result = np.concatenate([first, stream(x[:, 21:]), stream.flush()], -1)
    assert_near(result, scipy.signal.upfirdn(np.hanning(9), wide(x), down=2))


def test_tensors(rng):
    torch = pytest.importorskip("torch")
    x, h = random(rng, 50, np.complex64), random(rng, 5, np.float32)
    stream = signal.Filter(torch.from_numpy(h))
    pieces = torch.cat([stream(torch.from_numpy(x)), stream.flush()])
    whole = signal.convolve(torch.from_numpy(x), h)
    assert_near(pieces.numpy(), np.convolve(wide(x), h))
    assert_near(whole.numpy(), np.convolve(wide(x), h))


X = np.ones((2, 8), complex32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: signal.convolve(X, []), "h must have at least one tap"),
        (lambda: signal.convolve(X, np.ones((3, 2)), axis=1), "h must be a vector, or broadcast"),
        (lambda: signal.convolve(X[0], X), "h must be a vector or have the rank of x"),
        (lambda: signal.convolve(X, [1], method="quick"), "method must be .*'quick'"),
        (lambda: signal.upfirdn([1], X, mode="mean"), "mode must be .*'mean'"),
        (lambda: signal.upfirdn([1], [1.0], cval=1j), "cval must be real"),
        (lambda: signal.resample_poly(X, 1, 2, padtype="edge", cval=1), "cval must be None"),
        (lambda: signal.mix(X, 0.1, phase=np.nan), "phase must be finite"),
        (lambda: signal.convolve(X, [1], "circular"), "mode must be .*'circular'"),
        (lambda: signal.upfirdn([1], X, 0), "up must be from 1"),
        (lambda: signal.upfirdn([1], X, down=1.5), "down must be an integer"),
        (lambda: signal.upfirdn([[1]], X), "h must be a vector"),
        (lambda: signal.resample_poly(X, 1, 2, window="nosuch"), "window must be one that SciPy"),
        (lambda: signal.mix(X, np.inf), "frequency must be finite"),
        (lambda: signal.mix(X, 1j), "frequency must be real"),
        (lambda: signal.interpolate(X, [np.nan]), "positions must be finite"),
        (lambda: signal.interpolate(X, [1], taps=5), "taps must be even"),
        (lambda: signal.interpolate(X[:, :0], [1]), "x must have a sample"),
    ],
)
def test_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
