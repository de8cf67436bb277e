from typing_extensions import disjoint_base

from sipblas._call._dtypes import Array
from sipblas._gemm._panels import Packed

@disjoint_base
class Pairs:
    def __init__(
        self,
        out: Array,
        rows: Array,
        cols: Array,
        norm: Array,
        bias: Array,
        boltz: bool,
        adds: bool,
    ) -> None: ...

def scales(norm: float, boltz: bool) -> tuple[float, float]: ...
def direct_tile_shape(left: Packed, c_i: int, c_z: int) -> tuple[int, int]: ...
def direct(
    left: Packed, first: int, right: Packed, weights: Packed, c_i: int, pairs: Pairs, workers: int
) -> None: ...
def folded(left: Packed, right: Packed, weights: Packed, pairs: Pairs, workers: int) -> None: ...
