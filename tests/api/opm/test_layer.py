import signal

import numpy as np
import pytest

import sipblas
from sipblas import opm
from sipblas._blocks.outer_product._contraction import Contraction
from tests.support import bits, random
from tests.support.opm import random_weights


def test_batch_axes_broadcast(rng):
    weights, act = random_weights(rng, 4, 2), random(rng, (2, 1, 5, 6, 4), np.float32)
    mask = rng.random((3, 5, 6)) < 0.6
    result = opm.outer_product_mean(act, mask, weights)
    assert result.shape == (2, 3, 6, 6, 3)
    for i, j in np.ndindex(2, 3):
        assert bits(result[i, j]) == bits(opm.outer_product_mean(act[i, 0], mask[j], weights))


def test_out_may_be_the_input(rng):
    weights, act = random_weights(rng, 3, 2, 3), random(rng, (2, 6, 6, 3), np.float32)
    expected = opm.outer_product_mean(act, None, weights)
    opm.outer_product_mean(act, None, weights, out=act[::-1])
    assert bits(act[::-1]) == bits(expected)


def test_path_follows_the_operation_count(rng):
    weights, rows = random_weights(rng, 4, 32, 128), np.arange(256)
    depths = (1, 8, 32, 64, 512)
    choices = [Contraction(weights, rows, rows, n, False, 1)._folding_is_cheaper() for n in depths]
    assert choices == [True, True, True, False, False]


def test_ctrl_c_stops_the_loop_between_reports(rng):
    # A slab of this holds several pauses for signals.
    n_res, c_i = 96, 256
    weights, act = random_weights(rng, 2, c_i, 1), random(rng, (512, n_res, 2), np.float32)
    out = np.full((n_res, n_res, 1), np.nan, np.float32)

    def interrupt(*_):
        if not np.isnan(out).all():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            opm.outer_product_mean(act, None, weights, out=out, workers=1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert np.isnan(out[0]).any(), "the first slab ran to its end"


def test_tensors(rng, torch):
    weights, act = random_weights(rng, 4, 2), random(rng, (3, 5, 4), sipblas.bfloat16)
    tensor = torch.tensor(act.astype(np.float32)).bfloat16()
    result = opm.outer_product_mean(tensor, torch.ones(3, 5), weights)
    assert result.dtype == torch.bfloat16
    assert bits(result.view(torch.int16).numpy()) == bits(
        opm.outer_product_mean(act, None, weights)
    )


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"act": np.ones((3, 5, 4))}, TypeError, "float64.*dtype="),
        ({"act": np.ones((3, 5, 3), "f")}, ValueError, "act must have shape"),
        ({"mask": np.ones((5, 3))}, ValueError, r"mask must have shape \(..., 3, 5\)"),
        ({"weights": opm.Weights(np.ones((2, 4)), np.ones((2, 4)))}, ValueError, "outer_w"),
        ({"weights": None}, TypeError, "weights must be"),
        ({"progress": 3}, TypeError, "progress must be callable"),
        ({"comm": "world"}, TypeError, "comm must be"),
        ({"out": np.ones((5, 5, 4), "f")}, ValueError, "out must have the result's shape"),
    ],
)
def test_bad_arguments(rng, change, error, message):
    arguments = {"act": np.ones((3, 5, 4), "f"), "mask": None, "weights": random_weights(rng, 4, 2)}
    with pytest.raises(error, match=message):
        opm.outer_product_mean(**arguments | change)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4, 3, 6), (5, 2, 6), (4, 5)], "left must have shape"),
        ([(4, 2, 6), (5, 2, 7), (4, 5)], "right must have shape"),
        ([(), (5, 2, 7), (4, 5)], "left must have shape"),
        ([(4, 2, 6), (5, 2, 6), (5, 4)], "norm must have shape"),
    ],
)
def test_bad_arguments_to_contract(rng, shapes, message):
    with pytest.raises(ValueError, match=message):
        opm.contract(*(np.ones(shape, "f") for shape in shapes), random_weights(rng, 4, 2))
