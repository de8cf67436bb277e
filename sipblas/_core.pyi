from sipblas._call._dtypes import DType

PAIR_FORMATS: dict[DType, int]
