from typing import Any

from typing_extensions import disjoint_base

from sipblas._blocks.attention._lines import LineLoop

@disjoint_base
class PooledAttention(LineLoop):
    def __init__(self, *shared: Any, count_epsilon: float) -> None: ...
