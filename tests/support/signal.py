"""The error that transforms and filters may have."""

import numpy as np

from tests.support import SINGLE, assert_rounded

DOUBLE = 2.0**-53


def assert_near(result, exact, roundings=16, size=None):
    """Within so many roundings of `size`, by default the largest value, and then rounded once."""
    is_double = result.dtype.newbyteorder("=") in (np.float64, np.complex128)
    size = np.max(abs(exact), initial=0) if size is None else size
    assert_rounded(result, exact, roundings * (DOUBLE if is_double else SINGLE) * size)


def assert_filtered(result, exact, x, h, axis=-1, roundings=16):
    """The error follows the size of the partial sums, which cancellation does not shrink."""
    h = np.asarray(h).astype(complex)
    norms = np.linalg.norm(h, axis=axis if h.ndim > 1 else 0)
    sums = np.max(abs(np.asarray(x).astype(complex)), initial=0) * np.max(norms, initial=0)
    assert_near(result, exact, roundings, np.max(abs(exact), initial=sums))
