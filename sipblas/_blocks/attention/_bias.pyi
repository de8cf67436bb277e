from collections.abc import Callable

from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array, DType, Shape

def blocked_bias(
    bias: Array, workers: int, allocate: Callable[[Shape, DType], Array] = ...
) -> Array: ...
def pair_bias(
    pair: Array,
    layer: Layer,
    epsilon: float,
    workers: int,
    allocate: Callable[[Shape, DType], Array] = ...,
) -> Array: ...
def to_weights(bias: Array, mask: Array, inf: float, workers: int) -> None: ...
