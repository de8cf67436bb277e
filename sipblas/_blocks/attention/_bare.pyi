from sipblas._call._dtypes import Array

def attend(
    inputs: list[Array], results: list[Array], scale: float, bfloat16: bool, workers: int
) -> None: ...
def attend_lines(
    operands: list[Array],
    scale: float,
    inf: float,
    bfloat16: bool,
    workers: int,
    log_sums: Array | None = None,
    largest: Array | None = None,
) -> None: ...
