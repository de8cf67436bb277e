"""OpenFold3's own code."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("ml_collections")
pytest.importorskip("openfold3")
# It warns that it has no kernels for a GPU.
pytest.importorskip("openfold3.core.model.latent.pairformer")

import torch
from openfold3.core.model.latent.pairformer import PairFormerBlock
from openfold3.core.model.layers.attention_pair_bias import AttentionPairBias
from openfold3.core.model.layers.diffusion_transformer import DiffusionTransformer
from openfold3.core.model.layers.msa import MSAPairWeightedAveraging
from openfold3.core.model.layers.outer_product_mean import OuterProductMean
from openfold3.core.model.layers.transition import ReLUTransition, SwiGLUTransition
from openfold3.core.model.layers.triangular_attention import TriangleAttention

from sipblas import trunk
from tests.support.trunk_dropin import (
    C_M,
    C_S,
    C_Z,
    HEADS,
    WIDTH,
    B,
    N,
    S,
    assert_runs_here,
    assert_same,
    both,
    events,
    inference,  # noqa: F401
    msa,
    pairs,
    ragged,
    singles,
)

# Its attention asks for autocast on a GPU.
pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")


@pytest.mark.parametrize("node", ["starting", "ending"])
@pytest.mark.parametrize("variant", ["alphafold2", "openfold3"])
def test_triangle_attention(node, variant):
    ours, theirs = both(TriangleAttention(C_Z, WIDTH, HEADS, starting=node == "starting"))
    z, mask, flag = pairs(), ragged(N, N), {"transpose_bias": variant == "openfold3"}
    assert_runs_here(ours, theirs, z, mask, **flag)
    block = trunk.TriangleAttention.from_torch(theirs.state_dict(), node=node, variant=variant)
    assert_same(block(z, mask), theirs(z, mask, **flag))


def test_transition():
    (ours, theirs), z, mask = both(SwiGLUTransition(C_Z, 2)), pairs(), ragged(N, N)
    assert_runs_here(ours, theirs, z, mask)
    assert_same(trunk.Transition.from_torch(theirs.state_dict())(z, mask), theirs(z, mask))


def test_averaging():
    ours, theirs = both(MSAPairWeightedAveraging(C_M, WIDTH, C_Z, HEADS))
    m, z, mask = msa(), pairs(), ragged(N, N)
    assert_runs_here(ours, theirs, m, z, mask)
    block = trunk.PairWeightedAveraging.from_torch(theirs.state_dict())
    assert_same(block(m, mask, z), theirs(m, z, mask))


def test_single_attention():
    ours, theirs = both(AttentionPairBias(C_S, C_S, C_S, C_S, C_Z, WIDTH, HEADS))
    s, z, mask = singles(), pairs(), ragged(N)
    assert_runs_here(ours, theirs, s, z, mask)
    block = trunk.PairBiasAttention.from_torch(theirs.state_dict())
    assert_same(block(s, mask, z), theirs(s, z, mask))


def test_outer_product_mean():
    (ours, theirs), args = both(OuterProductMean(C_M, C_Z, 4)), (msa(), ragged(S, N))
    assert_same(ours(*args, chunk_size=4), theirs(*args))
    assert trunk.explain(ours) == {"": "sipblas"}


def pairformer(fused=False):
    sizes = C_S, C_Z, WIDTH, HEADS, C_Z, WIDTH, HEADS
    return PairFormerBlock(*sizes, "swiglu", 2, 0.25, fused, 1e9)


@pytest.mark.parametrize(
    ("fused", "options"), [(False, {}), (True, {"inplace_safe": True, "chunk_size": 4})]
)
def test_a_pairformer_block(fused, options):
    ours, theirs = both(pairformer(fused))
    args = singles(), pairs(), ragged(N), ragged(N, N)
    assert_runs_here(ours, theirs, *args, count=7, **options)
    assert list(trunk.explain(ours).values()) == ["sipblas"] * 8


@pytest.mark.parametrize("masks_transition", [True, False])
def test_the_token_layers_of_the_diffusion_step(masks_transition):
    modules = both(DiffusionTransformer(C_S, C_M, C_Z, WIDTH, HEADS, 2, 2, None, None, 1e9))
    a, s, z = torch.randn(B, 3, N, C_S), torch.randn(B, 3, N, C_M), pairs()[:, None]
    with events() as log:
        assert_runs_here(
            *modules, a, s, z, ragged(N)[:, None], count=2, _mask_trans=masks_transition
        )
    assert log == ["DiffusionTransformer"]


def test_explain_names_what_is_passed_over():
    model = pairformer()
    model.single_transition, model.norm = ReLUTransition(C_S, 2), torch.nn.LayerNorm(C_S)
    found = trunk.explain(trunk.accelerate(model.eval()))
    others = {name: reason for name, reason in found.items() if reason != "sipblas"}
    assert others == {"single_transition": "sipblas has no block for ReLUTransition"}
