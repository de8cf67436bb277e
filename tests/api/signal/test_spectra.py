"""`welch` and `spectrogram`, against SciPy's in double precision."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import sipblas
from sipblas import signal
from tests.support import (
    COMPLEX,
    REAL,
    bits,
    generators,
    layouts,
    needs_plain_malloc,
    random,
    relative_error,
    wide,
)

types = st.sampled_from([*COMPLEX, *REAL, *map(np.dtype, ["i2", "d", "D"])])
lengths = st.sampled_from([5, 16, 33, 100])
choices = st.fixed_dictionaries(
    {"nperseg": lengths},
    optional={
        "fs": st.just(48e3),
        "window": st.sampled_from(["boxcar", ("kaiser", 6)]),
        "noverlap": st.sampled_from([0, 4, -3]),
        "nfft": st.sampled_from([101, 128]),
        "detrend": st.sampled_from([False, "linear", lambda segment: 2 * segment]),
        "return_onesided": st.just(False),
        "scaling": st.just("spectrum"),
    },
)


def exact(x):
    return wide(x) if x.dtype.newbyteorder("=") in [*COMPLEX, "D"] else wide(x).real


@pytest.mark.filterwarnings("ignore:Input data is complex")
@pytest.mark.parametrize(
    ("name", "last"),
    [("welch", {"average": each}) for each in ("mean", "median")]
    + [("spectrogram", {"mode": each}) for each in ("psd", "complex", "magnitude")],
)
@settings(max_examples=settings().max_examples // 4 + 1)
@given(generators, types, layouts, st.sampled_from([0, 1, -1]), choices)
def test_values(name, last, rng, dtype, layout, axis, options):
    x = np.moveaxis(random(rng, (2, 3, 317), dtype), -1, axis)
    *axes, found = getattr(signal, name)(layout(x), axis=axis, **options, **last)
    *right_axes, right = getattr(scipy.signal, name)(exact(x), axis=axis, **options, **last)
    for pair in zip(axes, right_axes, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-14)
    is_double = dtype in ("d", "D")
    assert found.dtype == ("DF" if last.get("mode") == "complex" else "df")[not is_double]
    assert relative_error(found, right) < (1e-13 if is_double else 1e-6)


@pytest.mark.parametrize("mode", ["angle", "phase"])
def test_phases(rng, mode):
    x, options = random(rng, (2, 300), "F"), {"nperseg": 16, "return_onesided": False, "mode": mode}
    right = scipy.signal.spectrogram(wide(x), **options)[2]
    np.testing.assert_allclose(signal.spectrogram(x, **options)[2], right, atol=1e-3)


@pytest.mark.parametrize("shape", [(400_000,), (3, 150_000), (700, 600)])
@pytest.mark.parametrize("name", ["welch", "spectrogram"])
def test_many_pieces_on_any_threads(rng, name, shape):
    x = random(rng, shape, "f") + 30
    one, several = (getattr(signal, name)(x, workers=n)[-1] for n in (1, 3))
    assert bits(one) == bits(several)
    assert relative_error(one, getattr(scipy.signal, name)(exact(x))[-1]) < 1e-5


@needs_plain_malloc
def test_no_array_of_segments_is_made():
    x = np.ones(2**23, COMPLEX[0])
    signal.welch(x[:999])
    tracemalloc.start()
    signal.welch(x, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23


def test_types_warnings_and_errors(rng):
    x = random(rng, 999, COMPLEX[0])
    right = scipy.signal.welch(wide(x), return_onesided=False)[1]
    assert relative_error(signal.welch(sipblas.asarray(x), dtype=float)[1], right) < 1e-13
    with pytest.warns(UserWarning, match="data is complex"):
        signal.spectrogram(x)
    with pytest.warns(UserWarning, match="greater than signal length 9"):
        assert signal.welch(x[:9])[1].shape == (9,)
    with pytest.warns(RuntimeWarning, match="overflow encountered in spectrogram") as caught:
        signal.spectrogram(1e30 * random(rng, 10**6, "f"))
    assert len(caught) == 1
    with pytest.raises(TypeError, match="dtype must be one of"):
        signal.welch(x, dtype=np.complex64)
    with pytest.raises(ValueError, match="noverlap"):
        signal.welch(x, noverlap=256, return_onesided=False)
