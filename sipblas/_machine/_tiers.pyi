RUNNABLE: tuple[str, ...]
ACTIVE: str

def spin(rounds: int, bfloat16: bool) -> float: ...
