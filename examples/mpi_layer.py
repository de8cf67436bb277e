"""Shares the outer product mean among ranks: mpiexec -n 3 python examples/mpi_layer.py"""

import numpy as np
from mpi4py import MPI

from sipblas import opm

comm = MPI.COMM_WORLD
n_seq, n_res, c_m, c_i, c_z = 128, 100, 64, 32, 128

# One seed gives every rank the same weights and mask.
rng = np.random.default_rng(0)
left_w, right_w = rng.normal(0, c_m**-0.5, (2, c_i, c_m))
weights = opm.Weights(left_w, right_w, rng.normal(0, 1 / c_i, (c_z, c_i, c_i)))
mask = rng.random((n_seq, n_res)) < 0.9
act = rng.standard_normal((n_seq, n_res, c_m), np.float32)

own_residues = np.array_split(act, comm.size, axis=1)[comm.rank]
rows = opm.outer_product_mean(own_residues, mask, weights, comm=comm)

shards = comm.gather(rows)
if comm.rank == 0:
    alone = opm.outer_product_mean(act, mask, weights)
    difference = np.linalg.norm(np.concatenate(shards) - alone) / np.linalg.norm(alone)
    print(f"Rows on each rank: {[len(shard) for shard in shards]}.")
    print(f"Relative difference from one process: {difference:.1e}.")
    assert difference < 1e-5
