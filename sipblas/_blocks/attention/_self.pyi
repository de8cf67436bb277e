from typing_extensions import disjoint_base

from sipblas._blocks.attention._lines import LineLoop

@disjoint_base
class SelfAttention(LineLoop): ...
