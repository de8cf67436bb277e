"""A stack gives what its own code does, or else its blocks run one by one."""

import copy
import gc
import pickle
import weakref
from unittest import mock

import pytest

pytest.importorskip("torch")
pytest.importorskip("boltz.model.layers.pairformer")

import torch
from boltz.model.layers import pairformer
from boltz.model.layers.transition import Transition
from torch import nn

from sipblas import trunk
from sipblas._blocks._block import Block
from sipblas._dropin.torch import _trial
from sipblas._dropin.torch._follow import outermost
from tests.support.trunk_dropin import (
    C_S,
    C_Z,
    HEADS,
    WIDTH,
    N,
    assert_runs_here,
    assert_same,
    blocks_run,
    both,
    events,
    inference,  # noqa: F401
    pairs,
    ragged,
    singles,
)


@pytest.fixture
def stacks():
    return both(pairformer.PairformerModule(C_S, C_Z, 2, HEADS, 0.25, WIDTH, 2, v2=True))


@pytest.fixture
def args():
    return singles(), pairs(), ragged(N), ragged(N, N)


def agreed(modules, *args):
    """Results, arguments and later random numbers must agree. Returns what ran."""
    outcomes = []
    with events() as log:
        for module in modules:
            given = copy.deepcopy(args)
            torch.manual_seed(1)
            outcomes.append((module(*given), given, torch.rand(3)))
    assert_same(*outcomes)
    return log


def test_every_residual_is_added_in_place(stacks, args):
    with mock.patch.object(Block, "_evaluate") as evaluate, blocks_run() as calls:
        assert agreed(stacks, *args) == ["PairformerModule"]
    assert len(calls) == 14
    assert not evaluate.called


def test_dropout_draws_the_same_masks(stacks, args):
    assert agreed([each.train() for each in stacks], *args) == ["PairformerModule"]


def test_under_autocast_it_is_no_farther_from_float32_than_the_model(stacks, args):
    right = stacks[1](*args)
    with torch.autocast("cpu", torch.bfloat16):
        ours, theirs = (each(*args) for each in stacks)
    for found, own, exact in zip(ours, theirs, right, strict=True):
        assert found.dtype == own.dtype
        assert (found - exact).norm() <= (own - exact).norm()


def test_inputs_of_any_layout(stacks, args):
    s, z, mask, pair_mask = args
    assert agreed(stacks, s[:1].expand_as(s), z.transpose(1, 2), mask.half(), pair_mask.mT) == [
        "PairformerModule"
    ]


def test_a_hook_splits_only_the_stacks_around_it(stacks, args):
    for each in stacks:
        each.layers[1].tri_mul_in.register_forward_hook(lambda _, __, update: 2 * update)
    first, second, third, *blocks = agreed(stacks, *args)
    assert first == "PairformerModule runs its blocks one by one: layers.1.tri_mul_in has a hook"
    assert (second, third[-21:], len(blocks)) == ("PairformerLayer", "tri_mul_in has a hook", 7)
    assert trunk.explain(stacks[0])["layers.1"] == "tri_mul_in has a hook"


def test_a_soft_mask_is_seen_before_any_number_is_drawn(stacks, args):
    with pytest.warns(UserWarning, match="other values than 0 and 1"):
        log = agreed([each.train() for each in stacks], *args[:3], args[3] * 0.5 + 0.5)
    assert log[0].endswith("one by one: its mask holds other values than 0 and 1")


def test_later_changes_are_followed(stacks, args, monkeypatch):
    agreed(stacks, *args)
    for each in stacks:
        each.layers[0].transition_z.fc3.weight.data[0] += 1
        each.layers[1].pre_norm_s.bias.data[0] += 1
    assert agreed(stacks, *args) == ["PairformerModule"]
    monkeypatch.setattr(pairformer, "get_dropout_mask", lambda *_, **__: 0.5)
    assert agreed(stacks, *args) == ["PairformerModule"]
    for each in stacks:
        del each.layers[0]
    assert agreed(stacks, *args) == ["PairformerModule"]


def test_within_a_sampler_too(stacks, args):
    edits = [
        lambda m: m.layers[0].transition_z.fc3.weight[0].add_(1),
        lambda m: setattr(
            m.layers[1].transition_s.fc3,
            "weight",
            nn.Parameter(m.layers[0].transition_s.fc3.weight * 2),
        ),
        lambda m: setattr(m.layers[0].pre_norm_s, "eps", 1.0),
        lambda m: m.layers[0].register_forward_hook(lambda _, __, out: (out[0], -out[1])),
    ]
    with outermost():
        for edit in edits:
            for _ in range(3):
                assert_same(*(each(*args) for each in stacks))
            list(map(edit, stacks))
        assert_same(*(each(*args) for each in stacks))


def test_pickles_stay_stacks_and_nothing_outlives_the_model(args):
    ours, theirs = both(pairformer.PairformerNoSeqModule(C_Z, 1))
    ours = pickle.loads(pickle.dumps(ours))
    with blocks_run() as calls:
        assert agreed([ours, theirs], *args[1::2]) == ["PairformerNoSeqModule"]
    kept = [weakref.ref(each) for each in (calls[0], ours, next(ours.parameters()))]
    del ours, calls[:]
    gc.collect()
    assert [each() for each in kept] == [None] * 3


class Glue(nn.Module):
    """It has the children of Boltz's Pairformer layer, and any code between its blocks."""

    def __init__(self, code):
        super().__init__()
        self.tri_mul_out = pairformer.TriangleMultiplicationOutgoing(C_Z)
        self.transition_z, self.code, self.table = Transition(C_Z, 8), code, {"calls": 0}

    def forward(self, z, other):
        return self.code(self, z, other)


def update_is_read_again(self, z, other):
    update = self.transition_z(z)
    return z + update, update


def earlier_value_is_read_again(self, z, other):
    z = z * 2
    view = z[0]
    return z + self.transition_z(z), view + 1


def input_is_written_before_the_sum(self, z, other):
    z = z * 2
    update = self.transition_z(z)
    z.mul_(3)
    return z + update


def target_is_the_transposed_input(self, z, other):
    z += self.transition_z(z.transpose(1, 2))
    other = other * 2
    return other + self.transition_z(other.transpose(1, 2))


def ones_are_written(self, z, other):
    ones = z.new_ones(z.shape[0], 1, 1, 1)
    ones[0] = 3
    return z + ones * self.transition_z(z)


def sums_of_other_kinds(self, z, other):
    first = torch.add(z, self.transition_z(z), alpha=2) + self.transition_z(other[:1])
    return other[:, :1] + self.transition_z(first), self.transition_z(z) + self.transition_z(other)


def kept_value_is_written_later(self, z, other):
    steady = other * torch.tensor([2.0])
    z = z + self.transition_z(z * steady)
    steady += 1
    return z + steady + torch.randn(1), steady


def argument_is_written(self, z, other):
    other += self.transition_z(other)
    return z + other


TRACED = [
    update_is_read_again,
    earlier_value_is_read_again,
    input_is_written_before_the_sum,
    target_is_the_transposed_input,
    ones_are_written,
    sums_of_other_kinds,
    kept_value_is_written_later,
    argument_is_written,
]


@pytest.mark.parametrize("code", TRACED)
def test_any_code_between_the_blocks_in_a_sampler(code):
    modules, other, outcomes = both(Glue(code)), pairs(), []
    steps = [pairs() for _ in range(6)]
    for module in modules:
        torch.manual_seed(1)
        with events() as log, outermost(), torch.inference_mode():
            given, found = other.clone(), []
            for index, z in enumerate(steps):
                # No version counter sees this.
                given[0, 0, 0] += index == 4
                result = module(z := z.clone(), given)
                found += [copy.deepcopy((result, z, given))]
                (result[-1] if isinstance(result, tuple) else result).zero_()
        outcomes.append(tuple(found))
        assert log == ["Glue"] * 6 * (module is modules[0])
    assert_same(*outcomes)


def test_one_memory_under_two_arguments():
    modules, z = both(Glue(argument_is_written)), pairs()
    given = [z.clone(), z.clone()]
    assert_same(*(m(x.transpose(1, 2), x) for m, x in zip(modules, given, strict=True)))


def branches_on_a_value(self, z, other):
    return z + self.transition_z(z) if other.sum() > 0 else -z


def counts_its_calls(self, z, other):
    self.table["calls"] += 1
    return z * self.table["calls"] + self.transition_z(z)


def reads_a_block_s_weight(self, z, other):
    return self.transition_z(z) * self.transition_z.norm.weight


def goes_through_numpy(self, z, other):
    return self.transition_z(z) + torch.from_numpy(other.numpy() * 2)


def seeds(self, z, other):
    torch.manual_seed(7)
    return self.transition_z(z) + torch.rand(1)


def has_a_generator(self, z, other):
    return self.transition_z(z) + torch.rand(1, generator=torch.Generator())


def imports_numpy_s_generator(self, z, other):
    from numpy.random import default_rng

    return self.transition_z(z) + default_rng(0).random()


def prints(self, z, other):
    print("a call")
    return self.transition_z(z)


def sets_data(self, z, other):
    update = self.transition_z(z)
    update.data = 2 * other
    return update


def looks_into_a_block(self, z, other):
    return self.transition_z(z) + hasattr(self.transition_z, "fc1")


@pytest.mark.parametrize(
    "code",
    [
        *(branches_on_a_value, counts_its_calls, reads_a_block_s_weight, goes_through_numpy, seeds),
        *(has_a_generator, imports_numpy_s_generator, prints, sets_data, looks_into_a_block),
    ],
)
def test_code_that_no_trace_can_vouch_for_runs_itself(code, capsys):
    modules = both(Glue(code))
    assert "one by one" in agreed(modules, pairs(), pairs().abs())[0]
    assert agreed(modules, pairs(), -pairs().abs()) in ([], ["Transition"])
    assert modules[0].table == modules[1].table
    assert capsys.readouterr().out == "a call\n" * 4 * (code is prints)


def reads_what_a_tensor_is(self, z, other):
    factor = getattr(other, "scale", 1) + isinstance(other, nn.Parameter) + 2 * other.requires_grad
    return self.transition_z(z) * factor


def test_a_stand_in_has_its_tensor_s_class_and_attributes():
    (ours, theirs), z, scaled = both(Glue(reads_what_a_tensor_is)), pairs(), pairs()
    scaled.scale = 5
    with events() as log:
        for other in (z, scaled, nn.Parameter(z), nn.Parameter(z, False)):
            assert_same(ours(z, other), theirs(z, other))
    assert log == ["Glue"] * 4


def encodes(self, z, other):
    return self.transition_z(z) + nn.functional.one_hot(other, C_Z)


def test_a_class_out_of_range_is_still_an_error():
    modules, classes = both(Glue(encodes)), torch.arange(N) % C_Z
    assert_same(*(each(torch.ones(N, C_Z), classes) for each in modules))
    with pytest.raises(RuntimeError, match="must be smaller than num_classes"):
        modules[0](torch.ones(N, C_Z), classes + 1)


@pytest.mark.parametrize(("batch", "n"), [(1, 100), (2, 100), (1, 96), (1, 40)])
def test_large_chunks_get_a_short_trial(batch, n, monkeypatch):
    modules, tried, trial = both(pairformer.TriangleAttentionEndingNode(4, 4, 1)), [], _trial._try
    monkeypatch.setattr(_trial, "_try", lambda *a: tried.append(a[2][-1]) or trial(*a))
    args = torch.randn(batch, n, n, 4), torch.ones(batch, n, n)
    assert_runs_here(*modules, *args, chunk_size=32)
    assert 5 < max(tried) < 16
