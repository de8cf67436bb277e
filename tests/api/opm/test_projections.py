import numpy as np
import pytest

import sipblas
from sipblas.opm import Weights, calc_left_and_right_mul, projections
from tests.support import random
from tests.support.opm import assert_close, project, random_weights


def test_tensors(torch, rng):
    act, mask = random(rng, (9, 4, 16), sipblas.bfloat16), rng.random((9, 4)) < 0.5
    weights = random_weights(rng, 16, 4)
    tensor = torch.from_numpy(act.astype(np.float32)).bfloat16()
    result = projections(tensor, torch.from_numpy(mask), weights)
    assert [part.dtype for part in result] == [torch.bfloat16, torch.bfloat16, torch.float32]
    for part, expected in zip(result, projections(act, mask, weights), strict=True):
        np.testing.assert_array_equal(part.float().numpy(), expected.astype(np.float32))


def test_float64_needs_a_dtype(rng):
    act, weights = rng.standard_normal((5, 3, 8)), random_weights(rng, 8, 2)
    with pytest.raises(TypeError, match=r"float64 .* dtype="):
        projections(act, None, weights)
    result = projections(act, None, weights, dtype=np.float32)
    assert_close(result[:2], project(act, np.ones((5, 3)), weights), np.float32)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (projections, {"mask": np.ones((3, 5))}, ValueError, r"mask must .* got \(3, 5\)"),
        (projections, {"res_offset": 1}, ValueError, r"\(5, 4 or more\)"),
        (projections, {"res_offset": -1}, ValueError, "res_offset must not be negative"),
        (projections, {"res_offset": 0.0}, TypeError, "res_offset must be an integer"),
        (projections, {"mask": np.ones((5, 3), sipblas.bcomplex32)}, TypeError, "must be real"),
        (projections, {"weights": {}}, TypeError, "weights must be a sipblas.opm.Weights"),
        (projections, {"weights": Weights([[1]], [[1]])}, ValueError, "c_m of 1"),
        (projections, {"dtype": float}, TypeError, "dtype must be one of"),
        (calc_left_and_right_mul, {"mask_bias": 4}, ValueError, "multiple of n_seq, 3, got 4"),
        (calc_left_and_right_mul, {"mask_bias": 3}, ValueError, r"\(6 or more, 3\)"),
        (calc_left_and_right_mul, {"mask_bias": -3}, ValueError, "must not be negative"),
    ],
)
def test_bad_arguments_are_named(rng, function, options, error, message):
    arguments = {"mask": np.ones((5, 3)), "weights": random_weights(rng, 8, 2), **options}
    with pytest.raises(error, match=message):
        function(np.ones((5, 3, 8), np.float32), **arguments)


def test_kutacc_sizes_are_positive(rng):
    with pytest.raises(ValueError, match="positive sizes"):
        calc_left_and_right_mul(np.ones((2, 0, 8), np.float32), None, random_weights(rng, 8, 2))
