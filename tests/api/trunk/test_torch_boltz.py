"""Boltz's own code, block by block and in whole layers."""

import copy

import pytest

pytest.importorskip("torch")
pytest.importorskip("einops")
pytest.importorskip("boltz")

import torch
from boltz.model.layers import attention, attentionv2, triangular_mult
from boltz.model.layers.pair_averaging import PairWeightedAveraging
from boltz.model.layers.pairformer import PairformerLayer
from boltz.model.layers.transition import Transition
from boltz.model.layers.triangular_attention.attention import TriangleAttention
from boltz.model.modules.trunkv2 import MSALayer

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
    assert_runs_its_own_code,
    assert_same,
    blocks_run,
    both,
    inference,  # noqa: F401
    msa,
    pairs,
    ragged,
    singles,
)


def triangle():
    return pairs(), ragged(N, N)


def single(channels=C_Z):
    return singles(), torch.randn(B, N, N, channels), ragged(N)


def with_keys(s, z, mask):
    return s, z, mask, s


def averaged():
    """A row with no key has its logits rounded to sixteenths, and is tested apart."""
    mask = ragged(N, N)
    mask[..., 0] = 1
    return msa(), pairs(), mask


# Name -> the module, its arguments, and the class and options that read its state_dict.
BLOCKS = {
    "outgoing": (
        lambda: triangular_mult.TriangleMultiplicationOutgoing(C_Z),
        triangle,
        (trunk.TriangleMultiplication, {"direction": "outgoing"}),
    ),
    "incoming": (
        lambda: triangular_mult.TriangleMultiplicationIncoming(C_Z),
        triangle,
        (trunk.TriangleMultiplication, {"direction": "incoming"}),
    ),
    "starting": (
        lambda: TriangleAttention(C_Z, WIDTH, HEADS),
        triangle,
        (trunk.TriangleAttention, {"node": "starting"}),
    ),
    "ending": (
        lambda: TriangleAttention(C_Z, WIDTH, HEADS, starting=False),
        triangle,
        (trunk.TriangleAttention, {"node": "ending"}),
    ),
    "transition": (lambda: Transition(C_Z, 40, 11), lambda: (pairs(),), (trunk.Transition, {})),
    "averaging": (
        lambda: PairWeightedAveraging(C_M, C_Z, WIDTH, HEADS),
        averaged,
        (trunk.PairWeightedAveraging, {}),
    ),
    "single 1": (
        lambda: attention.AttentionPairBias(C_S, C_Z, HEADS),
        single,
        (trunk.PairBiasAttention, {}),
    ),
    "single 1, no norm": (
        lambda: attention.AttentionPairBias(C_S, C_Z, HEADS, initial_norm=False),
        single,
        (trunk.PairBiasAttention, {}),
    ),
    "single 2": (
        lambda: attentionv2.AttentionPairBias(C_S, C_Z, HEADS),
        lambda: with_keys(*single()),
        (trunk.PairBiasAttention, {}),
    ),
    "single 2, given bias": (
        lambda: attentionv2.AttentionPairBias(C_S, None, HEADS, compute_pair_bias=False),
        lambda: with_keys(*single(HEADS)),
        (trunk.PairBiasAttention, {"heads": HEADS}),
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_each_block(name):
    make, operands, (cls, options) = BLOCKS[name]
    (ours, theirs), args = both(make()), operands()
    assert trunk.explain(ours) == {"": "sipblas"}
    assert_runs_here(ours, theirs, *args)
    block = cls.from_torch(theirs.state_dict(), **options)
    assert_same(block(*([args[0], args[2], args[1]] if len(args) > 2 else args)), theirs(*args))


@pytest.mark.parametrize("name", BLOCKS)
def test_autocast(name):
    make, operands, _ = BLOCKS[name]
    (ours, theirs), args = both(make()), operands()
    with torch.autocast("cpu", torch.bfloat16), blocks_run() as calls:
        result, dtype = ours(*args), theirs(*args).dtype
    assert len(calls) == 1
    assert_same(result, theirs(*args).to(dtype))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ending", {"chunk_size": 4}),
        ("transition", {"chunk_size": 16}),
        ("averaging", {"chunk_heads": True}),
        ("averaging", {"chunk_heads": False}),
    ],
)
def test_chunks(name, options):
    make, operands, _ = BLOCKS[name]
    assert_runs_here(*both(make()), *operands(), **options)


def test_a_row_with_no_key_keeps_its_logits():
    ours, theirs = both(PairWeightedAveraging(C_M, C_Z, WIDTH, HEADS))
    # Whole numbers survive the addition of -1e6, in any order of operations.
    for module in (ours, theirs):
        module.norm_z.weight.fill_(1)
        module.norm_z.bias.zero_()
        module.proj_z.weight.copy_(torch.eye(HEADS, C_Z))
    z = 100 * (torch.rand(B, N, N, C_Z).argsort() % 2 - 0.5)
    assert_runs_here(ours, theirs, msa(), z, ragged(N, N))


def test_the_calls_of_the_diffusion_stage_run_their_own_code():
    s, z, mask = single()
    first, second = both(BLOCKS["single 1"][0]()), both(BLOCKS["single 2"][0]())
    assert_runs_its_own_code(*first, "to_keys", s, z, mask, to_keys=lambda x: x.flip(1))
    assert_runs_its_own_code(*first, "model_cache", s, z, mask, model_cache={})
    assert_runs_its_own_code(*second, "keys come from", s, z, mask, singles())
    assert_runs_its_own_code(*second, "shapes", s, z[:1], mask, s, multiplicity=2)


@pytest.mark.parametrize("training", [False, True])
def test_a_pairformer_layer_and_its_random_numbers(training):
    layers = both(PairformerLayer(C_S, C_Z, HEADS, 0.25, WIDTH, 2, v2=True))
    args, results, states = (singles(), pairs(), ragged(N), ragged(N, N)), [], []
    with blocks_run() as calls:
        for layer in layers:
            torch.manual_seed(1)
            results.append(layer.train(training)(*args))
            states.append(torch.get_rng_state())
    assert len(calls) == 7
    assert_same(*results)
    assert torch.equal(*states)


def test_an_msa_layer():
    ours, theirs = both(MSALayer(C_M, C_Z, 0.15, 0.25, WIDTH, HEADS))
    m, z, mask = averaged()
    assert_runs_here(ours, theirs, z, m, mask, ragged(S, N), count=8)
    assert list(trunk.explain(ours).values()) == ["sipblas"] * 10


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_sizes_of_the_real_model_pass_their_trials(dtype):
    model = torch.nn.ModuleList([PairformerLayer(384, 128, v2=True), MSALayer(64, 128, 0, 0)])
    reasons = trunk.explain(trunk.accelerate(copy.deepcopy(model).eval().to(dtype)))
    # Boltz's triangle multiplication casts to float32, and so raises with weights in bfloat16.
    failing = {name for name in reasons if "tri_mul" in name and dtype == torch.bfloat16}
    assert {name for name in reasons if reasons[name] != "sipblas"} == failing
