import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sipblas import trunk
from tests.support import EMULATED, bits, every_real, every_side, generators, guarded, layouts
from tests.support.machine import on_several_threads
from tests.support.trunk import FORMS, assert_close, exact, random_case

every_form = pytest.mark.parametrize("form", FORMS)


@every_form
@every_real
@pytest.mark.parametrize(
    ("c", "heads", "width"), [(10, 3, 6), (64, 8, 8), (33, 2, 24), (40, 9, 37)]
)
def test_matches_double_precision(rng, form, dtype, c, heads, width):
    block, operands = random_case(rng, form, dtype, 7, 19, c, heads, width)
    result = block(*operands)
    assert result.dtype == dtype
    assert_close(result, exact(block, *operands))


@every_form
@pytest.mark.parametrize("length", [67] if EMULATED else [64, 211])
def test_long_lines(rng, form, length):
    s, n = (length, 4) if form in ("column", "global") else (4, length)
    block, operands = random_case(rng, form, np.float32, s, n, 8, 2, 4)
    result = block(*operands, workers=1)
    assert_close(result, exact(block, *operands))


@every_form
@pytest.mark.parametrize("workers", [7, 40])
def test_workers_do_not_change_a_bit(rng, form, workers):
    n = 200 if FORMS[form][0] is trunk.PairBiasAttention else 33
    block, operands = random_case(rng, form, np.float32, 33, n, 48, 4, 16)
    with on_several_threads():
        result = block(*operands, workers=workers)
    assert bits(result) == bits(block(*operands, workers=1))


@given(
    generators,
    st.sampled_from(sorted(FORMS)),
    st.tuples(*[st.integers(1, most) for most in (20, 20)]),
    st.tuples(st.integers(6, 35), st.integers(2, 5), st.integers(3, 9)),
    layouts,
    layouts,
)
def test_any_shape_and_layout(rng, form, lengths, sizes, layout, out_layout):
    block, operands = random_case(rng, form, np.float32, *lengths, *sizes)
    clean, right = block(*operands), exact(block, *operands)
    # A layer norm over a few channels that are nearly equal magnifies the rounding.
    assert np.linalg.norm(clean - right) <= 1e-4 * max(np.linalg.norm(right), 1)
    out = out_layout(np.full_like(clean, np.nan))
    assert block(*map(layout, operands), out=out) is out
    assert bits(out) == bits(clean)


@every_form
@every_side
@every_real
def test_no_byte_beyond_the_operands_is_touched(rng, form, side, dtype):
    block, operands = random_case(rng, form, dtype)
    clean = block(*operands)
    out = guarded(np.zeros_like(clean), side)
    assert bits(block(*(guarded(each, side) for each in operands), out=out)) == bits(clean)


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("relu", "swiglu")])
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e30])
def test_padding_adds_nothing_whatever_it_holds(rng, form, junk):
    block, operands = random_case(rng, form, s=13)
    inner = [
        each[tuple(slice(9 if axis in "sn" else None) for axis in axes)]
        for each, axes in zip(operands, FORMS[form][2:], strict=True)
    ]
    inner[1][...] = True
    small = [each.copy() for each in inner]
    for each, part, kept in zip(operands, inner, small, strict=True):
        each[...] = junk if each.dtype.kind == "f" else False
        part[...] = kept
    clean = block(*small)
    assert bits(block(*operands)[tuple(map(slice, clean.shape))]) == bits(clean)


@pytest.mark.parametrize("form", ["starting", "row", "column", "single", "averaging"])
def test_a_small_inf_keeps_the_logits_of_a_masked_line(rng, form):
    block, (x, mask, *pair) = random_case(rng, form, inf=10)
    assert_close(block(x, np.zeros_like(mask), *pair), block(x, None, *pair))


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
def test_sums_that_overflow_float16_come_back_in_the_layer_norm(direction):
    zeros, opened, factor = np.zeros((2, 2)), [99, 99], [200, 100]
    block = trunk.TriangleMultiplication(
        *[zeros] * 4,
        np.eye(2),
        zeros,
        direction=direction,
        left_b=factor,
        right_b=factor,
        left_gate_b=opened,
        right_gate_b=opened,
        out_gate_b=opened,
    )
    assert (block(np.ones((3, 3, 2), np.float16)) == [1, -1]).all()


@pytest.mark.skipif(bool(EMULATED), reason="too long")
def test_a_product_in_several_strips(rng):
    block, operands = random_case(rng, "outgoing", np.float32, 1, 1300, 3, 1, 3)
    assert np.median(abs(block(*operands) - exact(block, *operands))) < 1e-6
    assert abs(block(*operands) - exact(block, *operands)).max() < 1e-2


def test_the_exponential_is_within_2_ulp():
    """Below -17, the sigmoid of x is its exponential, which meets every reduced argument there."""
    x = np.linspace(-87, -17, 2**18, dtype=np.float32).reshape(-1, 64)
    zeros = np.zeros((64, 64))
    block = trunk.PairBiasAttention(
        zeros, zeros, np.eye(64)[[0] * 64], np.eye(64), np.eye(64), heads=1, normalize=False
    )
    x[:, 0] = -32
    result = block(x[: 64 if EMULATED else None, None], None, np.zeros((1, 1, 1)))[:, 0] / -32
    right = np.exp(x[: len(result)].astype(float))
    right /= 1 + right
    assert (abs(result - right) <= 2 * np.spacing(right.astype(np.float32))).all()
