from typing_extensions import disjoint_base

from sipblas._call._dtypes import Array
from sipblas._gemm._panels import Packed

WITHOUT_NORM: float

@disjoint_base
class Layer:
    def __init__(self, weights: Packed, bias: Array) -> None: ...
    @property
    def outputs(self) -> int: ...
    @property
    def exceeds_cache(self) -> bool: ...
