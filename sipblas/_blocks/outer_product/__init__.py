"""The outer product mean."""

# `_weights` has the block. It drops what the mask hides (`_masks`), projects the rest (`_project`),
# and sums the outer products (`_contraction` and `_contract`). `_layer` and `_projections` have the
# public functions, and `_tuning` the sizes of the pieces in which the work is done.
