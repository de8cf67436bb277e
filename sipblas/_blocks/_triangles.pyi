from sipblas._blocks._block import Run
from sipblas._call._dtypes import Array

def multiply_pairs(
    x: Array, mask: Array, outgoing: bool, epsilon: float, out: Array, run: Run
) -> None: ...
