"""ESMFold's own code. Its triangle blocks are OpenFold's, in-place variants included."""

import copy
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import torch
from transformers import EsmConfig
from transformers.models.esm import modeling_esmfold as esmfold
from transformers.models.esm.configuration_esm import TrunkConfig, get_default_vocab_list

from sipblas import trunk
from tests.support.trunk_dropin import (
    C_S,
    C_Z,
    HEADS,
    WIDTH,
    B,
    N,
    assert_runs_here,
    assert_runs_its_own_code,
    assert_same,
    blocks_run,
    both,
    inference,  # noqa: F401
    pairs,
    ragged,
    randomized,
    singles,
)

# ESMFold's in-place code indexes with lists.
pytestmark = pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")


def multiplication(direction):
    config = SimpleNamespace(pairwise_state_dim=C_Z)
    return both(esmfold.EsmFoldTriangleMultiplicativeUpdate(config, direction == "outgoing"))


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
def test_triangle_multiplication(direction):
    (ours, theirs), z, mask = multiplication(direction), pairs(), ragged(N, N)
    assert_runs_here(ours, theirs, z)
    assert_runs_here(ours, theirs, z, mask.long())
    for in_place in (False, True):
        for add in (False, True):
            assert_runs_here(ours, theirs, z, mask, inplace_safe=in_place, _add_with_inplace=add)
    block = trunk.TriangleMultiplication.from_torch(theirs.state_dict(), direction=direction)
    assert_same(block(z, mask), theirs(z, mask))


def test_a_call_that_raises_still_does():
    ours, _ = multiplication("outgoing")
    with pytest.warns(UserWarning, match="raised TypeError"), pytest.raises(TypeError):
        ours(pairs(), inplace_safe=True, _inplace_chunk_size=None)


@pytest.mark.parametrize("node", ["starting", "ending"])
def test_triangle_attention(node):
    ours, theirs = both(esmfold.EsmFoldTriangleAttention(C_Z, WIDTH, HEADS, node == "starting"))
    z, mask = pairs(), ragged(N, N)
    assert_runs_here(ours, theirs, z[0])
    assert_runs_here(ours, theirs, z, mask.long(), chunk_size=4)
    assert_runs_here(ours, theirs, z[:1], mask[1:], chunk_size=4, inplace_safe=True)
    block = trunk.TriangleAttention.from_torch(theirs.state_dict(), node=node)
    assert_same(block(z, mask), theirs(z, mask))


def test_the_transition_adds_its_input_and_keeps_its_dropout():
    (ours, theirs), z = both(esmfold.EsmFoldResidueMLP(C_Z, 40, dropout=0.5)), pairs()
    assert_runs_here(ours, theirs, z)
    assert_same(z + trunk.Transition.from_torch(theirs.state_dict())(z), theirs(z))
    with torch.autocast("cpu", torch.bfloat16):
        result, dtype = ours(z), theirs(z).dtype
    assert_same(result, theirs(z).to(dtype))
    assert_runs_its_own_code(ours.train(), theirs.train(), "bernoulli", z)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_in_a_half_type(dtype):
    ours, theirs = multiplication("incoming")
    z, mask = pairs().to(dtype), ragged(N, N).to(dtype)
    expected = theirs.to(dtype).float()(z.float(), mask.float())
    assert_same(ours.to(dtype)(z, mask), expected.to(dtype))


def test_the_weights_of_single_attention():
    module = randomized(esmfold.EsmFoldSelfAttention(C_S, HEADS, WIDTH, gated=True))
    s, mask, bias = singles(), ragged(N), torch.randn(B, N, N, HEADS)
    block = trunk.PairBiasAttention.from_torch(module.state_dict(), heads=HEADS)
    assert_same(block(s, mask, bias), module(s, mask, bias)[0])


def test_the_wide_layers_of_a_block_run_here():
    config = TrunkConfig(sequence_state_dim=256, pairwise_state_dim=C_Z, pairwise_head_width=8)
    modules = both(esmfold.EsmFoldTriangularSelfAttentionBlock(config))
    with blocks_run() as calls:
        assert_runs_here(*modules, torch.randn(B, N, 256), pairs(), ragged(N).long(), count=9)
    assert [type(each).__name__ for each in calls[:4]] == ["Linear"] * 3 + ["Transition"]


def test_from_sequence_to_coordinates():
    structure = {"sequence_dim": 16, "pairwise_dim": 8, "ipa_dim": 4, "resnet_dim": 8}
    folding = {"num_blocks": 2, "sequence_state_dim": 32, "pairwise_state_dim": C_Z}
    folding |= {"sequence_head_width": 8, "pairwise_head_width": 8, "chunk_size": 8}
    folding["structure_module"] = structure | {"num_heads_ipa": 2, "num_blocks": 2}
    config = EsmConfig(
        vocab_size=33,
        vocab_list=get_default_vocab_list(),
        pad_token_id=1,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        is_folding_model=True,
        esmfold_config={"trunk": folding, "fp16_esm": False},
    )
    theirs = esmfold.EsmForProteinFolding(config).eval()
    randomized(theirs.trunk)
    ours = trunk.accelerate(copy.deepcopy(theirs))
    sequence, mask = torch.randint(20, (B, N)), torch.ones(B, N, dtype=torch.long)
    mask[-1, -3:] = 0
    with blocks_run() as calls:
        result = ours(sequence, mask, num_recycles=1)
    expected = theirs(sequence, mask, num_recycles=1)
    assert len(calls) == 2 * 2 * 6
    found = trunk.explain(ours)
    assert list(found.values()).count("sipblas") == 2 * 7
    assert found["trunk.blocks.1.seq_attention"] == "sipblas has no block for EsmFoldSelfAttention"
    for key in ("s_z", "positions", "plddt"):
        assert_same(result[key], expected[key])
