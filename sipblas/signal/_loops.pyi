from sipblas._call._dtypes import Array

LANES: int

def polyphase(
    taps: Array, up: int, down: int, x: Array, out: Array, offset: int, workers: int
) -> None: ...
def mend(x: Array, taps: Array, out: Array, offset: int, workers: int) -> None: ...
def interpolate(
    x: Array, positions: Array, table: Array, taps: int, blends: bool, out: Array, workers: int
) -> None: ...
