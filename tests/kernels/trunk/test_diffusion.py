import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import bits, every_real, generators
from tests.support.diffusion import LAYERS, applied, exact, random_layer
from tests.support.trunk import assert_close

every_layer = pytest.mark.parametrize("form", LAYERS)


@every_layer
@every_real
@pytest.mark.parametrize(("n", "c", "heads", "width"), [(21, 10, 3, 6), (67, 96, 2, 48)])
def test_matches_double_precision(rng, form, dtype, n, c, heads, width):
    layer, operands = random_layer(rng, form, dtype, 2, n, c, heads, width)
    assert_close(applied(layer, *operands), exact(layer, *operands))


@settings(max_examples=min(settings().max_examples, 40))
@given(generators, st.sampled_from(sorted(LAYERS)), st.booleans(), st.data())
def test_any_size(rng, form, shared, data):
    sizes = (data.draw(st.integers(*ends)) for ends in [(1, 3), (1, 150), (8, 70), (1, 4), (1, 20)])
    layer, operands = random_layer(rng, form, np.float32, *sizes, shared)
    assert_close(applied(layer, *operands), exact(layer, *operands))


@every_layer
def test_the_bits_depend_neither_on_the_threads_nor_on_what_the_samples_share(rng, form):
    layer, (x, s, pair, mask, window) = random_layer(rng, form, np.float32, 3, 70, 64, 4, 16, True)
    expected = applied(layer, x, s, pair, mask, window, 1)
    s, pair = s.repeat(3, 0), pair.repeat(3, 0)
    assert len(layer.bias(pair, False, 1)) == len(layer.conditioning(s, False, 1)["out_gate"]) == 1
    assert bits(applied(layer, x, s, pair, mask, window, 7)) == bits(expected)
    s[2], pair[2] = 0, 0
    assert bits(applied(layer, x, s, pair, mask, window, 3)[:2]) == bits(expected[:2])
