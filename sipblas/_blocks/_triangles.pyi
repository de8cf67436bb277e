from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array, DType

def multiply_pairs(
    x: Array,
    mask: Array,
    outgoing: bool,
    layers: list[Layer],
    epsilon: float,
    storage: DType,
    out: Array,
    adds: bool,
    workers: int,
) -> None: ...
