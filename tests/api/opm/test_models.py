"""Against AlphaFold's and Boltz's own modules."""

import numpy as np
import pytest

from sipblas import opm
from tests.support import REAL, random
from tests.support.opm import assert_layer, ragged_mask

every_depth = pytest.mark.parametrize("n_seq", [1, 8, 100, 5120])
N_RES, C_M, C_I, C_Z = 14, 64, 32, 128


@every_depth
def test_alphafold(rng, n_seq):
    modules = pytest.importorskip("alphafold.model.modules")
    import haiku
    from ml_collections import ConfigDict

    @haiku.without_apply_rng
    @haiku.transform
    def layer(act, mask):
        config = ConfigDict({"chunk_size": 4, "num_outer_channel": C_I})
        module = modules.OuterProductMean(config, ConfigDict({"zero_init": False}), C_Z)
        return module(act, mask, is_training=False)

    mask = ragged_mask(rng, n_seq, N_RES).astype(np.float32)
    shapes = layer.init(np.zeros(2, np.uint32), np.ones((n_seq, N_RES, C_M), np.float32), mask)
    params = haiku.data_structures.map(lambda _, __, v: random(rng, v.shape, "f") / 4, shapes)
    act = random(rng, (n_seq, N_RES, C_M), np.float32)
    exact = np.asarray(layer.apply(params, act, mask), float)
    for dtype in REAL:
        result = opm.outer_product_mean(act.astype(dtype), mask, opm.Weights.from_alphafold(params))
        assert_layer(result, exact, mask)


@every_depth
@pytest.mark.parametrize("chunk_size", [None, 4])
def test_boltz(rng, torch, n_seq, chunk_size):
    boltz = pytest.importorskip("boltz.model.layers.outer_product_mean")
    module = boltz.OuterProductMean(C_M, C_I, C_Z).eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter.copy_(torch.tensor(random(rng, parameter.shape, "f") / 4))
    act = torch.tensor(random(rng, (2, n_seq, N_RES, C_M), "f"))
    mask = torch.tensor(np.stack([ragged_mask(rng, n_seq, N_RES) for _ in range(2)]))
    exact = module(act, mask, chunk_size).double().numpy()
    result = opm.torch.accelerate(module)(act, mask, chunk_size).numpy()
    for i in range(2):
        assert_layer(result[i], exact[i], mask[i])
