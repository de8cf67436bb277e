"""Inputs as users hold them, and comparisons with double precision."""

import ctypes
import mmap
import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

import sipblas

ROOT = Path(__file__).parents[2]
# The command that starts this interpreter again, when it runs under an emulator.
EMULATED = shlex.split(os.environ.get("SIPBLAS_TEST_PYTHON", ""))
# A sanitizer reserves terabytes of addresses, and holds on to freed memory.
needs_plain_malloc = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="under a sanitizer")

# With NumPy 1, the two half complex types are missing.
HAS_HALVES = hasattr(ml_dtypes, "complex32")
needs_halves = pytest.mark.skipif(not HAS_HALVES, reason="needs the half complex types")
MOST_AXES = 64 if np.__version__ >= "2" else 32
COMPLEX = [np.dtype(t) for t in [sipblas.complex32, sipblas.bcomplex32] * HAS_HALVES + ["F"]]
REAL = [np.dtype(t) for t in (np.float16, sipblas.bfloat16, np.float32)]
every_complex = pytest.mark.parametrize("dtype", COMPLEX, ids=str)
every_real = pytest.mark.parametrize("dtype", REAL, ids=str)

SINGLE = 2.0**-24


def public_names(module):
    """Three are left out of `__all__`, as a star import would replace the caller's own."""
    return module.__all__ + ["signal", "sum", "torch"] * (module is sipblas)


def wide(array):
    return np.asarray(array).astype(np.complex128)


def bits(array):
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).tobytes()


def random(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return np.asarray(rng.integers(0, 2 if dtype.kind == "b" else 9, shape)).astype(dtype)
    values = np.asarray(rng.standard_normal(shape))
    if dtype in COMPLEX or dtype.kind == "c":
        values = np.asarray(values + 1j * rng.standard_normal(shape))
    return values.astype(dtype)


def assert_rounded(result, exact, slack):
    """Each part is within `slack` of exact before one rounding to the result's type."""
    assert result.shape == exact.shape
    info = ml_dtypes.finfo(result.dtype.newbyteorder("="))
    for part in (np.real, np.imag):
        bound = slack + float(info.eps) / 2 * (abs(part(exact)) + slack)
        bound = bound + float(info.smallest_subnormal) / 2
        error = abs(part(wide(result)) - part(exact))
        assert np.all(error <= bound), f"the error reaches {np.max(error / bound)} times its bound"


def relative_error(result, exact):
    assert result.shape == exact.shape
    return np.linalg.norm((wide(result) - exact).ravel()) / (np.linalg.norm(exact.ravel()) or 1)


def _permuted(array, order):
    return array.transpose(order).copy().transpose(np.argsort(order))


def _within(array, grow, cut):
    room = np.zeros([grow(n) for n in array.shape], array.dtype)
    view = room[(*[cut] * array.ndim, ...)]
    view[...] = array
    return view


def _unaligned(array):
    view = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), 1)
    view[...] = array
    return view


def _matrices_transposed(array):
    return array.swapaxes(-1, -2).copy().swapaxes(-1, -2) if array.ndim > 1 else array.copy()


# Each gives a writable array with the same values.
LAYOUTS = {
    "contiguous": np.copy,
    "fortran": lambda a: a.copy(order="F"),
    "column-major": _matrices_transposed,
    "batch-last": lambda a: _permuted(a, np.roll(np.arange(a.ndim), 2)),
    "strided": lambda a: _within(a, lambda n: 2 * n, slice(None, None, 2)),
    "padded": lambda a: _within(a, lambda n: n + 2, slice(1, -1)),
    "reversed": lambda a: _within(a, lambda n: n, slice(None, None, -1)),
    "unaligned": _unaligned,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
layouts = st.sampled_from(sorted(LAYOUTS)).map(LAYOUTS.get)
generators = st.integers(0, 2**32).map(np.random.default_rng)
complex_types = st.sampled_from(COMPLEX)
operand_types = st.sampled_from([*COMPLEX, *COMPLEX, *REAL, np.dtype(np.int8), np.dtype(complex)])

_libc = ctypes.CDLL(None, use_errno=True)


def guarded(array, side):
    """A copy that starts just after, or ends just before, a page that faults when touched."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert _libc.mprotect(address, ctypes.c_size_t(page), 0) == 0
    offset = page + (room - array.nbytes if side == "end" else 0)
    view = np.ndarray(array.shape, array.dtype, memory, offset)
    view[...] = array
    return view


every_side = pytest.mark.parametrize("side", ["start", "end"])


def run_python(code, check=True, **environment):
    """Run code in a new interpreter; a variable set to None is removed."""
    environment = {k: v for k, v in {**os.environ, **environment}.items() if v is not None}
    done = subprocess.run(
        [*(EMULATED or [sys.executable]), "-c", textwrap.dedent(code)],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert not check or done.returncode == 0, done.stderr
    return done
