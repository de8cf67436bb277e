"""Protenix's own code."""

import importlib
from unittest import mock

import pytest

pytest.importorskip("torch")
pytest.importorskip("optree")
pytest.importorskip("rdkit")
pytest.importorskip("protenix")

import torch

from sipblas import trunk
from sipblas._blocks._diffusion import DiffusionLayer
from tests.support.trunk_dropin import (
    C_M,
    C_S,
    C_Z,
    HEADS,
    WIDTH,
    N,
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


@pytest.fixture(scope="module")
def protenix():
    """Its default layer norm needs CUDA."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAYERNORM_TYPE", "torch")
        yield importlib.import_module("protenix.model.modules.pairformer")


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
def test_triangle_multiplication(protenix, direction):
    cls = getattr(protenix, f"TriangleMultiplication{direction.title()}")
    (ours, theirs), z, mask = both(cls(C_Z, 12)), pairs(), ragged(N, N)
    for in_place in (False, True):
        assert_runs_here(ours, theirs, z, mask, inplace_safe=in_place, _add_with_inplace=True)
    block = trunk.TriangleMultiplication.from_torch(theirs.state_dict(), direction=direction)
    assert_same(block(z, mask), theirs(z, mask))


@pytest.mark.parametrize("starting", [True, False])
def test_triangle_attention(protenix, starting):
    modules = both(protenix.TriangleAttention(C_Z, WIDTH, HEADS, starting))
    assert_runs_here(*modules, pairs(), ragged(N, N), chunk_size=4)


def test_transition(protenix):
    (ours, theirs), z = both(protenix.Transition(C_Z, 2)), pairs()
    assert_runs_here(ours, theirs, z)
    assert_same(trunk.Transition.from_torch(theirs.state_dict())(z), theirs(z))


def test_averaging(protenix):
    ours, theirs = both(protenix.MSAPairWeightedAveraging(C_M, WIDTH, C_Z, HEADS))
    m, z = msa(), pairs()
    assert_runs_here(ours, theirs, m, z)
    block = trunk.PairWeightedAveraging.from_torch(theirs.state_dict())
    assert_same(block(m, None, z), theirs(m, z))


@pytest.mark.parametrize("offset", [False, True])
def test_single_attention(protenix, offset):
    ours, theirs = both(protenix.AttentionPairBias(False, offset, HEADS, C_S, c_z=C_Z))
    s, z = singles(), pairs()
    assert trunk.explain(ours) == {"": "sipblas"}
    assert_runs_here(ours, theirs, s, None, z)
    block = trunk.PairBiasAttention.from_torch(theirs.state_dict())
    assert_same(block(s, None, z), theirs(s, None, z))


def test_the_attention_of_the_diffusion_stage_is_not_a_block(protenix):
    with pytest.warns(UserWarning, match="no block"):
        assert not trunk.explain(protenix.AttentionPairBias(True, False, HEADS, C_S, C_S, C_Z))


@pytest.mark.parametrize("in_place", [False, True])
def test_a_pairformer_block(protenix, in_place):
    block = protenix.PairformerBlock(HEADS, C_Z, C_S, 12, WIDTH, 2)
    assert_runs_here(*both(block), singles(), pairs(), ragged(N, N), count=7, inplace_safe=in_place)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_stack_leaves_in_its_input_what_the_model_does(protenix, in_place):
    modules, z = both(protenix.PairformerStack(2, HEADS, C_Z, C_S)), pairs()
    s, given = singles(), [z.clone(), z.clone()]
    with events() as log:
        assert_same(
            *(m(s, z, None, inplace_safe=in_place) for m, z in zip(modules, given, strict=True))
        )
    assert log == ["PairformerStack"]
    assert_same(*given)
    assert torch.equal(given[0], z) != in_place


def test_an_msa_block_that_works_in_chunks(protenix):
    modules = both(protenix.MSABlock(C_M, C_Z, 4, msa_chunk_size=3))
    with events() as log:
        assert_runs_here(*modules, msa()[0], pairs()[0], None, count=12, inplace_safe=True)
    assert log == ["MSABlock"]


@pytest.mark.parametrize("fuses", [False, True])
def test_a_sampler_and_its_steps(protenix, fuses):
    from protenix.model.generator import sample_diffusion
    from protenix.model.modules.diffusion import DiffusionModule
    from protenix.model.modules.primitives import rearrange_qk_to_dense_trunk
    from protenix.utils.seed import seed_everything

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            depth = {"n_blocks": 2, "n_heads": 2}
            sizes = 16, 16, 4, 32, C_S, C_Z, 9
            self.diffusion_module = DiffusionModule(*sizes, depth, depth, depth)
            self.pairformer_stack = torch.nn.Identity()

        def sample_diffusion(self, *args):
            seed_everything(1, deterministic=False)
            options = {"inplace_safe": True, "enable_efficient_fusion": fuses}
            return sample_diffusion(self.diffusion_module, *args, **options)

    m = 4 * N + 1
    ref = {"pos": (3,), "charge": (), "mask": (), "element": (128,), "atom_name_chars": (4, 64)}
    features = {f"ref_{name}": torch.rand(m, *shape) for name, shape in ref.items()}
    features |= {"d_lm": torch.randn(3, 32, 128, 3), "v_lm": torch.rand(3, 32, 128, 1) < 0.5}
    features["pad_info"] = rearrange_qk_to_dense_trunk(*[features["ref_pos"]] * 2, -2, -2)[2]
    features |= {"atom_to_token_idx": torch.arange(m) % N, "relp": torch.rand(N, N, 139)}
    trunk_outputs = torch.randn(N, 9), singles()[0], pairs()[0]
    args = features, *trunk_outputs, None, None, None, torch.tensor([40, 20, 9, 3, 0.1]), 3
    ours, theirs = both(Model())
    with (
        events() as log,
        mock.patch.object(
            DiffusionLayer, "bias", autospec=True, side_effect=DiffusionLayer.bias
        ) as bias,
    ):
        assert_same(ours.sample_diffusion(*args), theirs.sample_diffusion(*args))
    assert log == ["DiffusionModule"] * 4
    assert bias.call_count == 2 * 6
