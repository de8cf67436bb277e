import copy
import pickle

import numpy as np
import pytest

from sipblas.opm import Weights, projections
from tests.support import bits, random
from tests.support.opm import random_weights

W = np.ones((2, 3))


def test_weights_are_immutable_copies():
    source = np.ones((2, 3), np.float32)
    weights = Weights(source, source)
    source[...] = 5
    assert np.all(weights.left_w == 1)
    with pytest.raises(AttributeError):
        weights.variant = "boltz"
    with pytest.raises(ValueError, match="WRITEABLE"):
        weights.left_w.flags.writeable = True


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda w: pickle.loads(pickle.dumps(w))])
def test_a_clone_of_used_weights_gives_the_same_result(rng, clone):
    act, weights = random(rng, (5, 4, 8), np.float32), random_weights(rng, 8, 3, variant="boltz")
    expected = projections(act, None, weights)
    cloned = clone(weights)
    assert repr(cloned) == repr(weights)
    assert bits(projections(act, None, cloned).right) == bits(expected.right)


def test_both_layouts_of_the_output_weights(rng):
    outer = random(rng, (5, 2, 2), np.float32)
    np.testing.assert_array_equal(Weights(W, W, outer.reshape(5, 4)).outer_w, outer)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"left_w": np.ones(3)}, ValueError, "left_w must have"),
        ({"left_w": np.ones((0, 3))}, ValueError, "left_w must have"),
        ({"right_w": W.T}, ValueError, r"right_w .* with c_i = 2, c_m = 3, got \(3, 2\)"),
        ({"right_w": None}, TypeError, "right_w must hold numbers"),
        ({"outer_w": np.ones((2, 2, 5))}, ValueError, r"\(c_z, c_i, c_i\) with c_i = 2"),
        ({"outer_b": np.ones(5)}, ValueError, "outer_b needs outer_w"),
        ({"left_b": np.ones(3)}, ValueError, "left_b must have shape"),
        ({"norm_scale": np.ones(3) * 1j}, TypeError, "norm_scale must be real"),
        ({"variant": "openfold"}, ValueError, "variant must be"),
    ],
)
def test_bad_parameters_are_named(options, error, message):
    with pytest.raises(error, match=message):
        Weights(**{"left_w": W, "right_w": W, **options})
