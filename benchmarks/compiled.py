"""The peers that a specialist would write: loops in Numba, and MKL's batched and JIT `cgemm`.

Each takes C-contiguous complex64 arrays, and is compiled for the sizes of its matrices.
"""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from importlib.metadata import files

import numba
import numpy as np

from benchmarks.harness import THREADS
from benchmarks.pieces import Operations

Loop = Callable[[np.ndarray, np.ndarray, np.ndarray], None]

numba.config.THREADING_LAYER = "omp"
parallel = numba.njit(parallel=True, fastmath=True)

ROW_MAJOR, NO_TRANSPOSE, GNU_THREADS = 101, 111, 3
ONE, ZERO = (ctypes.c_float * 2)(1, 0), (ctypes.c_float * 2)(0, 0)


@parallel
def mul(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    for i in numba.prange(len(x)):
        out[i] = x[i] * y[i]


@cache
def colwise_mul(n: int) -> Loop:
    @parallel
    def loop(mat: np.ndarray, vec: np.ndarray, out: np.ndarray) -> None:
        for i in numba.prange(len(vec)):
            factor = vec[i]
            for j in range(n):
                out[i * n + j] = factor * mat[i * n + j]

    return loop


@cache
def by_dots(m: int, n: int, k: int) -> Loop:
    @parallel
    def loop(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        for matrix in numba.prange(len(a)):
            for i in range(m):
                for j in range(n):
                    total = np.complex64(0)
                    for p in range(k):
                        total += a[matrix, i * k + p] * b[matrix, p * n + j]
                    out[matrix, i * n + j] = total

    return loop


@cache
def by_rows(m: int, n: int, k: int) -> Loop:
    """A row of b is taken as real numbers, which LLVM vectorises without shuffles."""

    @parallel
    def loop(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        parts = b.view(np.float32)
        for matrix in numba.prange(len(a)):
            by_real, by_imag = np.empty(2 * n, np.float32), np.empty(2 * n, np.float32)
            for i in range(m):
                for j in range(2 * n):
                    by_real[j] = by_imag[j] = 0
                for p in range(k):
                    factor = a[matrix, i * k + p]
                    for j in range(2 * n):
                        part = parts[matrix, 2 * n * p + j]
                        by_real[j] += factor.real * part
                        by_imag[j] += factor.imag * part
                for j in range(n):
                    out[matrix, i * n + j] = complex(
                        by_real[2 * j] - by_imag[2 * j + 1], by_real[2 * j + 1] + by_imag[2 * j]
                    )

    return loop


@cache
def mkl() -> ctypes.CDLL:
    path = next(file for file in files("mkl") if file.name.startswith("libmkl_rt.so"))
    library = ctypes.CDLL(str(path.locate()))
    library.MKL_Set_Threading_Layer(GNU_THREADS)
    library.MKL_Set_Num_Threads(THREADS)
    library.mkl_jit_get_cgemm_ptr.restype = ctypes.c_void_p
    return library


@cache
def mkl_batched(m: int, n: int, k: int) -> Loop:
    def loop(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        mkl().cblas_cgemm_batch_strided(
            *(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, m, n, k, ONE),
            *(a.ctypes, k, m * k, b.ctypes, n, k * n, ZERO, out.ctypes, n, m * n, len(a)),
        )

    return loop


@parallel
def call_for_each(
    kernel: Callable[..., None], jitter: int, a: np.ndarray, b: np.ndarray, out: np.ndarray
) -> None:
    x, y, z = a.ctypes.data, b.ctypes.data, out.ctypes.data
    x_step, y_step, z_step = a.strides[0], b.strides[0], out.strides[0]
    for matrix in numba.prange(len(a)):
        i = np.intp(matrix)
        kernel(jitter, np.intp(x) + i * x_step, np.intp(y) + i * y_step, np.intp(z) + i * z_step)


@cache
def mkl_jit(m: int, n: int, k: int) -> Loop:
    jitter = ctypes.c_void_p()
    mkl().mkl_cblas_jit_create_cgemm(
        ctypes.byref(jitter), ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, m, n, k, ONE, k, n, ZERO, n
    )
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 4)(mkl().mkl_jit_get_cgemm_ptr(jitter))
    return lambda a, b, out: call_for_each(kernel, jitter.value, a, b, out)


def products(m: int, n: int, k: int) -> Operations:
    makers = {"numba: dots": by_dots, "numba: rows": by_rows}
    if platform.machine() == "x86_64":
        makers |= {"mkl: batched": mkl_batched, "mkl: jit": mkl_jit}

    def on_matrices(loop: Loop) -> Callable[..., np.ndarray]:
        def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> np.ndarray:
            loop(a.reshape(-1, m * k), b.reshape(-1, k * n), out.reshape(-1, m * n))
            return out

        return multiply

    return {name: on_matrices(make(m, n, k)) for name, make in makers.items()}


def multiply(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`y` has the shape of `x`, or is a column."""
    loop = mul if x.shape == y.shape else colwise_mul(x.shape[1])
    loop(x.reshape(-1), y.reshape(-1), out.reshape(-1))
    return out
