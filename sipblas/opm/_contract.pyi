from sipblas._dtypes import Array
from sipblas.opm._panels import Packed

class Pairs:
    def __init__(
        self, out: Array, rows: Array, cols: Array, norm: Array, bias: Array, boltz: bool
    ) -> None: ...

def scales(norm: float, boltz: bool) -> tuple[float, float]: ...
def direct(
    left: Packed,
    first: int,
    right: Packed,
    weights: Packed,
    c_i: int,
    pairs: Pairs,
    workers: int | None,
) -> None: ...
def folded(
    left: Packed, right: Packed, weights: Packed, pairs: Pairs, workers: int | None
) -> None: ...
