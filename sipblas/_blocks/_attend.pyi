from collections.abc import Sequence

from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array

def pair_bias(pair: Array, layer: Layer, epsilon: float, bias: Array, workers: int) -> None: ...
def gated_attention(
    x: Array,
    mask: Array,
    bias: Array | None,
    layers: Sequence[Layer | None],
    heads: int,
    epsilon: float,
    inf: float,
    count_epsilon: float | None,
    out: Array,
    workers: int,
) -> None: ...
def attention(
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
