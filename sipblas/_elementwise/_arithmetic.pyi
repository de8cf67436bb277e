from typing import Any

from sipblas._call._dtypes import Array
from sipblas._call._signature import Signature

MUL: Signature
COLWISE_MUL: Signature

def mul(
    x: Any,
    y: Any,
    *,
    conj: bool = False,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any: ...
def colwise_mul(
    mat: Any, vec: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None
) -> Any: ...
def add(
    x: Any,
    y: Any,
    *,
    alpha: complex = 1,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any: ...
def angle(x: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any: ...
def abs2(x: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any: ...
def axpy(alpha: complex, x: Array, y: Array) -> Array: ...
