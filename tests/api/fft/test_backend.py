"""`sipblas.fft` as a backend of `scipy.fft`."""

import re

import numpy as np
import pytest
import scipy.fft
import scipy.signal

from sipblas import complex32, fft
from tests.support import bits, random, run_python, wide
from tests.support.signal import assert_near


@pytest.fixture
def backend():
    with scipy.fft.set_backend(fft):
        yield


@pytest.mark.parametrize("name", fft.__all__)
def test_single_precision_runs_here(rng, name):
    x = random(rng, (6, 48), np.float32 if name == "rfft" else np.complex64)
    theirs = getattr(scipy.fft, name)(x)
    with scipy.fft.set_backend(fft):
        result = getattr(scipy.fft, name)(x=x)
    assert bits(result) == bits(getattr(fft, name)(x)) != bits(theirs)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "fft2", "dct", "rfftn"])
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "g", "i1", "?"])
def test_result_types_are_scipys(rng, name, dtype):
    x = random(rng, (3, 8), dtype)
    theirs = getattr(scipy.fft, name)(x)
    with scipy.fft.set_backend(fft):
        result = getattr(scipy.fft, name)(x)
    assert result.dtype == theirs.dtype
    np.testing.assert_allclose(result, theirs, atol=1e-5)


def test_half_precision_is_widened(rng, backend):
    x = random(rng, 64, complex32)
    result = scipy.fft.fft(x)
    assert result.dtype == np.complex64
    assert_near(result, np.fft.fft(wide(x)))


def test_code_that_calls_scipy(rng, backend):
    x, h = random(rng, 300, np.complex64), random(rng, 40, np.complex64)
    assert_near(scipy.signal.fftconvolve(x, h), np.convolve(wide(x), wide(h)))


def test_as_the_global_backend():
    done = run_python("""
        import numpy as np, scipy.fft, scipy.signal, sipblas

        def results():
            x = np.cos(np.arange(1009.0) ** 2)
            yield scipy.signal.fftconvolve(x.astype("f"), x[:9].astype("f"))
            yield from (scipy.fft.dct(x), scipy.fft.rfft2(x[:1000].reshape(10, -1)))
            for each in (x, x.astype("F"), np.resize(x, 70_000).astype("F")):
                yield from (scipy.fft.fft(each), sipblas.fft.fft(each))

        expected = list(results())
        del scipy.fft._backend._ScipyBackend
        scipy.fft.set_global_backend(sipblas.fft)
        for ours, theirs in zip(results(), expected, strict=True):
            print(ours.dtype == theirs.dtype and np.allclose(ours, theirs, atol=0.01), end="")
    """)
    assert done.stdout == "True" * 9


@pytest.mark.parametrize(("n", "dtype"), [(1009, "F"), (70_000, "F"), (50, "D")])
def test_as_the_only_backend(rng, n, dtype):
    x = random(rng, n, dtype)
    with scipy.fft.set_backend(fft, only=True):
        assert_near(fft.fft(x), np.fft.fft(wide(x)))


def test_scipys_own_tests():
    done = run_python("""
        import collections, pathlib, pytest, scipy.fft, sipblas
        from sipblas.fft import _kernels

        calls, transform = collections.Counter(), _kernels.transform

        def counted(*arguments):
            calls["kernels"] += 1
            transform(*arguments)

        _kernels.transform = counted
        scipy.fft.set_global_backend(sipblas.fft)
        folder = pathlib.Path(scipy.fft.__file__).parent
        files = [str(path) for path in folder.rglob("test_basic.py")]
        options = ["-q", "-p", "no:cacheprovider", "-c", "/dev/null", "-m", "not (slow or xslow)"]
        status = pytest.main([*options, "--rootdir", str(folder), *files])
        print(f"status {int(status)}, {calls['kernels']} calls")
    """)
    status, calls = re.search(r"status (\d+), (\d+) calls", done.stdout).groups()
    assert status == "0", done.stdout
    assert int(calls) > 100
