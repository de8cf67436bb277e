"""The outer product mean."""

# The layer is a chain of real matrix products, which share one micro-kernel. `_panels` packs
# operands for it, `_project` runs the projections, and `_contract` the rest. `_layer` drops what
# the mask hides and drives both, through `_contraction`, on one process or on the ranks of
# `_ranks`.
