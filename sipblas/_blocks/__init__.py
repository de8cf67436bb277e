"""The blocks of AlphaFold and its kin, which `sipblas.trunk` and `sipblas.opm` make public."""

# Every block is a chain of the real GEMM's products on one tile of positions. `_steps` has the
# steps of such a chain; `_positions`, `_triangles` and `attention` have the loops; `_block` has
# what the public classes share.
