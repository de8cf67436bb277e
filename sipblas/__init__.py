"""Fast half-precision complex arithmetic, batches of tiny matrices, and the outer product mean."""

from ml_dtypes import bcomplex32, bfloat16, complex32
from numpy import complex64

from sipblas import acl, blas, opm
from sipblas._conversions import cast, from_iq
from sipblas._elementwise import colwise_mul, mul
from sipblas._machine._config import show_config
from sipblas._products import gemm_batched, gemv_batched
from sipblas._solvers import inv_batched, ridge_batched, solve_batched

__version__ = "0.1.0"

complex16 = complex32

__all__ = [
    "acl",
    "bcomplex32",
    "bfloat16",
    "blas",
    "cast",
    "colwise_mul",
    "complex16",
    "complex32",
    "complex64",
    "from_iq",
    "gemm_batched",
    "gemv_batched",
    "inv_batched",
    "mul",
    "opm",
    "ridge_batched",
    "show_config",
    "solve_batched",
]
