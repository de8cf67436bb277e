"""The real GEMM's users take every tile size from the engine, so another engine needs no change."""

from pathlib import Path

import numpy as np
import pytest

from sipblas import bfloat16, opm
from sipblas._blocks.outer_product._contraction import Contraction
from sipblas._gemm._panels import Packed, product
from tests.support import diffusion, random, relative_error
from tests.support import opm as reference
from tests.support.engines import KERNELS, compiled, engines_of
from tests.support.trunk import FORMS, assert_close, exact, random_case

pytestmark = pytest.mark.skipif(not KERNELS.exists(), reason="needs the kernels' source")
TILES = {"tall": (17, 4), "flat": (5, 28)}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compiled(Path(__file__).with_name("engine.cpp"), tmp_path_factory.mktemp("engine"))


@pytest.fixture(params=TILES, autouse=True)
def tile(request, library):
    with engines_of(library, request.param):
        yield TILES[request.param]


def test_a_plain_product(rng, tile):
    a, b = random(rng, (301, 2999), np.float32), random(rng, (203, 2999), np.float32)
    left, right = (Packed.of(x, right=x is b, bfloat16=False) for x in (a, b))
    assert (left.panel_rows, right.panel_rows) == tile
    out = np.full((301, 203), np.nan, np.float32)
    product(left, right, out, 2)
    assert relative_error(out, a.astype(float) @ b.T) < 1e-6


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1), (8, 45, 32, 128), (37, 17, 5, 33), (300, 5, 33, 2)]
)
def test_the_layer(rng, monkeypatch, dtype, folded, sizes):
    monkeypatch.setattr(Contraction, "_folding_is_cheaper", lambda _: folded)
    n_seq, n_res, c_i, c_z = sizes
    weights = reference.random_weights(rng, 20, c_i, c_z)
    act, mask = random(rng, (n_seq, n_res, 20), dtype), reference.ragged_mask(rng, n_seq, n_res)
    right = reference.layer(act, mask, weights)
    reference.assert_layer(opm.outer_product_mean(act, mask, weights), right, mask)
    reference.assert_layer(opm.contract(*opm.projections(act, mask, weights), weights), right, mask)


@pytest.mark.parametrize("form", FORMS)
def test_the_trunk(rng, form):
    block, operands = random_case(rng, form, np.float32, 3, 70, 20, 5, 50)
    assert_close(block(*operands), exact(block, *operands))


@pytest.mark.parametrize("form", diffusion.LAYERS)
def test_a_diffusion_layer(rng, form):
    layer, operands = diffusion.random_layer(rng, form, np.float32, 2, 70, 50, 5, 30)
    assert_close(diffusion.applied(layer, *operands), diffusion.exact(layer, *operands))
