"""A filter that a release pickled goes on with its stream."""

import pickle

import numpy as np
import pytest
import scipy.signal

from sipblas import complex32
from tests.support import ROOT, wide
from tests.support.signal import assert_near

STORED = ROOT / "tests" / "stored"
CHIRP, TAPS = np.exp(1j * np.arange(40) ** 2 / 7), np.hanning(11)
# A filter that has begun has taken so many samples, and given so many.
TAKEN, GIVEN = 17, 12


@pytest.mark.parametrize(
    ("name", "x", "h", "dtype"),
    [
        ("new", CHIRP, TAPS, complex),
        ("complex32", CHIRP.astype(complex32), TAPS, complex32),
        ("real", CHIRP.real.astype(np.float32), TAPS, np.complex64),
        ("columns", np.stack([CHIRP, -CHIRP], 1), 1j * TAPS, complex),
    ],
)
def test_format_2(name, x, h, dtype):
    stream = pickle.loads((STORED / "filter-format-2.pickle").read_bytes())[name]
    taken, given = (0, 0) if name == "new" else (TAKEN, GIVEN)
    result = np.concatenate([stream(x[taken:]), stream.flush()])
    assert result.dtype == dtype
    assert_near(result, scipy.signal.upfirdn(h, wide(x), 2, 3, 0)[given:])


def test_format_2_with_tensors(torch):
    stream = pickle.loads((STORED / "filter-of-tensors-format-2.pickle").read_bytes())
    assert_near(stream.flush().numpy(), scipy.signal.upfirdn(TAPS, CHIRP[:TAKEN], 2, 3)[GIVEN:])
