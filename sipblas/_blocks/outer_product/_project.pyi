from sipblas._call._dtypes import Array
from sipblas._gemm._panels import Packed

def project(
    act: Array,
    sequences: Array,
    residues: Array,
    mask: Array,
    weights: Packed,
    bias: Array,
    normalize: bool,
    targets: list[Array],
    workers: int,
) -> None: ...
