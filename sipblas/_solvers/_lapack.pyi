from sipblas._dtypes import Array

SINGLE_TOLERANCE: float

def solve(a: Array, b: Array, tolerance: float, uncertainty: float) -> Array: ...
