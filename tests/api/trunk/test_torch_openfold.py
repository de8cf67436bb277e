"""OpenFold does not install with pip. These modules have its names, calls and formulas."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from sipblas import trunk
from tests.support.trunk_dropin import (
    C_M,
    C_Z,
    HEADS,
    WIDTH,
    N,
    S,
    assert_runs_here,
    assert_same,
    both,
    inference,  # noqa: F401
    msa,
    pairs,
    ragged,
)


class Heads(nn.Module):
    def __init__(self, key_heads=HEADS):
        super().__init__()
        self.no_heads, self.inf, self.eps = HEADS, 1e9, 1e-8
        self.linear_q = nn.Linear(C_M, HEADS * WIDTH, bias=False)
        self.linear_k = nn.Linear(C_M, key_heads * WIDTH, bias=False)
        self.linear_v = nn.Linear(C_M, key_heads * WIDTH, bias=False)
        self.linear_g = nn.Linear(C_M, HEADS * WIDTH)
        self.linear_o = nn.Linear(HEADS * WIDTH, C_M)

    def forward(self, queries, x, bias):
        q = self.linear_q(queries).unflatten(-1, (HEADS, WIDTH)) / WIDTH**0.5
        k, v = (f(x).unflatten(-1, (-1, WIDTH)) for f in (self.linear_k, self.linear_v))
        weights = (torch.einsum("...qhd,...khd->...hqk", q, k) + bias).softmax(-1)
        attended = torch.einsum("...hqk,...khd->...qhd", weights, v).flatten(-2)
        return self.linear_o(self.linear_g(x).sigmoid() * attended)


class Row(nn.Module):
    def __init__(self, pair_bias=True):
        super().__init__()
        self.inf, self.layer_norm_m, self.mha = 1e9, nn.LayerNorm(C_M), Heads()
        if pair_bias:
            self.layer_norm_z, self.linear_z = nn.LayerNorm(C_Z), nn.Linear(C_Z, HEADS, bias=False)

    def forward(self, m, z=None, mask=None, chunk_size=None):
        bias = self.inf * (mask[..., None, None, :] - 1)
        if z is not None:
            bias = bias + self.linear_z(self.layer_norm_z(z)).permute(0, 3, 1, 2)[:, None]
        m = self.layer_norm_m(m)
        return self.mha(m, m, bias)


class Column(nn.Module):
    def __init__(self):
        super().__init__()
        self._msa_att = Row(pair_bias=False)

    def forward(self, m, mask=None, chunk_size=None):
        return self._msa_att(m.transpose(1, 2), mask=mask.mT).transpose(1, 2)


class Global(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer_norm_m, self.global_attention = nn.LayerNorm(C_M), Heads(key_heads=1)

    def forward(self, m, mask=None, chunk_size=None):
        m, mask = self.layer_norm_m(m).transpose(1, 2), mask.mT[..., None, :]
        heads = self.global_attention
        mean = mask @ m / (mask.sum(-1, keepdim=True) + heads.eps)
        return heads(mean, m, heads.inf * (mask[..., None, :] - 1)).transpose(1, 2)


class Transition(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer_norm = nn.LayerNorm(C_M)
        self.linear_1, self.linear_2 = nn.Linear(C_M, 40), nn.Linear(40, C_M)

    def forward(self, m, mask=None, chunk_size=None):
        update = self.linear_2(self.linear_1(self.layer_norm(m)).relu())
        return update if mask is None else update * mask[..., None]


class FusedIncoming(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer_norm_in, self.layer_norm_out = nn.LayerNorm(C_Z), nn.LayerNorm(12)
        self.linear_ab_p, self.linear_ab_g = nn.Linear(C_Z, 24), nn.Linear(C_Z, 24)
        self.linear_z, self.linear_g = nn.Linear(12, C_Z), nn.Linear(C_Z, C_Z)

    def forward(self, z, mask=None, inplace_safe=False, _add_with_inplace=False):
        x = self.layer_norm_in(z)
        a, b = (mask[..., None] * self.linear_ab_g(x).sigmoid() * self.linear_ab_p(x)).chunk(2, -1)
        total = self.layer_norm_out(torch.einsum("bkic,bkjc->bijc", a, b))
        update = self.linear_g(x).sigmoid() * self.linear_z(total)
        return z.add_(update) if inplace_safe and _add_with_inplace else update


def test_row_attention():
    (ours, theirs), m, mask, z = both(Row()), msa(), ragged(S, N), pairs()
    assert_runs_here(ours, theirs, m, z, mask)
    assert_same(trunk.RowAttention.from_torch(theirs.state_dict())(m, mask, z), theirs(m, z, mask))


@pytest.mark.parametrize(
    ("make", "cls", "options"),
    [
        (Column, trunk.ColumnAttention, {"heads": HEADS}),
        (Global, trunk.GlobalAttention, {}),
        (Transition, trunk.Transition, {}),
    ],
)
def test_blocks_of_the_alignment(make, cls, options):
    (ours, theirs), m, mask = both(make()), msa(), ragged(S, N)
    assert trunk.explain(ours) == {"": "sipblas"}
    assert_runs_here(ours, theirs, m, mask)
    assert_same(cls.from_torch(theirs.state_dict(), **options)(m, mask), theirs(m, mask))


def test_the_modules_own_numbers_are_used():
    (ours, theirs), m, mask = both(Global()), msa(), ragged(S, N)
    for eps in (1e-8, 2.0):
        ours.global_attention.eps = theirs.global_attention.eps = eps
        assert_runs_here(ours, theirs, m, mask)


def test_fused_multiplication():
    (ours, theirs), z, mask = both(FusedIncoming()), pairs(), ragged(N, N)
    for add in (False, True):
        assert_runs_here(ours, theirs, z, mask, inplace_safe=True, _add_with_inplace=add)
    block = trunk.TriangleMultiplication.from_torch(theirs.state_dict(), direction="incoming")
    assert_same(block(z, mask), theirs(z, mask))


def test_the_confidence_head_is_not_a_transition():
    head = Transition()
    head.linear_3 = nn.Linear(C_M, 2)
    found = trunk.explain(trunk.accelerate(nn.ModuleDict({"head": head, "block": Transition()})))
    assert found == {"block": "sipblas", "head": "sipblas has no block for Transition"}


@pytest.fixture
def state():
    modules = {"first": Transition(), "column": Column(), "fused": FusedIncoming()}
    return nn.ModuleDict({"blocks": nn.ModuleDict(modules)}).state_dict()


def test_a_prefix_and_options(state):
    block = trunk.Transition.from_torch(state, "blocks.first.", eps=0.5)
    assert block.eps == 0.5
    assert (block.out_b == state["blocks.first.linear_2.bias"].numpy()).all()
    with pytest.raises(ValueError, match=r"has no 'blocks.second\..*are \['blocks.first'\]"):
        trunk.Transition.from_torch(state, "blocks.second")


def test_what_no_parameter_shows_is_not_guessed(state):
    with pytest.raises(TypeError, match="direction must be given"):
        trunk.TriangleMultiplication.from_torch(state, "blocks.fused")
    with pytest.raises(TypeError, match="heads must be given"):
        trunk.ColumnAttention.from_torch(state, "blocks.column")


def test_parameters_that_are_missing_extra_or_misshapen(state):
    with pytest.raises(ValueError, match=r"first' has .* Transition lacks: \['linear_1.lora_a'"):
        trunk.Transition.from_torch(state | {"blocks.first.linear_1.lora_a": 0}, "blocks.first")
    del state["blocks.first.linear_1.bias"]
    with pytest.raises(ValueError, match=r"has no 'blocks.first.linear_1.bias'"):
        trunk.Transition.from_torch(state, "blocks.first")
    state["blocks.fused.linear_ab_p.weight"] = torch.ones(23, C_Z)
    with pytest.raises(ValueError, match=r"'linear_ab_p.weight' must have 1 x 2 equal runs"):
        trunk.TriangleMultiplication.from_torch(state, "blocks.fused", direction="incoming")
