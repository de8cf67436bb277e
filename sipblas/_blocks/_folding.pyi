from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array

def folded(
    matrix: Array,
    bias: Array | None,
    scale: Array | None,
    offset: Array | None,
    factor: float,
    bfloat16: bool,
    workers: int,
) -> Layer: ...
