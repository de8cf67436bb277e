"""Comparison of a routine with its SciPy twin."""

import numpy as np
import pytest
import scipy.linalg.blas as twin

from sipblas import blas
from tests.support import SINGLE, assert_rounded, wide

with pytest.raises(Exception, match="failed for") as _caught:
    twin.cscal(1, np.ones(2, np.complex64), n=5)
# SciPy's wrappers raise the first for a shape, and for a failed check a class with no public name.
REFUSALS = ValueError, _caught.type


def single(value):
    return np.array(value, np.complex64) if isinstance(value, np.ndarray) else value


def compare(name, *arguments, twin_name=None, **options):
    """Both give the same, or both refuse."""
    routine = getattr(twin, twin_name or name[1:])
    try:
        expected = routine(*map(single, arguments), **{k: single(v) for k, v in options.items()})
    except REFUSALS:
        with pytest.raises(ValueError):
            getattr(blas, name)(*arguments, **options)
        return
    result = getattr(blas, name)(*arguments, **options)
    if isinstance(expected, np.ndarray):
        assert result.dtype.name == "complex32"
        assert_rounded(result, wide(expected), 1000 * SINGLE)
    else:
        assert type(result) is type(expected)
        assert result == pytest.approx(expected, rel=1e-6, abs=1000 * SINGLE)
