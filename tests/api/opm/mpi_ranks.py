"""What every rank runs for test_mpi.py."""

import numpy as np
import pytest
from mpi4py import MPI

from sipblas import opm
from tests.support import REAL, random, relative_error
from tests.support import opm as reference
from tests.support.ranks import run_checks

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
        ({"progress": stop}, ZeroDivisionError, "stop here"),
    ]:
        with pytest.raises(error, match=message):
            opm.outer_product_mean(**good | (change if comm.rank == LAST else {}), comm=comm)
    assert opm.outer_product_mean(**good, comm=comm).shape == (2, 2 * comm.size, 40)


if __name__ == "__main__":
    run_checks(globals())
