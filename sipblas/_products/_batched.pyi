from typing import Any

from sipblas._dtypes import Array

def suits_kernels(m: int, n: int, k: int) -> bool: ...
def gemm_if_plain(
    a: Any,
    b: Any,
    out: Any,
    alpha: Any,
    beta: Any,
    transpose_a: bool,
    transpose_b: bool,
    conj_a: bool,
    conj_b: bool,
) -> Array | None: ...
def gemm(
    a: Array,
    b: Array,
    c: Array,
    out: Array,
    alpha: complex,
    beta: complex,
    conj_a: bool,
    conj_b: bool,
    workers: int | None,
) -> None: ...
def gemv_if_plain(
    a: Any, x: Any, out: Any, alpha: Any, beta: Any, transpose: bool, conj: bool
) -> Array | None: ...
