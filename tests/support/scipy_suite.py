"""Runs SciPy's tests of filters and spectra on ours: `python -m tests.support.scipy_suite`."""

import collections
import inspect
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from sipblas import signal

NAMES = ["convolve", "correlate", "upfirdn", "resample_poly", "sosfilt", "welch", "spectrogram"]
# Older versions also test arrays of Python objects, which sipblas refuses.
SELECTION = (
    "(TestConvolve or TestCorrelate or TestResample or TestUpfirdn or TestDecimate "
    "or TestSOSFilt or TestWelch or TestSpectrogram or test_correlation_lags) "
    "and not 2d and not Decimal"
)
calls = collections.Counter()


def widened(x, h):
    """The one departure that these tests meet: our taps never widen the result, and SciPy's do.

    So where they would, the samples are widened first, as a program that needs it must do.
    """
    x, h = np.asarray(x), np.asarray(h)
    if x.dtype.kind not in "fc" or h.dtype.kind not in "biufc":
        return x
    precision = np.result_type(x.real, h.real)
    if precision == x.real.dtype:
        return x
    calls["widened"] += 1
    return x.astype(np.result_type(x, precision))


def ours(name):
    function = getattr(signal, name)

    def call(*arguments, **keywords):
        calls[name] += 1
        given = inspect.signature(function).bind(*arguments, **keywords).arguments
        taps = given.get("h", given.get("sos", given.get("window")))
        if given.keys() & {"h", "sos"} or (
            name == "resample_poly" and isinstance(taps, np.ndarray | list)
        ):
            given["x"] = widened(given["x"], taps)
        return function(**given)

    return call


class Plugin:
    """The names change only after collection, as SciPy's decorators look the functions up."""

    @pytest.fixture(autouse=True)
    def replace(self, request, monkeypatch):
        for name in NAMES:
            for module in (scipy.signal, request.module):
                monkeypatch.setattr(module, name, ours(name), raising=False)


if __name__ == "__main__":
    folder = Path(scipy.signal.__file__).parent
    files = [
        str(folder / "tests" / f"test_{name}.py") for name in ("signaltools", "upfirdn", "spectral")
    ]
    options = ["-q", "-p", "no:cacheprovider", "-c", "/dev/null", "-W", "ignore", "-k", SELECTION]
    options += ["--rootdir", str(folder.parent), "--confcutdir", str(folder.parent)]
    status = pytest.main([*options, *sys.argv[1:], *files], [Plugin()])
    print(dict(calls))
    sys.exit(status)
