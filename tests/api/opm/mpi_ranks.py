"""What every rank runs for test_mpi.py."""

import sys

import numpy as np
import pytest
from mpi4py import MPI

from sipblas import opm
from sipblas._blocks._ranks import Ranks
from tests.support import REAL, random, relative_error
from tests.support import opm as reference

comm = MPI.COMM_WORLD
rng = np.random.default_rng(0)
weights = reference.random_weights(rng, 8, 5, 40)
LAST = comm.size - 1


def shards():
    for n_seq in (2, 90):
        mask = reference.ragged_mask(rng, n_seq, 29)
        for cuts in ([11, 13], [0, 0], [29, 29], [3, 4]):
            own = slice(*[0, *cuts[:LAST], 29][comm.rank :][:2])
            for dtype, given in zip(REAL, [None, mask, np.stack([mask, ~mask])], strict=True):
                act = random(rng, (n_seq, 29, 8), dtype)
                whole = opm.outer_product_mean(act, given, weights)
                rows = opm.outer_product_mean(act[:, own], given, weights, comm=comm)
                error = relative_error(rows, whole[..., own, :, :].astype(float))
                assert error <= reference.TOLERANCE[dtype.name]


def failures():
    def stop(done, total):
        raise ZeroDivisionError("stop here")

    good = {"act": np.ones((3, 2, 8), "f"), "mask": np.ones((3, 2 * comm.size)), "weights": weights}
    for change, error, message in [
        ({"act": np.ones((3, 2, 7), "f")}, ValueError, "act must have shape"),
        ({"act": "text"}, TypeError, "act must hold numbers"),
        ({"act": np.ones((3, 1, 8), "f")}, ValueError, "mask must have shape"),
        ({"act": np.ones((2, 3, 2, 8), "f")}, ValueError, "shape of mask must be the same"),
        ({"mask": 0 * good["mask"]}, ValueError, "checksum of mask must be the same"),
        ({"weights": reference.random_weights(rng, 8, 5, 40)}, ValueError, "weights must be the"),
        ({"out": np.ones(3, "f")}, ValueError, "out must have"),
        ({"progress": stop}, (ZeroDivisionError, RuntimeError), "stop here"),
    ]:
        with pytest.raises(error, match=message):
            opm.outer_product_mean(**good | (change if comm.rank == LAST else {}), comm=comm)
    assert opm.outer_product_mean(**good, comm=comm).shape == (2, 2 * comm.size, 40)


def large_message():
    n_res, c_i, n_seq = 2**12 + 2, 32, 2**12
    projection = np.zeros((n_res, c_i, n_seq), np.float32)
    starts = np.array([0, *[n_res - 1] * LAST, n_res])
    assert projection[: starts[1]].nbytes > 2**31
    own = slice(*starts[comm.rank :][:2])
    projection[own, -1, -1] = np.arange(n_res)[own]
    Ranks(comm).gather(projection, starts)
    np.testing.assert_array_equal(projection[:, -1, -1], np.arange(n_res))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
    if comm.reduce(1) == comm.size:
        print(f"{comm.size} ranks passed")
