from typing import Any

from sipblas._call._dtypes import Array
from sipblas._call._signature import Signature

GEMM: Signature
GEMV: Signature
VECDOT: Signature

def gemm(
    a: Any,
    b: Any,
    alpha: complex,
    beta: complex,
    c: Any,
    trans_a: str | int,
    trans_b: str | int,
    out: Any,
    dtype: Any,
    workers: int | None,
) -> Any: ...
def gemv(
    a: Any,
    x: Any,
    alpha: complex,
    beta: complex,
    y: Any,
    trans: str | int,
    out: Any,
    dtype: Any,
    workers: int | None,
) -> Any: ...
def vecdot(x: Any, y: Any, axis: int, out: Any, dtype: Any, workers: int | None) -> Any: ...
def dot(x: Array, y: Array, conj_x: bool) -> complex: ...
def as_beta(beta: Any, name: str, addend: Any) -> complex: ...
