from typing import Any

from sipblas._call._dtypes import Array, DType
from sipblas._call._signature import Signature

MUL: Signature
COLWISE_MUL: Signature
ABS2: Signature
CAST: Signature
AXPY: Signature
FROM_IQ: Signature
PAIR_FORMATS: dict[DType, int]

def mul(x: Any, y: Any, conj: bool, out: Any, dtype: Any, workers: int | None) -> Any: ...
def colwise_mul(mat: Any, vec: Any, out: Any, dtype: Any, workers: int | None) -> Any: ...
def abs2(x: Any, out: Any, dtype: Any, workers: int | None) -> Any: ...
def cast(x: Any, scale: complex, out: Any, dtype: Any, workers: int | None) -> Any: ...
def axpy(alpha: complex, x: Array, y: Array) -> Array: ...
def from_iq(
    pairs: Array, scale: complex, out: Any, dtype: Any, workers: int | None, like: Any
) -> Any: ...
