"""The transforms' arguments, and the sizes and types that go to SciPy."""

import inspect

import numpy as np
import pytest
import scipy.fft
import scipy.signal

from sipblas import bfloat16, complex32, fft
from sipblas.fft import _plans
from tests.support import bits, every_complex, random, run_python, wide
from tests.support.signal import assert_near


@pytest.mark.parametrize("name", fft.__all__)
def test_arguments_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in (fft, scipy.fft))
    described = [[(p.name, p.kind, p.default) for p in each.values()] for each in (ours, theirs)]
    assert described[0][: len(theirs)] == described[1]


@every_complex
def test_another_length(dtype):
    def transform(values, **options):
        return wide(fft.fft(np.array(values).astype(dtype), **options)).tolist()

    assert transform([1, 1], n=4, norm="ortho") == [1, 0.5 - 0.5j, 0, 0.5 + 0.5j]
    assert transform(range(8), n=4) == [6, -2 + 2j, -2, -2 - 2j]
    assert transform([3, 4, 5], n=1) == [3]
    assert fft.rfft(np.array([3, 4, 5], np.float32), 1).tolist() == [3]
    assert fft.irfft(np.array([3 + 1j, 4, 5], dtype), 1).tolist() == [3]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (complex32, complex32),
        (np.float16, np.complex64),
        (bfloat16, np.complex64),
        (np.float32, np.complex64),
        (float, complex),
        (int, complex),
    ],
)
def test_a_window_does_not_change_the_type(given, expected):
    assert fft.fft(np.ones(4, given), window=np.hanning(4) * 1j).dtype == expected


@pytest.mark.parametrize("name", fft.__all__)
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_double_precision(rng, name, norm):
    x = random(rng, (70, 60, 50), float if name == "rfft" else complex)
    result, exact = getattr(fft, name)(x, norm=norm), getattr(np.fft, name)(x, norm=norm)
    assert result.dtype == exact.dtype
    assert_near(result, exact)


@pytest.mark.parametrize("n", [65537, 2**17])
def test_long_transforms_in_half_precision(rng, n):
    x, window = random(rng, (2, n), complex32), np.hanning(n)
    exact = np.fft.fftshift(np.fft.fft(wide(x) * window, norm="ortho"), -1)
    assert_near(fft.fft(x, norm="ortho", window=window, shift=True, out=x), exact)


def test_a_nan_in_the_window_is_no_overflow():
    with np.errstate(over="raise"):
        assert np.isnan(fft.fft(np.ones(4, complex), window=[1, np.nan, 1, 1])).all()


def test_a_window_beyond_single_precision():
    result = fft.fft(np.full(4, 1e-30, np.complex64), window=np.full(4, 1e60))
    assert_near(result, np.array([4e30, 0, 0, 0]))


def test_a_window_may_be_part_of_out(rng):
    x = random(rng, (40, 16), np.complex64)
    expected = bits(fft.fft(x, window=x[0]))
    assert bits(fft.fft(x, window=x[0], out=x)) == expected


def test_empty_arrays():
    assert fft.fft(np.zeros((0, 8), complex32)).shape == (0, 8)
    assert wide(fft.fft(np.zeros((2, 0), complex32), 3)).tolist() == [[0] * 3] * 2
    assert fft.fftn(np.ones(3, np.complex64), axes=()).tolist() == [1] * 3


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("fft", {"n": 0}, ValueError, "n must be at least 1, got 0"),
        ("fft", {"n": 2.5}, TypeError, "n must be an integer"),
        ("fft", {"axis": 2}, ValueError, "axis must"),
        ("fft", {"norm": "both"}, ValueError, "norm must be .*got 'both'"),
        ("fft", {"window": np.ones(3)}, ValueError, r"window must have shape \(4,\)"),
        ("fft", {"plan": 1}, NotImplementedError, "plan is not supported"),
        ("fft", {"out": np.zeros((3, 5), complex32)}, ValueError, "out must"),
        ("rfft", {}, TypeError, "x must be real"),
        ("fftn", {"axes": (0, -2)}, ValueError, "axes must"),
        ("fft2", {"s": (4,)}, ValueError, "s must have a length for each"),
    ],
)
def test_errors(name, options, error, message):
    with pytest.raises(error, match=message):
        getattr(fft, name)(np.ones((3, 4), complex32), **options)


def test_tensors(rng):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(random(rng, (5, 48), np.complex64))
    torch.testing.assert_close(fft.fft(x.conj()), torch.fft.fft(x.conj()))
    torch.testing.assert_close(fft.irfft(x), torch.fft.irfft(x))


def test_the_cache_of_plans_is_bounded_by_their_lengths():
    def plan(n):
        return _plans.plan_for(_plans.choose(n, 1, True))

    short = [plan(n) for n in range(12, 720, 12)]
    assert [plan(n) for n in range(12, 720, 12)] == short
    lengths = [a * b << 10 for a in range(8, 18) for b in range(18, 34)]
    long = [plan(n) for n in lengths]
    assert plan(lengths[-1]) is long[-1]
    assert plan(12) is not short[0]
    assert plan(lengths[0]) is not long[0]


@pytest.mark.parametrize("window", ["hann", ("kaiser", 8.0), 8.0])
def test_a_window_by_name(rng, window):
    x = random(rng, (3, 50), np.complex64)
    exact = np.fft.fft(wide(x) * scipy.signal.get_window(window, 50))
    assert_near(fft.fft(x, window=window), exact)


@pytest.mark.parametrize("name", ["fft", "rfft", "fft2"])
@pytest.mark.parametrize("dtype", ["i2", ">i2", "u1", "?"])
def test_short_integers_need_no_double_precision(rng, name, dtype):
    x = random(rng, (9, 30, 1024), dtype)
    assert_near(getattr(fft, name)(x, dtype=np.complex64), getattr(np.fft, name)(x))


def test_a_fork_while_threads_make_plans():
    done = run_python("""
        import itertools, os, threading, warnings, numpy as np
        from sipblas import fft

        def is_right(n):
            return abs(fft.fft(np.ones(n, "c8"))[0] / n - 1) < 1e-5

        def churn():
            for n in itertools.cycle(range(100, 200)):
                assert is_right(n)
                if finished.is_set():
                    break

        warnings.simplefilter("ignore", DeprecationWarning)
        finished, threads = threading.Event(), [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads:
            thread.start()
        for n in range(120, 130):
            if not os.fork():
                os._exit(not is_right(n))
            print(os.wait()[1], end="")
        finished.set()
    """)
    assert (done.stdout, done.stderr) == ("0" * 10, "")
