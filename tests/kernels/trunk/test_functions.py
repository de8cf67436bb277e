import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from sipblas import trunk
from tests.support import REAL, bits, every_real, every_side, generators, guarded, layouts, random
from tests.support import trunk as reference
from tests.support.opm import TOLERANCE
from tests.support.trunk import assert_close


@every_real
@every_side
@pytest.mark.parametrize("c", [1, 7, 16, 130, 40000])
def test_layer_norm(rng, dtype, side, c):
    x, (scale, offset) = random(rng, (3, 5, c), dtype), random(rng, (2, c), np.float32)
    result = trunk.layer_norm(guarded(x, side), scale, offset, out=guarded(np.zeros_like(x), side))
    assert_close(result, reference.layer_norm(x.astype(float), scale, offset))
    assert_close(trunk.layer_norm(x, eps=0.5), reference.layer_norm(x.astype(float), eps=0.5))


@pytest.mark.parametrize(("mean", "size"), [(1e6, 1), (0, 1e30)])
def test_layer_norm_far_from_zero_and_past_the_range_of_squares(rng, mean, size):
    x = (mean + size * rng.standard_normal((9, 64))).astype(np.float32)
    assert_close(trunk.layer_norm(x), reference.layer_norm(x.astype(float)))


@given(
    generators,
    st.tuples(*[st.integers(1, most) for most in (3, 3, 70, 110, 33)]),
    st.sampled_from(REAL),
    layouts,
)
def test_triangle_attention(rng, sizes, dtype, layout):
    n, heads, queries, keys, width = sizes
    q, k, v = (random(rng, (2, n, heads, each, width), dtype) for each in (queries, keys, keys))
    bias, mask = random(rng, (1, heads, queries, keys), "f"), rng.random((2, n, 1, 1, keys)) < 0.7
    mask[0, 0] = False
    logits = q.astype(float) @ k.astype(float).swapaxes(-1, -2) / np.sqrt(width) + bias
    clean = trunk.triangle_attention(q, k, v, bias, mask)
    weights, values = reference.weights_of(logits, mask), v.astype(float)
    # Held against the terms, as their sum may cancel.
    room = TOLERANCE[dtype.name] * weights @ abs(values) + 2.0**-24
    assert (abs(clean.astype(float) - weights @ values) <= room).all()
    assert bits(trunk.triangle_attention(*map(layout, (q, k, v, bias, mask)))) == bits(clean)


def attend(values, bias, mask=None):
    v = np.float32(values).reshape(1, 1, -1, 1)
    return trunk.triangle_attention(
        0 * v[:, :, :1], 0 * v, v, np.reshape(bias, (1, 1, 1, -1)), mask
    ).item()


def test_a_row_with_every_key_masked_is_the_mean():
    assert attend([1, 2, 6], [500.0, 0, 0], np.zeros((1, 1, 1, 3), bool)) == 3
    assert attend([1, 2, 6], [-1e9] * 3) == 3


def test_whole_blocks_of_keys_at_minus_infinity():
    assert attend(np.arange(515), [-np.inf] * 512 + [0] * 3) == 513


@pytest.mark.parametrize("form", ["outgoing", "incoming"])
def test_triangle_multiplicative_update(rng, form):
    b, (x, mask) = reference.random_case(rng, form)
    joined = [
        np.concatenate([getattr(b, f"{side}{name}") for side in ("left", "right")])
        for name in ("_w", "_b", "_gate_w", "_gate_b")
    ]
    last = b.center_scale, b.center_offset, b.out_w, b.out_b, b.out_gate_w, b.out_gate_b
    result = trunk.triangle_multiplicative_update(
        x, form, mask, b.norm_scale, b.norm_offset, *joined, *last
    )
    assert_close(result, reference.exact(b, x, mask))


def test_the_options_of_cuequivariance(rng):
    q, k, v = (random(rng, (4, 2, each, 5), np.float32) for each in (70, 60, 60))
    bias, lengths = random(rng, (1, 2, 70, 60), "f"), np.int32([0, 1, 51, 99]).reshape(4, 1, 1, 1)
    mask = np.arange(60) < lengths
    logits = np.where(mask, q.astype(float) @ k.astype(float).swapaxes(-1, -2) * 0.4 + bias, -1e9)
    exact = softmax(logits, -1) @ v, logsumexp(logits, -1), logits.max(-1)
    by_mask = trunk.triangle_attention(q, k, v, bias, mask, 0.4, True, kv_lengths=None)
    by_lengths = trunk.triangle_attention(q, k, v, bias, None, 0.4, True, kv_lengths=lengths[None])
    for masked, cut, expected in zip(by_mask, by_lengths, exact, strict=True):
        assert masked.shape == cut.shape == (1, *expected.shape)
        np.testing.assert_allclose(masked[0], expected, 1e-5, 1e-5)
        assert bits(cut[0, 1:]) == bits(masked[0, 1:])
        assert not cut[0, 0].any()
    for options, message in [
        ({"kv_lengths": lengths, "mask": mask}, "at most one of"),
        ({"kv_lengths": -lengths}, "must not be negative"),
        ({"kv_lengths": lengths.ravel()}, "kv_lengths must have shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            trunk.triangle_attention(q, k, v, bias, **options)


@pytest.mark.parametrize("size", [1e4, 1e-6])
def test_factors_beyond_the_range_of_float16(rng, size):
    left, *others = rng.standard_normal((6, 16, 16))
    block = trunk.TriangleMultiplication(left * size, *others, direction="outgoing", eps=0)
    x = random(rng, (20, 20, 16), np.float16)
    assert_close(block(x), block(x.astype(np.float32)).astype(float))
