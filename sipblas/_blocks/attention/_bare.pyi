from sipblas._call._dtypes import Array

def attend(
    q: Array,
    k: Array,
    v: Array,
    bias: Array,
    mask: Array,
    scale: float,
    inf: float,
    bfloat16: bool,
    out: Array,
    workers: int,
    log_sums: Array | None = None,
    largest: Array | None = None,
) -> None: ...
