from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array

_Layers = tuple[Layer, Layer | None, Layer]

def layer_norm(
    x: Array, scale: Array, offset: Array, epsilon: float, out: Array, workers: int
) -> None: ...
def transition(
    x: Array,
    mask: Array | None,
    layers: _Layers,
    epsilon: float,
    out: Array,
    adds: bool,
    workers: int,
) -> None: ...
