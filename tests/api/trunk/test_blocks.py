"""What the blocks do with their parameters, batches, types and bad input."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import bfloat16, trunk
from tests.support import ROOT, bits, relative_error
from tests.support.trunk import FORMS, assert_close, exact, random_case

every_form = pytest.mark.parametrize("form", FORMS)


@every_form
def test_a_block_is_immutable_and_its_copies_compute_the_same(rng, form):
    block, operands = random_case(rng, form)
    clean = bits(block(*operands))
    with pytest.raises(AttributeError, match="immutable"):
        block.eps = 1
    with pytest.raises(AttributeError, match="immutable"):
        del block.eps
    with pytest.raises(ValueError, match="WRITEABLE"):
        block.out_w.flags.writeable = True
    for twin in (copy.deepcopy(block), pickle.loads(pickle.dumps(block))):
        assert bits(twin(*operands)) == clean


def test_pickles_in_format_1_open():
    stored = pickle.loads((ROOT / "tests/stored/trunk-format-1.pickle").read_bytes())
    assert {type(block) for block, *_ in stored} == {cls for cls, *_ in FORMS.values()}
    for block, operands, result in stored:
        assert_close(block(*map(np.float32, operands)), np.array(result))


@every_form
def test_batch_axes_broadcast(rng, form):
    block, (x, mask, *pair) = random_case(rng, form)
    xs, masks = np.stack([x, -x])[:, None], np.stack([mask, ~mask, mask])
    results = block(xs, masks, *pair)
    for i, j in np.ndindex(2, 3):
        assert bits(results[i, j]) == bits(block(xs[i, 0], masks[j], *pair))
    assert block(xs[:0], mask, *pair).shape == (0, 1, *results.shape[2:])
    assert bits(block(x, None, *pair)) == bits(block(x, np.ones_like(mask), *pair))


@every_form
def test_out_may_be_the_input(rng, form):
    block, (x, *rest) = random_case(rng, form)
    room = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)])
    assert bits(block(room[..., :-1], *rest, out=room)) == bits(block(x, *rest))


@every_form
def test_a_float32_input_is_not_rounded_for_a_narrow_result(rng, form):
    block, operands = random_case(rng, form)
    assert bits(block(*operands, dtype=bfloat16)) == bits(block(*operands).astype(bfloat16))


@every_form
def test_tensors(torch, rng, form):
    block, operands = random_case(rng, form)
    result = block(*map(torch.from_numpy, operands))
    assert bits(result.numpy()) == bits(block(*operands))


def test_float64_needs_a_type(rng):
    block, (x, mask) = random_case(rng, "outgoing", float)
    with pytest.raises(TypeError, match=r"float64 is not supported.*dtype="):
        block(x, mask)
    assert relative_error(block(x, mask, dtype=np.float32), exact(block, x, mask)) < 1e-5


def test_overflow_is_reported():
    with pytest.warns(RuntimeWarning, match="overflow encountered in Transition: float16"):
        trunk.Transition([[1e3, 0]], [[1e3]])(np.float16([1, 0]))


@pytest.mark.parametrize(
    ("form", "change", "message"),
    [
        ("relu", {"out_w": np.ones((3, 4))}, r"out_w must .* with hidden = 18, got \(3, 4\)"),
        ("relu", {"gate_b": np.ones(18)}, "gate_w must"),
        ("relu", {"eps": -1}, "eps must be a number that is not negative, got -1"),
        ("outgoing", {"direction": "out"}, 'direction must be "outgoing" or "incoming"'),
        ("outgoing", {"left_w": np.ones((18, 10), complex)}, "left_w must be real"),
        ("column", {"heads": 4}, "heads must divide the 18 rows of gate_w.* got 4"),
        ("single", {"heads": 2}, "be the rows of any bias_w, got 2"),
        ("single", {"normalize": False}, "must be None if normalize is False"),
        ("single", {"bias_w": None}, "bias_w must be given"),
        ("global", dict.fromkeys(["k_w", "v_w"], np.ones((4, 10))), "whole heads of k_w's 4 rows"),
    ],
)
def test_refused_parameters(rng, form, change, message):
    block, _ = random_case(rng, form)
    with pytest.raises((TypeError, ValueError), match=message):
        type(block)(**block._arguments | change)


@every_form
def test_each_axis_of_each_operand_is_checked(rng, form):
    block, operands = random_case(rng, form)
    for index, operand in enumerate(operands):
        # Nothing else has the sequences of a pair-weighted averaging.
        for axis in range(form == "averaging" and index == 0, operand.ndim):
            changed = [*operands[:index], np.delete(operand, 0, axis), *operands[index + 1 :]]
            with pytest.raises(ValueError, match=" must "):
                block(*changed)


@pytest.mark.parametrize(("form", "pair_tensors"), [("swiglu", 0), ("incoming", 2), ("ending", 0)])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_memory(rng, form, pair_tensors, dtype):
    block, (x, mask) = random_case(rng, form, dtype, 256, 256, 64, 2, 32)
    sipblas.release_scratch()
    tracemalloc.start()
    result = block(x, mask, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < pair_tensors * x.nbytes + (4 << 20)


def converted_calls(rng):
    """Each has 16 MiB of float32 in its input, cut along the batch, the lines or the heads."""
    block, _ = random_case(rng, "swiglu", c=64, heads=1, width=8)
    x, mask = rng.standard_normal((2, 2**15, 64)), rng.random(2**15) < 0.8
    yield block, [x, mask], {}
    yield trunk.layer_norm, [x], {}
    for lines, heads in [(128, 8), (2, 512)]:
        q, bias = x.reshape(lines, heads, 16, 256), rng.standard_normal((1, heads, 16, 16))
        kept = rng.random((lines, 1, 1, 16)) < 0.8
        yield trunk.triangle_attention, [q, q[::-1], -q, bias, kept], {"return_aux": True}


def test_float64_is_converted_in_pieces(rng):
    for function, operands, options in converted_calls(rng):
        tracemalloc.start()
        found = function(*operands, dtype=np.float32, workers=1, **options)
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak - held < 12 << 20
        whole = function(*map(np.float32, operands), **options)
        assert [bits(each) for each in found] == [bits(each) for each in whole]


@pytest.mark.parametrize("form", ["row", "column", "global", "averaging", "single", "starting"])
@pytest.mark.parametrize("hidden", [-1e9, -np.inf])
def test_an_additive_mask_is_refused(rng, form, hidden):
    block, (x, mask, *pair) = random_case(rng, form)
    with pytest.raises(ValueError, match="for an additive mask"):
        block(x, np.where(mask, 0, hidden), *pair)


def test_triangle_attention_refuses_an_additive_mask():
    q, bias = np.ones((2, 1, 2, 4), np.float32), np.ones((1, 1, 2, 2), np.float32)
    with pytest.raises(ValueError, match="for an additive mask"):
        trunk.triangle_attention(
            q, q, q, bias, np.float32([0, -1e9]).reshape(1, 1, 1, 2).repeat(2, 0)
        )
