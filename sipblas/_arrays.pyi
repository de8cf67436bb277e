from sipblas._dtypes import Array, DType

SOURCE_TYPES: frozenset[DType]
PAIR_TYPES: frozenset[DType]

def kernels_read(*arrays: Array) -> bool: ...
def empty(shape: tuple[int, ...], dtype: DType) -> Array: ...
