from sipblas._dtypes import Array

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
