"""Fast half-precision complex arithmetic, batches of tiny matrices, and the outer product mean."""

from ml_dtypes import bcomplex32, bfloat16, complex32
from numpy import complex64

from sipblas import opm
from sipblas._config import show_config
from sipblas._elementwise import colwise_mul, mul
from sipblas._products import gemm_batched

__version__ = "0.1.0"

complex16 = complex32

__all__ = [
    "bcomplex32",
    "bfloat16",
    "colwise_mul",
    "complex16",
    "complex32",
    "complex64",
    "gemm_batched",
    "mul",
    "opm",
    "show_config",
]
