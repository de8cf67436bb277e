from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array

def layer_norm(
    x: Array, scale: Array, offset: Array, epsilon: float, out: Array, workers: int
) -> None: ...
def transition(
    x: Array,
    mask: Array | None,
    hidden: Layer,
    gate: Layer | None,
    output: Layer,
    epsilon: float,
    out: Array,
    workers: int,
) -> None: ...
