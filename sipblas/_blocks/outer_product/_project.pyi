from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array

def project(
    act: Array,
    sequences: Array,
    residues: Array,
    mask: Array,
    layer: Layer,
    normalize: bool,
    targets: list[Array],
    workers: int,
) -> None: ...
