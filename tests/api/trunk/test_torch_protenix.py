"""Protenix's own code."""

import importlib
import sys
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")
pytest.importorskip("optree")
pytest.importorskip("protenix")

from sipblas import trunk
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
    inference,  # noqa: F401
    msa,
    pairs,
    ragged,
    singles,
)


@pytest.fixture(scope="module")
def protenix():
    """Its default layer norm needs CUDA, and its table of residues, which no block uses, RDKit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAYERNORM_TYPE", "torch")
        residues = SimpleNamespace(STD_RESIDUES_WITH_GAP={})
        patch.setitem(sys.modules, "protenix.data.constants", residues)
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
