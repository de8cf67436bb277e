from collections.abc import Sequence

from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array, DType

def multiplicative_update(
    x: Array,
    mask: Array,
    outgoing: bool,
    layers: Sequence[Layer],
    epsilon: float,
    storage: DType,
    out: Array,
    workers: int,
) -> None: ...
