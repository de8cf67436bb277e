from sipblas._call._dtypes import Array

def attend(
    inputs: list[Array], results: list[Array], scale: float, bfloat16: bool, workers: int
) -> None: ...
