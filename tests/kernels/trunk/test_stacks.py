"""What a stack asks of the blocks: updates in place, one workspace, and wide layers."""

import numpy as np
import pytest

from sipblas import trunk
from sipblas._blocks._checksums import checksums
from sipblas._blocks._linear import Linear
from sipblas._blocks._workspace import shared_workspace
from tests.support import bits, every_real, opm, random
from tests.support.trunk import FORMS, assert_close, exact, random_case


def with_square_output(rng, form, dtype, n):
    """Its update has the shape of its input."""
    block, operands = random_case(rng, form, dtype, n=n)
    cut = {k: v[:-1] for k, v in block._arguments.items() if k.startswith("out_")}
    return type(block)(**block._arguments | cut), operands


@pytest.mark.parametrize("form", FORMS)
@every_real
@pytest.mark.parametrize("workers", [1, 5])
def test_an_update_is_added_to_its_own_input(rng, form, dtype, workers):
    with shared_workspace():
        for n in (70, 13):
            block, (x, *others) = with_square_output(rng, form, dtype, n)
            expected = x + exact(block, x, *others)
            block._add([x, *others], x, dtype, workers)
            assert_close(x, expected)


@pytest.mark.parametrize("n_seq", [2, 60])
def test_the_outer_product_mean_is_added_to_hidden_pairs_too(rng, n_seq):
    weights = opm.random_weights(rng, 20, 8, 12)
    act, mask = random(rng, (n_seq, 30, 20), np.float32), np.ones((n_seq, 30), bool)
    mask[:, 5], pair = False, random(rng, (30, 30, 12), np.float32)
    expected = pair + weights._evaluate(act, mask)
    weights._add([act, mask], pair, pair.dtype, 2)
    assert bits(pair) == bits(expected)


@pytest.mark.parametrize("form", ["relu", "swiglu"])
@every_real
def test_a_transition_whose_weights_exceed_the_cache(rng, form, dtype, monkeypatch):
    block, operands = random_case(rng, form, dtype, 2, 7, 520, 10, 250)
    passes, in_passes = [], trunk.Transition._in_passes
    monkeypatch.setattr(trunk.Transition, "_in_passes", lambda *a: passes.append(in_passes(*a)))
    assert_close(block(*operands), exact(block, *operands))
    assert passes


@every_real
def test_a_linear_layer(rng, dtype):
    weight, bias = random(rng, (75, 50), np.float32), random(rng, (75,), np.float32)
    x = random(rng, (3, 101, 50), dtype)
    assert_close(Linear(weight, bias)._evaluate(x, None), x.astype(float) @ weight.T + bias)


@pytest.mark.parametrize("fill", [0, 1])
def test_a_checksum_sees_any_bit_any_order_and_any_length(rng, fill):
    data = rng.integers(0, 256, 600_011, np.uint8) * fill

    def checksum(workers=1, size=data.size):
        return checksums([(0, 0), (data.ctypes.data, size)], workers)[1]

    seen = {checksum(), checksum(size=data.size - 1)}
    assert checksum(3) in seen
    places = [*range(130), *range(2**18 - 9, 2**18 + 9), *range(data.size - 70, data.size)]
    for place in places:
        data[place] ^= 128
        seen.add(checksum())
        data[place] ^= 128
    data[:] = np.roll(data, 2**18)
    assert len(seen | {checksum()}) == len(places) + 2 + fill
