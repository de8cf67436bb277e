"""Fast half-precision complex arithmetic, batches of tiny matrices, and AlphaFold's trunk."""

from ml_dtypes import bfloat16
from numpy import complex64

from sipblas import acl, blas, fft, opm, trunk
from sipblas import signal as signal
from sipblas import torch as torch
from sipblas._array._array import Array, asarray
from sipblas._call._dtypes import bcomplex32, complex32
from sipblas._elementwise._arithmetic import abs2, add, angle, colwise_mul, mul
from sipblas._elementwise._conversions import cast, from_iq, to_iq
from sipblas._elementwise._reductions import mean, vector_norm
from sipblas._elementwise._reductions import sum as sum
from sipblas._linalg._factorisations import (
    LmmseResult,
    cholesky_batched,
    eigh_batched,
    lmmse_batched,
    pinv_batched,
    qr_batched,
    svd_batched,
)
from sipblas._linalg._solvers import (
    inv_batched,
    ridge_batched,
    solve_batched,
    solve_triangular_batched,
)
from sipblas._machine._config import VERSION as _VERSION
from sipblas._machine._config import show_config
from sipblas._machine._scratch import release_scratch
from sipblas._products import gemm_batched, gemv_batched, vecdot

__version__ = _VERSION

complex16 = complex32

# Not `signal`, `sum` and `torch`: a star import would replace the caller's own.
__all__ = [
    "Array",
    "LmmseResult",
    "abs2",
    "acl",
    "add",
    "angle",
    "asarray",
    "bcomplex32",
    "bfloat16",
    "blas",
    "cast",
    "cholesky_batched",
    "colwise_mul",
    "complex16",
    "complex32",
    "complex64",
    "eigh_batched",
    "fft",
    "from_iq",
    "gemm_batched",
    "gemv_batched",
    "inv_batched",
    "lmmse_batched",
    "mean",
    "mul",
    "opm",
    "pinv_batched",
    "qr_batched",
    "release_scratch",
    "ridge_batched",
    "show_config",
    "solve_batched",
    "solve_triangular_batched",
    "svd_batched",
    "to_iq",
    "trunk",
    "vecdot",
    "vector_norm",
]

# Pickles and task graphs name a function by its module, and only this one is here to stay.
for _function in map(globals().get, [*__all__, "sum"]):
    if getattr(_function, "__module__", "").startswith("sipblas._"):
        _function.__module__ = __name__
